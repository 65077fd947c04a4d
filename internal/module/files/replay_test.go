package files

import (
	"strings"
	"testing"

	"kk.dev/kk/internal/module/moduletest"
	"kk.dev/kk/internal/module/remote"
	"kk.dev/kk/internal/value"
)

func prepareReplay(r *rig) {
	r.Write("f", "n=1\n")
	r.Write("big", strings.Repeat("x", remote.SmallFile+1))
	r.Write("tree/sub/a", "a")
	r.Write("tree/b", "b")
	r.Write("a.tar", tarOf(file("d/a", "a"), symlink("d/l", "a")))
	r.Sh("mkdir dest")
}

var idempotentTasks = map[string][]value.Value{
	"copy":              {"content", "x", "dest", "f"},
	"copy large":        {"src", "big", "dest", "f"},
	"copy folder":       {"src", "tree", "dest", "new"},
	"copy on host":      {"src", "tree", "dest", "new", "remote_src", true},
	"file":              {"path", "tree", "recurse", true, "mode", "go-rx"},
	"file absent":       {"path", "tree", "state", "absent"},
	"lineinfile":        {"path", "f", "line", "x"},
	"blockinfile":       {"path", "f", "block", "x"},
	"ini_file":          {"path", "f", "section", "s", "option", "o", "value", "v"},
	"assemble":          {"src", "tree", "dest", "f"},
	"unarchive":         {"src", "a.tar", "dest", "dest"},
	"unarchive on host": {"src", "a.tar", "dest", "dest", "remote_src", true},
}

func TestModulesSurviveACrashAfterAnyCall(t *testing.T) {
	replay := func(name string, args ...value.Value) {
		t.Run(name, func(t *testing.T) { moduletest.Replay(t, Modules(), prepareReplay, strings.Fields(name)[0], args) })
	}
	for name, args := range idempotentTasks {
		replay(name, args...)
	}
	replay("replace", "path", "f", "regexp", "1", "replace", "11")
	replay("fetch", "src", "f", "dest", "got")
}

func TestChangeOutlivesALostReceipt(t *testing.T) {
	for name, args := range idempotentTasks {
		r := moduletest.New(t, Modules()...)
		prepareReplay(r)
		r.Run(strings.Fields(name)[0], args...)
		done := r.Snapshot(".")
		r.Lost = func(call int) bool { return call == 1 }
		if !r.Run(strings.Fields(name)[0], args...).Changed || r.Snapshot(".") != done {
			t.Errorf("%s lost its change, or made another", name)
		}
	}
}

func TestEditThatCompoundsIsNotRepeated(t *testing.T) {
	r := moduletest.New(t, Modules()...)
	r.Write("f", "n=1\n")
	r.Lost = func(int) bool { return true }
	r.Refuse("outcome unknown", "replace", "path", "f", "regexp", "1", "replace", "11")
	r.Refuse("outcome unknown", "lineinfile", "path", "f", "regexp", "(n=.*)", "line", `\g<1>1`, "backrefs", true)
	r.Expect(".", `f 644 "n=1\n"`)
}
