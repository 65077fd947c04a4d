package operations

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kk.dev/kk/internal/clock"
	"kk.dev/kk/internal/cluster/records"
	"kk.dev/kk/internal/event"
	"kk.dev/kk/internal/host/login"
	"kk.dev/kk/internal/kube"
	"kk.dev/kk/internal/lease"
	"kk.dev/kk/internal/operation/work"
	"kk.dev/kk/pkg/apis/v1alpha1"
	consts "kk.dev/kk/pkg/const"
	"kk.dev/kk/pkg/controllers"
)

// Session is one command's work on Operations.
type Session struct {
	*Client
	// Detach leaves all work to the controller manager.
	Detach bool

	executor string
	keys     login.Keyring
}

// Begin returns a Session that has done nothing yet.
func (c *Client) Begin(detach bool) *Session {
	return &Session{Client: c, Detach: detach, executor: strings.ToLower(rand.Text()[:12])}
}

// Unserved says why no controller manager will execute a cluster's Operations. It is nil when in doubt.
func (c *Client) Unserved(ctx context.Context, cluster client.ObjectKey) error {
	if lease.NoLeader(ctx, c.API) {
		return lease.NoManager(c.Embedded)
	}
	if stored, _ := c.Stored(ctx, cluster); stored != nil && !c.Embedded && stored.Annotations[consts.ManagerAnnotation] == consts.Commands {
		return fmt.Errorf("the cluster %s is not the controller manager's; `kk move` hands it over", cluster.Name)
	}
	return nil
}

// Abandoned is true if no process executes an Operation, and none will come by itself.
func (c *Client) Abandoned(ctx context.Context, op *v1alpha1.Operation) bool {
	return lease.Check(ctx, c.API, work.Lease(op)) == nil && c.Unserved(ctx, ClusterOf(op)) != nil
}

// ClusterOf names an Operation's cluster.
func ClusterOf(op *v1alpha1.Operation) client.ObjectKey {
	return client.ObjectKey{Namespace: op.Namespace, Name: op.Spec.ClusterName}
}

// assign says who is to execute an Operation.
func (s *Session) assign(op *v1alpha1.Operation) {
	if delete(op.Labels, consts.ExecutorLabel); !s.Detach {
		metav1.SetMetaDataLabel(&op.ObjectMeta, consts.ExecutorLabel, s.executor)
	}
}

// Change changes a stored Operation's spec, and takes it up unless it is a running controller manager's.
func (s *Session) Change(ctx context.Context, op *v1alpha1.Operation, change func(*v1alpha1.Operation)) error {
	// No executor would answer.
	if cluster, _ := s.Stored(ctx, ClusterOf(op)); cluster != nil && !s.Detach && !op.Ended() {
		if err := records.CheckPause(cluster); err != nil {
			return err
		}
	}
	leave := !s.Detach && op.Labels[consts.ExecutorLabel] == "" && s.Unserved(ctx, ClusterOf(op)) == nil
	return kube.Update(ctx, s.API, op, func(op *v1alpha1.Operation) {
		if change(op); !leave {
			s.assign(op)
		}
	})
}

// Execute shows an Operation that this Session has started or changed, until it is AtRest. When ctx ends, the work is stopped cleanly.
// approve may be nil.
func (s *Session) Execute(ctx context.Context, op *v1alpha1.Operation, show func(event.Event), approve Approver) (*v1alpha1.Operation, error) {
	err := s.manage(ctx, op, func(ctx context.Context) (err error) {
		op, err = attend(ctx, s.API, client.ObjectKeyFromObject(op), op, show, approve)
		return err
	})
	return op, err
}

// manage runs a Manager for as long as watch takes, if the Operation is this Session's. It has stopped when manage returns.
func (s *Session) manage(ctx context.Context, op *v1alpha1.Operation, watch func(context.Context) error) error {
	ctx, stop := context.WithCancelCause(ctx)
	var polling sync.WaitGroup
	defer polling.Wait()
	defer stop(nil)
	if op.Labels[consts.ExecutorLabel] != s.executor {
		polling.Go(func() { stop(s.awaitUnserved(ctx, ClusterOf(op))) })
		if err := watch(ctx); err == nil || ctx.Err() == nil {
			return err
		}
		return context.Cause(ctx)
	}
	return s.Manage(ctx, controllers.ClusterOptions{Operation: client.ObjectKeyFromObject(op), Executor: s.executor}, &s.keys, false, watch)
}

// managerPatience lets a manager be drained from its node, and come back on another.
const managerPatience = 3 * time.Minute

// awaitUnserved has to poll, as a process that is killed writes nothing.
func (s *Session) awaitUnserved(ctx context.Context, cluster client.ObjectKey) error {
	patience := managerPatience
	if s.Embedded {
		patience = 0
	}
	for seen := time.Now(); clock.Sleep(ctx, lease.Duration/3) == nil; {
		if err := s.Unserved(ctx, cluster); err == nil {
			seen = time.Now()
		} else if time.Since(seen) > patience {
			return err
		}
	}
	return nil
}
