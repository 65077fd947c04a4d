package waiting

import (
	"context"
	"errors"
	"fmt"
	"time"

	"kk.dev/kk/internal/clock"
	"kk.dev/kk/internal/host"
	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/remote"
	"kk.dev/kk/internal/module/tool"
	"kk.dev/kk/internal/value"
)

var connectionSpec = module.Spec{
	Name: "wait_for_connection", Check: true,
	Summary: "Wait until kk can log in to the host.",
	Notes:   "It makes a new connection, and is skipped in check mode. Run against OpenSSH on Debian 12.",
	Example: `- wait_for_connection:
    timeout: 120`,
}

type connectionArgs struct {
	ConnectTimeout int `arg:"connect_timeout" default:"5" doc:"Seconds that one attempt may take."`
	Delay          int `arg:"delay" doc:"Seconds to wait before the first attempt."`
	Sleep          int `arg:"sleep" default:"1" doc:"Seconds between attempts."`
	Timeout        int `arg:"timeout" default:"600" doc:"Seconds, after the delay, until it gives up."`
}

func runConnection(ctx context.Context, task *module.Task, a *connectionArgs) (module.Result, error) {
	if task.Check {
		return module.Result{Skipped: true, Msg: "wait_for_connection does not run in check mode"}, nil
	}
	return tool.Keep(ctx, task.Journal.Remember, func() (module.Result, error) {
		start := time.Now()
		if err := clock.Sleep(ctx, seconds(a.Delay)); err != nil {
			return module.Result{}, err
		}
		var last error
		err := poll(ctx, time.Now().Add(seconds(a.Timeout)), seconds(a.Sleep), func() (bool, error) {
			_, last = reconnect(ctx, task, a.ConnectTimeout)
			return last == nil, hopeless(ctx, last)
		})
		result := module.Result{Data: value.NewMap("elapsed", remote.Elapsed(start))}
		if errors.Is(err, errGaveUp) {
			result.Failed, result.Msg, err = true, fmt.Sprintf("timed out waiting for a connection: %v", last), nil
		}
		return result, err
	})
}

func reconnect(ctx context.Context, task *module.Task, timeout int) (boot string, err error) {
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, seconds(timeout))
		defer cancel()
	}
	return task.Host.Reconnect(ctx)
}

// hopeless returns an error if a failed attempt to reach the host is not worth repeating.
func hopeless(ctx context.Context, err error) error {
	if errors.Is(err, host.ErrSuperseded) {
		return err
	}
	return ctx.Err()
}
