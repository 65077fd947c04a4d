package moduletest

import (
	"strings"
	"testing"

	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/value"
)

// Replay proves that a module survives a crash. On a fresh Rig each time, it
// cuts the module off after its first call, then its second, and so on, and
// invokes it again as a resumed run would. The result and the files in Dir must
// be those of an undisturbed run, and every replayed call must be the same script.
// It then replays the finished invocation, which must change nothing more.
//
// Results are compared without the volatile keys, such as times and inodes.
func Replay(t *testing.T, modules []*module.Module, prepare func(*Rig), name string, args []value.Value, volatile ...string) {
	t.Helper()
	outcome := func(r *Rig, result module.Result) string {
		data := result.Data.Clone()
		for _, key := range volatile {
			data.Delete(key)
		}
		text := value.Repr(value.List{result.Changed, result.Failed, result.Skipped, result.Msg, data}) + "\n" + r.Snapshot(".")
		return strings.ReplaceAll(text, r.Dir, "DIR")
	}
	whole := New(t, modules...)
	prepare(whole)
	want := outcome(whole, whole.Run(name, args...))
	for cut := 1; cut <= whole.Calls; cut++ {
		r := New(t, modules...)
		prepare(r)
		invocation := r.newInvocation()
		r.invoke(invocation.task(cut), name, args)
		for _, attempt := range []string{"resumed", "replayed once more"} {
			if got := outcome(r, r.invoke(invocation.task(0), name, args)); got != want {
				t.Fatalf("%s, cut off after call %d and %s, gives:\n%s\nwant:\n%s", name, cut, attempt, got, want)
			}
		}
	}
}
