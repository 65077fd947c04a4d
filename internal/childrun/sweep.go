package childrun

import (
	"context"

	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"kk.dev/kk/internal/kube"
	"kk.dev/kk/internal/lease"
	"kk.dev/kk/internal/runstore"
	"kk.dev/kk/pkg/apis/v1alpha1"
	consts "kk.dev/kk/pkg/const"
)

// Sweep deletes the Pipelines that other executors left unfinished for a cluster, with their commands and receipts.
// A Plan's only read, may be at work, and go with their Plan.
func (r Runner) Sweep(ctx context.Context, namespace, cluster string) error {
	var all v1alpha1.PipelineList
	err := kube.Retry(ctx, func() error {
		return r.API.List(ctx, &all, client.InNamespace(namespace), client.MatchingLabels{consts.ClusterLabel: cluster})
	})
	if err != nil {
		return err
	}
	var sweeping errgroup.Group
	sweeping.SetLimit(100)
	for i := range all.Items {
		p := &all.Items[i]
		planned := len(p.OwnerReferences) > 0 && p.OwnerReferences[0].Kind == kube.Plans.Kind
		if p.Labels[consts.ExecutorLabel] != r.Executor && !p.Finished() && !planned {
			sweeping.Go(func() error { return client.IgnoreNotFound(r.remove(ctx, p)) })
		}
	}
	return sweeping.Wait()
}

func (r Runner) remove(ctx context.Context, p *v1alpha1.Pipeline) error {
	if err := lease.Check(ctx, r.API, runstore.Of(r.API, p).Lease()); err != nil {
		return err
	}
	patch := func(change func()) error {
		before := p.DeepCopy()
		change()
		return kube.Retry(ctx, func() error { return r.API.Patch(ctx, p, client.MergeFrom(before)) })
	}
	if p.DeletionTimestamp == nil {
		if err := patch(func() { controllerutil.AddFinalizer(p, consts.ReceiptsFinalizer) }); err != nil {
			return err
		}
		if err := kube.Retry(ctx, func() error { return r.API.Delete(ctx, p) }); err != nil {
			return err
		}
	}
	// Taking it over any earlier would resume it.
	if err := patch(func() { p.Labels[consts.ExecutorLabel] = r.Executor }); err != nil {
		return err
	}
	return kube.Await(ctx, r.API, &v1alpha1.PipelineList{}, client.ObjectKeyFromObject(p), func(now *v1alpha1.Pipeline) (bool, error) {
		return now == nil || !controllerutil.ContainsFinalizer(now, consts.ReceiptsFinalizer), nil
	})
}
