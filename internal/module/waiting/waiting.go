// Package waiting holds the modules that wait: for time, a port, a file, a connection or a reboot.
package waiting

import (
	"context"
	"errors"
	"time"

	"kk.dev/kk/internal/clock"
	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/value"
)

// Modules returns this package's modules.
func Modules() []*module.Module {
	return []*module.Module{
		module.Define(waitForSpec, runWaitFor),
		module.Define(connectionSpec, runConnection),
		module.Define(rebootSpec, runReboot),
		module.Define(endBootSpec, runEndBoot),
		module.Define(pauseSpec, runPause),
	}
}

// errGaveUp is how poll reports that its time ran out.
var errGaveUp = errors.New("timed out")

func seconds(n int) time.Duration { return time.Duration(n) * time.Second }

// poll asks until the answer is yes, an error comes or the deadline passes. It asks at least once.
func poll(ctx context.Context, deadline time.Time, interval time.Duration, ask func() (bool, error)) error {
	const shortest = 100 * time.Millisecond
	for {
		if done, err := ask(); done || err != nil {
			return err
		}
		left := time.Until(deadline)
		if left <= 0 {
			return errGaveUp
		}
		if err := clock.Sleep(ctx, min(left, max(interval, shortest))); err != nil {
			return err
		}
	}
}

// began returns when this point of the task was first reached, in this executor or an earlier one.
func began(ctx context.Context, task *module.Task) (time.Time, error) {
	kept, err := task.Journal.Remember(ctx, func() (value.Value, error) { return time.Now().UnixMicro(), nil })
	micros, _ := kept.(int64)
	return time.UnixMicro(micros), err
}
