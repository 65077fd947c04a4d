package workload

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kk.dev/kk/internal/clock"
)

const pollEvery = 200 * time.Millisecond

// The bounds of calls whose context has no deadline.
const (
	changeTimeout = 2 * time.Minute
	waitTimeout   = 5 * time.Minute
)

// permanent marks an error that waiting will not mend.
type permanent struct{ error }

func (p permanent) Unwrap() error { return p.error }

func isPermanent(err error) bool {
	return errors.As(err, &permanent{}) || errors.Is(err, errClosed) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
}

// poll calls try until it succeeds. When ctx ends, or without a deadline after bound, it tells what was last wrong.
// Polling, unlike a watch, needs no care when the server changes, and sees a lease grow old.
func poll(ctx context.Context, bound time.Duration, try func(context.Context) error) error {
	if _, has := ctx.Deadline(); !has {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, bound)
		defer cancel()
	}
	var last error
	for {
		began := time.Now()
		err := try(ctx)
		if err == nil || isPermanent(err) {
			return err
		}
		// A try that was cut short says less than the one before.
		if last == nil || !expired(ctx) {
			last = err
		}
		// A slow answer comes from a large cluster or a busy one: ask it less often.
		if ended := clock.Sleep(ctx, min(max(pollEvery, time.Since(began)), 5*pollEvery)); ended != nil {
			return stillWrong{last, ended}
		}
	}
}

// expired also knows of a deadline that has passed a moment before ctx tells of it.
func expired(ctx context.Context) bool {
	deadline, has := ctx.Deadline()
	return ctx.Err() != nil || has && !time.Now().Before(deadline)
}

// stillWrong is the end of a wait.
type stillWrong struct{ last, ended error }

func (s stillWrong) Unwrap() []error { return []error{s.last, s.ended} }

func (s stillWrong) Error() string {
	if errors.Is(s.ended, context.DeadlineExceeded) {
		return "timed out: " + s.last.Error()
	}
	return "interrupted: " + s.last.Error()
}

// race returns the first success. Each candidate starts when one before it has failed, or after stagger.
func race[C, R any](ctx context.Context, candidates []C, stagger time.Duration, try func(context.Context, C) (R, error)) (R, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type outcome struct {
		index  int
		result R
		err    error
	}
	outcomes := make(chan outcome, len(candidates))
	reasons := make([]string, len(candidates))
	for started, failed := 0, 0; failed < len(candidates); {
		var next <-chan time.Time
		if index := started; index < len(candidates) {
			go func() {
				result, err := try(ctx, candidates[index])
				outcomes <- outcome{index, result, err}
			}()
			started, next = started+1, time.After(stagger)
		}
		select {
		case <-next:
		case o := <-outcomes:
			if o.err == nil {
				return o.result, nil
			}
			reasons[o.index] = o.err.Error()
			failed++
		}
	}
	var none R
	return none, errors.New(strings.Join(reasons, "; "))
}

// mostListed keeps an error about a large cluster readable.
const mostListed = 8

// list joins the first few items, and counts the rest.
func list(items []string) string {
	if len(items) > mostListed {
		return fmt.Sprintf("%s; and %d more", strings.Join(items[:mostListed], "; "), len(items)-mostListed)
	}
	return strings.Join(items, "; ")
}
