package childrun

import (
	"context"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"kk.dev/kk/internal/kube"
	"kk.dev/kk/internal/lease"
	"kk.dev/kk/internal/runstore"
	"kk.dev/kk/pkg/apis/v1alpha1"
	consts "kk.dev/kk/pkg/const"
)

// Sweep deletes the Pipelines that other executors left unfinished for a cluster, with their commands and receipts.
// A Plan's only read, may be at work, and go with their Plan. An Operation's are left to SweepOperation.
func (r Runner) Sweep(ctx context.Context, namespace, cluster string) error {
	return r.sweep(ctx, namespace, client.MatchingLabels{consts.ClusterLabel: cluster}, func(p *v1alpha1.Pipeline) bool {
		planned := len(p.OwnerReferences) > 0 && p.OwnerReferences[0].Kind == kube.Plans.Kind
		return planned || p.Labels[consts.ExecutorLabel] == r.Executor || p.Labels[consts.OperationLabel] != ""
	})
}

// SweepOperation deletes all unfinished Pipelines that a Runner made for an Operation, so the caller holds its Lease and waits for none.
// Those of a Custom stage, which are resumed, lack the cluster's label.
func (r Runner) SweepOperation(ctx context.Context, op *v1alpha1.Operation) error {
	made := client.MatchingLabels{consts.ClusterLabel: op.Spec.ClusterName, consts.OperationLabel: string(op.UID)}
	return r.sweep(ctx, op.Namespace, made, func(*v1alpha1.Pipeline) bool { return false })
}

// SweepOwned deletes the unfinished Pipelines that have one owner, so the caller waits for none of them.
func (r Runner) SweepOwned(ctx context.Context, owner client.Object, cluster string) error {
	return r.sweep(ctx, owner.GetNamespace(), client.MatchingLabels{consts.ClusterLabel: cluster}, func(p *v1alpha1.Pipeline) bool {
		return len(p.OwnerReferences) == 0 || p.OwnerReferences[0].UID != owner.GetUID()
	})
}

func (r Runner) sweep(ctx context.Context, namespace string, labels client.MatchingLabels, spares func(*v1alpha1.Pipeline) bool) error {
	var all v1alpha1.PipelineList
	if err := kube.Retry(ctx, func() error { return r.API.List(ctx, &all, client.InNamespace(namespace), labels) }); err != nil {
		return err
	}
	var sweeping errgroup.Group
	sweeping.SetLimit(100)
	for i := range all.Items {
		if p := &all.Items[i]; !p.Finished() && !spares(p) {
			sweeping.Go(func() error { return client.IgnoreNotFound(r.remove(ctx, p)) })
		}
	}
	return sweeping.Wait()
}

func (r Runner) remove(ctx context.Context, p *v1alpha1.Pipeline) error {
	// A Job outlives the Manager that asked for it, and stops only when told to.
	if p.Labels[consts.ExecutorLabel] != "" {
		if err := r.awaitIdle(ctx, p); err != nil {
			return err
		}
	}
	if err := runstore.Delete(ctx, r.API, p); err != nil {
		return err
	}
	if err := r.awaitIdle(ctx, p); err != nil {
		return err
	}
	// Taking it over any earlier would resume it.
	if err := kube.Patch(ctx, r.API, p, func() { p.Labels[consts.ExecutorLabel] = r.Executor }); err != nil {
		return err
	}
	return kube.Await(ctx, r.API, &v1alpha1.PipelineList{}, client.ObjectKeyFromObject(p), func(now *v1alpha1.Pipeline) (bool, error) {
		return now == nil || !controllerutil.ContainsFinalizer(now, consts.ReceiptsFinalizer), nil
	})
}

// awaitIdle outlasts the Lease of an executor that died on another machine.
func (r Runner) awaitIdle(ctx context.Context, p *v1alpha1.Pipeline) error {
	return lease.AwaitFree(ctx, r.API, runstore.Of(r.API, p).Lease(), 2*lease.Duration)
}

// Discard deletes a Pipeline that has served, if there is one. A failure is only logged, as it goes with its owner too.
func Discard(ctx context.Context, api client.Writer, namespace, name string) {
	if name == "" {
		return
	}
	err := api.Delete(ctx, &v1alpha1.Pipeline{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}})
	if client.IgnoreNotFound(err) != nil && ctx.Err() == nil {
		log.FromContext(ctx).Error(err, "Left a Pipeline to be removed later", "pipeline", name)
	}
}
