package runs

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"kk.dev/kk/internal/kube"
	"kk.dev/kk/internal/lease"
	"kk.dev/kk/pkg/apis/v1alpha1"
	consts "kk.dev/kk/pkg/const"
	"kk.dev/kk/pkg/controllers/pipeline"
)

// Over is true for a run that has nothing running and is not waiting to go on.
func Over(p *v1alpha1.Pipeline) bool {
	phase := p.Status.Phase
	return atRest(p) && (phase == v1alpha1.PhaseSucceeded || phase == v1alpha1.PhaseFailed || phase == v1alpha1.PhaseCancelled)
}

// OnlyOngoing returns the run that `kk cancel` takes when it is given no name. It does not guess among several that are live.
func (c *Client) OnlyOngoing(ctx context.Context, namespace string) (*v1alpha1.Pipeline, error) {
	all, err := c.List(ctx, namespace)
	if err != nil {
		return nil, err
	}
	var live, stopped *v1alpha1.Pipeline
	for i := range all {
		switch p := &all[i]; {
		case Over(p):
		case !held(c.Idle(ctx, p)):
			stopped = cmp.Or(stopped, p)
		case live != nil:
			return nil, fmt.Errorf("both %s and %s are running; name the one to cancel", live.Name, p.Name)
		default:
			live = p
		}
	}
	if p := cmp.Or(live, stopped); p != nil {
		return p, nil
	}
	return nil, fmt.Errorf("nothing is running in namespace %q", namespace)
}

func held(err error) bool {
	_, is := errors.AsType[*lease.HeldError](err)
	return is
}

// Cancel stops a run and its commands, and returns its state then. If its executor is gone, this process stands in.
func (c *Client) Cancel(ctx context.Context, p *v1alpha1.Pipeline) (*v1alpha1.Pipeline, error) {
	if err := c.patch(ctx, p, func(p *v1alpha1.Pipeline) { p.Spec.Cancelled = true }); err != nil {
		return nil, err
	}
	return c.Halt(ctx, p)
}

// Halt waits until a run that is paused or cancelled in its spec has stopped, and returns its state then.
func (c *Client) Halt(ctx context.Context, p *v1alpha1.Pipeline) (*v1alpha1.Pipeline, error) {
	return c.manage(ctx, p, func(now *v1alpha1.Pipeline) bool {
		return now.Generation >= p.Generation && (atRest(now) || !now.Spec.Cancelled && !now.Spec.Paused)
	}, held)
}

// Delete deletes a run and all that it owns. One that has not succeeded first has its receipts removed from its hosts.
func (c *Client) Delete(ctx context.Context, p *v1alpha1.Pipeline) error {
	if p.Status.Phase == v1alpha1.PhaseSucceeded && p.DeletionTimestamp == nil {
		return c.delete(ctx, p)
	}
	if err := c.Idle(ctx, p); held(err) && !Over(p) {
		return fmt.Errorf("%w; stop it first with `kk cancel %s`", err, p.Name)
	}
	// The finalizer is not there from the start: with no manager running, it would make `kubectl delete` hang.
	if p.DeletionTimestamp == nil {
		if err := c.patch(ctx, p, func(p *v1alpha1.Pipeline) { controllerutil.AddFinalizer(p, consts.ReceiptsFinalizer) }); err != nil {
			return err
		}
		if err := c.delete(ctx, p); err != nil {
			return err
		}
	}
	_, err := c.manage(ctx, p,
		func(now *v1alpha1.Pipeline) bool {
			return now.DeletionTimestamp != nil && !controllerutil.ContainsFinalizer(now, consts.ReceiptsFinalizer)
		},
		func(err error) bool {
			left := errors.Is(err, pipeline.ErrReceiptsLeft)
			if left {
				c.Warn(fmt.Sprintf("run %s: %v", p.Name, err))
			}
			return left || held(err)
		})
	if errors.Is(err, ErrDeleted) {
		return nil
	}
	return err
}

func (c *Client) delete(ctx context.Context, p *v1alpha1.Pipeline) error {
	return client.IgnoreNotFound(kube.Retry(ctx, func() error { return c.API.Delete(ctx, p, client.Preconditions{UID: &p.UID}) }))
}
