// Package plan reconciles Plans: it surveys a proposed spec, and writes what applying it would do. It writes nothing else.
package plan

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"kk.dev/kk/internal/cluster/records"
	"kk.dev/kk/internal/cluster/survey"
	"kk.dev/kk/internal/kube"
	"kk.dev/kk/pkg/apis/v1alpha1"
	"kk.dev/kk/pkg/controllers/internal/loop"
)

type reconciler struct{ survey.Access }

// Add puts the reconciler in a Manager. report, if set, hears of what cannot be told through the API.
func Add(mgr manager.Manager, access survey.Access, report func(error)) error {
	return loop.Loop{Name: "plan", Kind: &v1alpha1.Plan{}, Work: reconciler{access}.reconcile, Report: report}.Add(mgr)
}

// reconcile takes no Lease, since to work out a Plan twice does no harm.
func (r reconciler) reconcile(ctx context.Context, key client.ObjectKey) error {
	plan := &v1alpha1.Plan{}
	if err := kube.Get(ctx, r.API, key, plan); err != nil || answered(plan) {
		return client.IgnoreNotFound(err)
	}
	generation := plan.Generation
	write := func(status v1alpha1.PlanStatus, phase v1alpha1.ClusterPhase, message string) error {
		return client.IgnoreNotFound(records.UpdateStatus(ctx, r.API, plan, func(p *v1alpha1.Plan) {
			status.ObservedGeneration, status.Conditions = generation, p.Status.Conditions
			records.SetPlanPhase(&status, phase, message)
			p.Status = status
		}))
	}
	status, err := r.workOut(ctx, plan.DeepCopy(), func(why string) {
		if err := write(v1alpha1.PlanStatus{}, v1alpha1.ClusterObserving, why); err != nil {
			log.FromContext(ctx).Error(err, "Could not say why the Plan waits")
		}
	})
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil:
		err = write(status, v1alpha1.ClusterFailed, err.Error())
	default:
		err = write(status, v1alpha1.ClusterReady, "")
	}
	if err != nil {
		return fmt.Errorf("writing the plan: %w", err)
	}
	return nil
}

func answered(plan *v1alpha1.Plan) bool {
	conditions := plan.Status.Conditions
	return plan.DeletionTimestamp != nil || plan.Status.ObservedGeneration == plan.Generation &&
		(meta.IsStatusConditionTrue(conditions, v1alpha1.ConditionReady) || meta.IsStatusConditionTrue(conditions, v1alpha1.ConditionStalled))
}

func (r reconciler) workOut(ctx context.Context, plan *v1alpha1.Plan, waiting func(string)) (status v1alpha1.PlanStatus, err error) {
	cluster := &v1alpha1.KKCluster{}
	if err := kube.Get(ctx, r.API, client.ObjectKey{Namespace: plan.Namespace, Name: plan.Spec.ClusterName}, cluster); client.IgnoreNotFound(err) != nil {
		return status, err
	}
	cluster.Namespace, cluster.Name, cluster.Spec = plan.Namespace, plan.Spec.ClusterName, plan.Spec.Cluster
	status.BaseGeneration = cluster.Generation
	seen, err := r.Survey(ctx, survey.Request{
		Cluster: cluster, Owner: plan, Waiting: waiting,
		Delete: plan.Spec.Delete, SkipUnreachable: plan.Spec.SkipUnreachable, AcceptHostKeys: plan.Spec.AcceptHostKeys,
	})
	if err != nil {
		return status, err
	}
	for _, step := range seen.Plan.Steps {
		status.Steps = append(status.Steps, step.Step)
	}
	status.Problems, status.HostKeys = records.Problems(seen.Plan.Problems), map[string][]string{}
	for _, target := range seen.Targets {
		if len(target.HostKeys) > 0 {
			status.HostKeys[target.Name] = target.HostKeys
		}
	}
	return status, nil
}
