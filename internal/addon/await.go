package addon

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"

	"kk.dev/kk/internal/clock"
)

// Await waits until what Apply made is ready, and then records the Revision. Its error says what is not ready, and why.
func (a *Addon) Await(ctx context.Context, config *rest.Config) error {
	ctx, cancel := withTimeout(ctx, a.timeout)
	defer cancel()
	in, err := open(ctx, config, a.Name)
	if err != nil {
		return a.fail(err)
	}
	if in.Applied != a.Revision {
		return a.fail(errors.New("this revision of it has not been applied; apply again"))
	}
	if err := in.await(ctx, in.Objects, in.readiness); err != nil {
		return a.fail(err)
	}
	in.Ready = a.Revision
	return a.fail(in.saveRecord(ctx, in.record))
}

// state says how far an object is. The zero value means that it is done.
type state struct {
	reason string
	// failed is set if waiting is of no use.
	failed bool
}

func waiting(format string, args ...any) state { return state{reason: fmt.Sprintf(format, args...)} }

// judge is given nil for an object that does not exist, and how long the wait has lasted.
type judge func(ctx context.Context, r ref, live *unstructured.Unstructured, waited time.Duration) (state, error)

type laggard struct {
	ref
	state
	live *unstructured.Unstructured
}

// await polls until each object has been seen done.
func (c *cluster) await(ctx context.Context, objects []ref, judge judge) error {
	pending := make([]laggard, len(objects))
	for i, r := range objects {
		pending[i] = laggard{ref: r, state: waiting("it could not be looked at in time")}
	}
	for start := time.Now(); ; {
		var rest []laggard
		for _, l := range pending {
			c.look(ctx, &l, judge, time.Since(start))
			if l.failed {
				return errors.New(c.explain(ctx, []laggard{l}))
			} else if l.reason != "" {
				rest = append(rest, l)
			}
		}
		if pending = rest; len(pending) == 0 {
			return nil
		}
		if clock.Sleep(ctx, min(100*time.Millisecond+time.Since(start)/20, 2*time.Second)) != nil {
			if errors.Is(ctx.Err(), context.Canceled) {
				return context.Cause(ctx)
			}
			return fmt.Errorf("%w, waiting for:\n  %s", context.Cause(ctx), strings.ReplaceAll(c.explain(ctx, pending), "\n", "\n  "))
		}
	}
}

// look brings l up to date. A request that the deadline cut short says nothing new.
func (c *cluster) look(ctx context.Context, l *laggard, judge judge, waited time.Duration) {
	var now state
	_, live, err := c.find(ctx, l.ref)
	if err == nil {
		now, err = judge(ctx, l.ref, live, waited)
	}
	if err == nil {
		l.state, l.live = now, live
	} else if ctx.Err() == nil {
		l.state = state{reason: err.Error(), failed: !passing(err)}
	}
}
