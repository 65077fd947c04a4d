package runs

import (
	"context"
	"errors"
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"kk.dev/kk/internal/event"
	"kk.dev/kk/internal/host"
	"kk.dev/kk/internal/kube"
	"kk.dev/kk/internal/lease"
	"kk.dev/kk/internal/runstore"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

// Audience is who attends a run.
type Audience struct {
	// Show is given the run's new events, one at a time.
	Show func(event.Event)
	// Pause and Cancel, once closed, set the fields of the spec that have those names.
	Pause, Cancel <-chan struct{}
}

// Execute runs a Manager for the Pipeline until the run comes to rest, and returns its state then.
// When ctx ends, the run is stopped cleanly.
func (c *Client) Execute(ctx context.Context, p *v1alpha1.Pipeline, audience Audience) (*v1alpha1.Pipeline, error) {
	// The log is followed for as long as the run takes to stop.
	lasting := context.WithoutCancel(ctx)
	log := runstore.Of(c.API, p).ReadLog()
	if p.Status.Epoch > 0 {
		if err := log.Drain(lasting, func(event.Event) {}); err != nil {
			return nil, err
		}
	}
	var beside sync.WaitGroup
	attending, leave := context.WithCancel(lasting)
	managing, stopManaging := context.WithCancel(ctx)
	defer stopManaging()
	// If following fails, the rest is read, or the error met again, at the end.
	beside.Go(func() { _ = log.Follow(attending, audience.Show) })
	beside.Go(func() {
		if c.relay(attending, p.DeepCopy(), audience) != nil {
			stopManaging()
		}
	})
	attended := *c
	if c.Ask != nil {
		attended.Ask = func(ctx context.Context, prompt string, echo bool) (string, bool, error) {
			// A question comes after the output that led to it. If that cannot be read, it is asked all the same.
			_ = log.Drain(ctx, audience.Show)
			return c.Ask(ctx, prompt, echo)
		}
	}
	last, err := attended.manage(managing, p,
		func(now *v1alpha1.Pipeline) bool {
			return atRest(now) && now.Generation >= p.Generation && (now.Status.Epoch > p.Status.Epoch || now.Status.Phase == v1alpha1.PhaseSucceeded)
		},
		func(error) bool { return false })
	leave()
	beside.Wait()

	if kube.Transient(err) {
		return nil, err
	}
	if errors.Is(err, context.Canceled) {
		// The Manager was stopped, and wrote the status on its way out.
		last = &v1alpha1.Pipeline{}
		err = kube.Get(lasting, c.API, client.ObjectKeyFromObject(p), last)
	}
	if drainErr := log.Drain(lasting, audience.Show); err == nil {
		err = drainErr
	}
	return last, err
}

// Resumable is false for the errors of Execute that mean that the run is gone, or is another executor's.
func Resumable(err error) bool {
	return !held(err) && !errors.Is(err, ErrDeleted) && !errors.Is(err, runstore.ErrIncomplete) &&
		!errors.Is(err, lease.ErrLost) && !errors.Is(err, host.ErrSuperseded)
}

// relay writes the audience's wishes to the spec.
func (c *Client) relay(ctx context.Context, p *v1alpha1.Pipeline, audience Audience) (err error) {
	for err == nil {
		select {
		case <-ctx.Done():
			return nil
		case <-audience.Pause:
			audience.Pause = nil
			err = c.patch(ctx, p, func(p *v1alpha1.Pipeline) { p.Spec.Paused = true })
		case <-audience.Cancel:
			audience.Cancel = nil
			err = c.patch(ctx, p, func(p *v1alpha1.Pipeline) { p.Spec.Cancelled = true })
		}
	}
	return err
}
