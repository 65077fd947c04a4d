package command

import (
	"os"
	"strings"
	"testing"

	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/moduletest"
	"kk.dev/kk/internal/value"
)

func expect(t *testing.T, result module.Result, pairs ...value.Value) {
	t.Helper()
	for key, want := range value.NewMap(pairs...).All() {
		if got := result.Data.At(key); !value.Equal(got, want) {
			t.Errorf("%s = %s, want %s", key, value.Repr(got), value.Repr(want))
		}
	}
}

func TestCommandRunsOnlyPrograms(t *testing.T) {
	moduletest.EachToolset(t, Modules(), func(t *testing.T, r *moduletest.Rig) {
		r.Env["WORD"] = "a  *"
		expect(t, r.Run("command", "cmd", "printf [%s] $WORD * ; > x `id` \xff"), "stdout", "[a  *][*][;][>][x][`id`][\xff]")
		for _, builtin := range []string{"exit 3", "export A=1", "A=1 true", "-x", "./absent"} {
			expect(t, r.Refuse("No such file", "command", "cmd", builtin), "rc", 2, "cmd", builtin)
		}
		r.Expect(".")
		r.Sh(`mkdir bin; printf '#!/bin/sh\necho $1; exit 127' >bin/-x; chmod 755 bin/-x; touch bin/plain`)
		r.Env["PATH"] = r.Path("bin")
		expect(t, r.Refuse("non-zero", "command", "cmd", "-x ran"), "rc", 127, "stdout", "ran")
		expect(t, r.Refuse("Permission denied", "command", "cmd", "plain"), "rc", 13)
		r.Refuse("NUL", "command", "argv", value.List{"echo", "a\x00b"})
		r.Refuse("not both", "command", "cmd", "a", "argv", value.List{"b"})
		r.Refuse("no command", "shell", "cmd", " ")
	})
}

func TestGuardsAndInputAreOneCall(t *testing.T) {
	moduletest.EachToolset(t, Modules(), func(t *testing.T, r *moduletest.Rig) {
		r.Write("-a b/there\n.x", "")
		args := []value.Value{"cmd", "cat >made", "chdir", "-a b", "creates", "m?de", "removes", "there\n.*", "stdin", "\x00\xff%s"}
		if r.Converge("shell", args...); r.Calls != 1 || r.Read("-a b/made") != "\x00\xff%s\n" {
			t.Errorf("%d calls made %q", r.Calls, r.Read("-a b/made"))
		}
		if !r.Run("command", "cmd", "true", "chdir", "-a b", "creates", ".*").Changed {
			t.Error(".* matched the folder itself")
		}
		r.Refuse("Unable to change directory", "shell", "cmd", "touch wrong", "chdir", "absent")
		if _, err := os.Stat(r.Path("wrong")); err == nil {
			t.Error("the command ran in the wrong folder")
		}
	})
}

func TestScriptGoesToItsInterpreter(t *testing.T) {
	moduletest.EachToolset(t, Modules(), func(t *testing.T, r *moduletest.Rig) {
		r.Write("files/my script", "#! /bin/sh -e\necho \"${0##*/} $1\"; dirname \"$0\" >where; false; echo unreached\n")
		expect(t, r.Refuse("non-zero", "script", "cmd", `'my script' "a b"`), "stdout", "my script a b\n", "rc", 1)
		if _, err := os.Stat(strings.TrimSpace(r.Read("where"))); err == nil {
			t.Error("the script was left on the host")
		}
		r.Write("files/bare", "echo bare")
		expect(t, r.Run("script", "cmd", "bare"), "stdout_lines", []string{"bare"})
		r.Refuse("could not find", "script", "cmd", "absent")
		r.Refuse("absolute", "script", "cmd", "bare", "chdir", "files")
	})
}

func TestCommandsRunOnce(t *testing.T) {
	prepare := func(r *moduletest.Rig) { r.Write("files/add", "echo x >>log") }
	for name, cmd := range map[string]string{"shell": "echo x >>log", "raw": "echo x >>log", "command": "sh files/add", "script": "add"} {
		moduletest.Replay(t, Modules(), prepare, name, []value.Value{"cmd", cmd}, "start", "end", "delta")
		r := moduletest.New(t, Modules()...)
		prepare(r)
		r.Lost = func(int) bool { return true }
		if r.Refuse("outcome unknown", name, "cmd", cmd); r.Read("log") != "x\n" {
			t.Errorf("%s ran again after its receipt was lost", name)
		}
	}
}
