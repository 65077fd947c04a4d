// Package remote holds what modules do on a host with nothing but sh and
// coreutils or BusyBox: run a script, and inspect, read, write and edit files.
//
// Paths are taken literally; pass arguments through Expand first. Whatever
// changes a file honours Task.Check and Task.Diff by itself.
package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"kk.dev/kk/internal/host"
	"kk.dev/kk/internal/module"
)

// ExitError is a script that exited non-zero.
type ExitError struct {
	Code           int
	Stdout, Stderr string
}

func (e *ExitError) Error() string {
	said := strings.TrimSpace(e.Stderr)
	if said == "" && !strings.ContainsAny(e.Stdout, separator+"\x00") {
		said = strings.TrimSpace(e.Stdout)
	}
	return cmp.Or(said, fmt.Sprintf("exit status %d", e.Code))
}

// Call makes a call and returns its standard output. A non-zero exit is an *ExitError.
func Call(ctx context.Context, t *module.Task, call host.Call) (string, error) {
	result, err := t.Host.Run(ctx, call)
	if err == nil && result.ExitCode != 0 {
		err = &ExitError{Code: result.ExitCode, Stdout: string(result.Stdout), Stderr: string(result.Stderr)}
	}
	return string(result.Stdout), err
}

// Run is Call for a script that is harmless to repeat: it only reads, or brings about a fixed state.
func Run(ctx context.Context, t *module.Task, script string) (string, error) {
	return Call(ctx, t, host.Call{Script: script, Repeatable: true})
}

// RunOnce is Call for a script that must not be repeated.
func RunOnce(ctx context.Context, t *module.Task, script string) (string, error) {
	return Call(ctx, t, host.Call{Script: script})
}

// Func is the code of a module whose arguments are A.
type Func[A any] = func(context.Context, *module.Task, *A) (module.Result, error)

// KeepChanged wraps an idempotent module. When a host has lost its receipts, the
// module runs again and may find its own earlier work; it then reports a change
// all the same, so that its handlers fire.
func KeepChanged[A any](run Func[A]) Func[A] {
	return func(ctx context.Context, t *module.Task, args *A) (module.Result, error) {
		if t.Check {
			return run(ctx, t, args)
		}
		watcher, watched := &lossWatcher{Host: t.Host}, *t
		watched.Host = watcher
		result, err := run(ctx, &watched, args)
		if watcher.lost.Load() && err == nil && !result.Failed {
			result.Changed, result.Skipped = true, false
		}
		return result, err
	}
}

// lossWatcher notices the lost receipts that a Repeatable call would pass over.
type lossWatcher struct {
	module.Host
	lost atomic.Bool
}

func (w *lossWatcher) Run(ctx context.Context, call host.Call) (host.Result, error) {
	strict := call
	strict.Repeatable = false
	result, err := w.Host.Run(ctx, strict)
	if call.Repeatable && errors.Is(err, host.ErrOutcomeUnknown) {
		w.lost.Store(true)
		return w.Host.Run(ctx, call)
	}
	return result, err
}
