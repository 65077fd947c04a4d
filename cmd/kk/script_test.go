package main

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/stretchr/testify/require"
)

// TestMain puts this program on $PATH as kk, so the tests use real processes without a second link.
func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"kk": main}) }

// environment is that of an operator with a home of their own.
func environment(home string) []string {
	return []string{
		"HOME=" + home, "KK_HOME=" + filepath.Join(home, "kk"), "KK_RECEIPTS=" + filepath.Join(home, "receipts"),
		"PATH=" + os.Getenv("PATH"),
		// The race detector otherwise sleeps a second at each exit.
		"GORACE=atexit_sleep_ms=0",
	}
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			home := filepath.Join(env.WorkDir, ".home")
			env.Vars = append(env.Vars, environment(home)...)
			return os.Mkdir(home, 0o700)
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits, "sources": sources(t), "swap": swap},
	})
}

// exits is the script command `exits CODE PROGRAM ARGS...`.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	code, err := 0, ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		code = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("the exit code is %d", code)
	}
}

func TestEveryCommandHasAnExample(t *testing.T) {
	for _, cmd := range newRoot(&app{}).Commands() {
		require.True(t, strings.Contains(cmd.Example, cmd.CommandPath()), cmd.CommandPath())
	}
}
