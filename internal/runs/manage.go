package runs

import (
	"context"
	"errors"
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"kk.dev/kk/internal/kube"
	"kk.dev/kk/pkg/apis/v1alpha1"
	"kk.dev/kk/pkg/controllers"
	"kk.dev/kk/pkg/controllers/pipeline"
)

// ErrDeleted means that the run was deleted while the command waited for it.
var ErrDeleted = errors.New("it was deleted")

// manage runs a Manager for one Pipeline until done holds of it, and returns the state that it held of.
// It also ends with ctx, or with the first error of the reconciler that bear does not accept.
// The Manager has stopped when it returns.
func (c *Client) manage(ctx context.Context, p *v1alpha1.Pipeline, done func(*v1alpha1.Pipeline) bool, bear func(error) bool) (*v1alpha1.Pipeline, error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var (
		mu       sync.Mutex
		reported error
	)
	report := func(err error) {
		mu.Lock()
		defer mu.Unlock()
		if reported == nil && !bear(err) {
			reported = err
			stop(err)
		}
	}
	key := client.ObjectKeyFromObject(p)
	mgr, err := controllers.NewManager(c.Config, controllers.Options{Pipeline: pipeline.Options{
		Only: key, Report: report, Ask: c.Ask, LocalState: c.LocalState,
	}})
	if err != nil {
		return nil, err
	}
	stopped := make(chan error, 1)
	go func() {
		stopped <- mgr.Start(ctx)
		stop(nil)
	}()

	var last *v1alpha1.Pipeline
	err = kube.Await(ctx, c.API, &v1alpha1.PipelineList{}, key, func(now *v1alpha1.Pipeline) (bool, error) {
		if now == nil || now.UID != p.UID {
			return true, ErrDeleted
		}
		last = now
		return done(now), nil
	})
	stop(nil)
	if managerErr := <-stopped; managerErr != nil {
		return last, managerErr
	}
	if reported != nil && !errors.Is(err, ErrDeleted) {
		return last, reported
	}
	return last, err
}
