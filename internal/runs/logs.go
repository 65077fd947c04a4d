package runs

import (
	"context"
	"errors"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"kk.dev/kk/internal/event"
	"kk.dev/kk/internal/kube"
	"kk.dev/kk/internal/runstore"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

// ErrAbandoned means that the run has not come to rest, and that no executor has it.
var ErrAbandoned = errors.New("its executor is gone")

// Logs shows a run's events so far.
func (c *Client) Logs(ctx context.Context, p *v1alpha1.Pipeline, show func(event.Event)) error {
	return runstore.Of(c.API, p).ReadLog().Drain(ctx, show)
}

// Follow shows a run's events, from the first until the run comes to rest.
func (c *Client) Follow(ctx context.Context, p *v1alpha1.Pipeline, show func(event.Event)) error {
	log := runstore.Of(c.API, p).ReadLog()
	following, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go func() { stop(c.awaitRest(following, p)) }()
	go func() { stop(c.awaitAbandoned(following, p)) }()
	if err := log.Follow(following, show); err != nil {
		return err
	}
	if err := log.Drain(ctx, show); err != nil {
		return err
	}
	if cause := context.Cause(following); !errors.Is(cause, context.Canceled) {
		return cause
	}
	return nil
}

func (c *Client) awaitRest(ctx context.Context, p *v1alpha1.Pipeline) error {
	return kube.Await(ctx, c.API, &v1alpha1.PipelineList{}, client.ObjectKeyFromObject(p), func(now *v1alpha1.Pipeline) (bool, error) {
		if now == nil || now.UID != p.UID {
			return true, ErrDeleted
		}
		return atRest(now), nil
	})
}

// awaitAbandoned has to poll, as a process that is killed writes nothing. It looks twice, as a run is also idle just before and after a turn.
func (c *Client) awaitAbandoned(ctx context.Context, p *v1alpha1.Pipeline) error {
	for idle := 0; idle < 2; idle++ {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(time.Second):
		}
		if c.Idle(ctx, p) != nil {
			idle = -1
		}
	}
	return ErrAbandoned
}
