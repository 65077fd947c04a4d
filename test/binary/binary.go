// Package binary builds kk for the tests that run it as a user would.
package binary

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"testing"
)

// Main builds kk, sets *path, and runs the tests. kk has the race detector if the tests do,
// and then exits with 66 on a race. $KK names a binary to use instead.
func Main(m *testing.M, path *string) int {
	if *path = os.Getenv("KK"); *path != "" {
		return m.Run()
	}
	dir, err := os.MkdirTemp("", "kk-binary-")
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	defer os.RemoveAll(dir)
	*path = filepath.Join(dir, "kk")
	build := exec.Command("go", "build", fmt.Sprint("-race=", racing()), "-ldflags=-w", "-o", *path, "kk.dev/kk/cmd/kk")
	if output, err := build.CombinedOutput(); err != nil {
		fmt.Fprintf(os.Stderr, "building kk: %v\n%s", err, output)
		return 1
	}
	return m.Run()
}

func racing() bool {
	info, _ := debug.ReadBuildInfo()
	for _, setting := range info.Settings {
		if setting.Key == "-race" {
			return setting.Value == "true"
		}
	}
	return false
}

// Env is the environment of a user whose home is this folder.
func Env(home string) []string {
	return []string{
		"HOME=" + home, "KK_HOME=" + filepath.Join(home, "kk"), "PATH=" + os.Getenv("PATH"), "LC_ALL=C.UTF-8",
		"KK_RECEIPTS=" + filepath.Join(home, "receipts"), "GORACE=atexit_sleep_ms=0 halt_on_error=1",
	}
}
