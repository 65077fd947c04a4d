// Package cluster reconciles KKClusters. Each attempt claims the cluster, observes it, plans, and takes the steps.
// Nothing of an earlier attempt is resumed.
package cluster

import (
	"context"
	"errors"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"kk.dev/kk/internal/cluster/records"
	"kk.dev/kk/internal/cluster/survey"
	"kk.dev/kk/internal/kube"
	"kk.dev/kk/internal/lease"
	"kk.dev/kk/pkg/apis/v1alpha1"
	consts "kk.dev/kk/pkg/const"
	"kk.dev/kk/pkg/controllers/internal/loop"
)

// windUp bounds each write that must still be made when the Manager stops.
const windUp = 5 * time.Second

type reconciler struct{ survey.Access }

// Add puts the reconciler in a Manager, which needs the KKMachine reconciler too.
// report, if set, hears of what cannot be told through the API, such as that another process has the cluster.
func Add(mgr manager.Manager, access survey.Access, report func(error)) error {
	return loop.Loop{Name: "cluster", Kind: &v1alpha1.KKCluster{}, Work: reconciler{access}.reconcile, Report: report}.Add(mgr)
}

// asks reports whether the status has yet to answer the spec, the request or the deletion.
func asks(cluster *v1alpha1.KKCluster) bool {
	if cluster.DeletionTimestamp != nil && !controllerutil.ContainsFinalizer(cluster, consts.HostsFinalizer) {
		return false
	}
	// A deletion raises the generation.
	status := &cluster.Status
	return status.ObservedGeneration != cluster.Generation || status.Request != cluster.Annotations[consts.RequestAnnotation] || !records.AtRest(status.Phase)
}

func (r reconciler) reconcile(ctx context.Context, key client.ObjectKey) error {
	unclaimed := &v1alpha1.KKCluster{}
	if err := kube.Get(ctx, r.API, key, unclaimed); err != nil || !asks(unclaimed) {
		return client.IgnoreNotFound(err)
	}
	claim, err := lease.Acquire(ctx, r.API, records.Lease(unclaimed), 0)
	if err != nil {
		return err
	}
	held, lose := context.WithCancelCause(ctx)
	var renewing sync.WaitGroup
	renewing.Go(func() { lose(claim.Keep(held, lease.Duration/3)) })
	defer func() {
		lose(nil)
		renewing.Wait()
		brief, cancel := context.WithTimeout(context.WithoutCancel(ctx), windUp)
		defer cancel()
		if err := claim.Release(brief); err != nil {
			log.FromContext(ctx).Error(err, "Left the Lease to run out")
		}
	}()

	// The last holder may have done the work since the cluster was read.
	cluster := &v1alpha1.KKCluster{}
	if err := kube.Get(held, r.API, key, cluster); err != nil || cluster.UID != unclaimed.UID || !asks(cluster) {
		return client.IgnoreNotFound(err)
	}
	return client.IgnoreNotFound(r.attempt(held, cluster, lose))
}

// attempt returns an error only if the status cannot tell it.
func (r reconciler) attempt(ctx context.Context, cluster *v1alpha1.KKCluster, abort context.CancelCauseFunc) error {
	a := newAttempt(r.Access, cluster)
	if !a.deleting {
		if err := a.finalize(ctx, controllerutil.AddFinalizer); err != nil {
			return err
		}
	}
	a.status = beginStatus(ctx, r.API, cluster, a.working(v1alpha1.ClusterObserving), abort)
	end, err := a.run(ctx)
	switch cause := context.Cause(ctx); {
	case errors.Is(cause, lease.ErrLost):
		// The status is the new holder's.
		a.status.abandon()
		return cause
	case cause != nil:
		end = ending{a.working(v1alpha1.ClusterApplying), "kk was stopped; the same command goes on from here"}
		return errors.Join(cause, a.status.end(ctx, end))
	case err != nil:
		end = ending{v1alpha1.ClusterFailed, err.Error()}
	}
	if err := a.status.end(ctx, end); err != nil || end.phase != v1alpha1.ClusterDeleting {
		return err
	}
	return a.finalize(ctx, controllerutil.RemoveFinalizer)
}

func (a *attempt) finalize(ctx context.Context, change func(client.Object, string) bool) error {
	return records.Update(ctx, a.API, a.cluster.DeepCopy(), func(c *v1alpha1.KKCluster) { change(c, consts.HostsFinalizer) })
}
