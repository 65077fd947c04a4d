package cluster

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kk.dev/kk/internal/cluster/planner"
	"kk.dev/kk/internal/kube"
	"kk.dev/kk/pkg/apis/v1alpha1"
	consts "kk.dev/kk/pkg/const"
)

// approval is what the operator saw in a Plan, and agreed to.
type approval struct {
	plan            string
	steps           []v1alpha1.Step
	hostKeys        map[string][]string
	skipUnreachable bool
}

// readApproval returns nil if the request names no Plan. A Plan of something else approves nothing.
func readApproval(ctx context.Context, c client.Reader, cluster *v1alpha1.KKCluster) (*approval, error) {
	name, plan := cluster.Annotations[consts.RequestAnnotation], &v1alpha1.Plan{}
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return nil, nil
	}
	if err := kube.Get(ctx, c, client.ObjectKey{Namespace: cluster.Namespace, Name: name}, plan); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	sameHosts := slices.EqualFunc(plan.Spec.Cluster.Hosts, cluster.Spec.Hosts, func(a, b v1alpha1.ClusterHost) bool {
		return a.Name == b.Name && a.Address == b.Address && a.AccessAddress == b.AccessAddress
	})
	workedOut := plan.Status.ObservedGeneration == plan.Generation && meta.IsStatusConditionTrue(plan.Status.Conditions, v1alpha1.ConditionReady)
	if plan.Spec.ClusterName != cluster.Name || plan.Spec.Delete != (cluster.DeletionTimestamp != nil) || !sameHosts || !workedOut {
		return &approval{plan: name}, nil
	}
	return &approval{name, plan.Status.Steps, plan.Status.HostKeys, plan.Spec.SkipUnreachable}, nil
}

// needsApproval is true of the steps that cannot be taken back.
func needsApproval(action v1alpha1.Action) bool {
	return slices.Contains([]v1alpha1.Action{
		v1alpha1.ActionInitialize, v1alpha1.ActionDrain, v1alpha1.ActionLeaveEtcd, v1alpha1.ActionReset, v1alpha1.ActionForget,
	}, action)
}

// check returns a problem for each such step that the Plan did not show.
func (a *approval) check(steps []planner.Step) (problems []v1alpha1.Problem) {
	if a == nil {
		return nil
	}
	type kind struct {
		action v1alpha1.Action
		host   string
	}
	shown := map[kind]int{}
	for _, step := range a.steps {
		shown[kind{step.Action, step.Host}]++
	}
	for _, step := range steps {
		k := kind{step.Action, step.Host}
		if shown[k]--; shown[k] < 0 && needsApproval(step.Action) {
			problems = append(problems, v1alpha1.Problem{
				Host: step.Host, Reason: "NotInPlan", Remedy: "run the command again, to see a new plan",
				Message: fmt.Sprintf("the step %s (%s) is needed now, but the plan %s did not show it", step.Action, step.Detail, a.plan),
			})
		}
	}
	return problems
}
