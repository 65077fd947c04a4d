package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kk.dev/kk/internal/cluster/facts"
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
	// blind is true if the cluster's API did not answer, so that the Plan could not show what needs it.
	blind bool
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
	blind := slices.ContainsFunc(plan.Status.Problems, func(p v1alpha1.Problem) bool { return p.Reason == planner.APIUnreachable })
	return &approval{name, plan.Status.Steps, plan.Status.HostKeys, plan.Spec.SkipUnreachable, blind}, nil
}

// needed is true of the steps that cannot be taken back. It is true of all after a Plan that was blind,
// or that had no steps, as nobody is asked about such a one.
func (a *approval) needed(action v1alpha1.Action) bool {
	return a.blind || len(a.steps) == 0 || slices.Contains([]v1alpha1.Action{
		v1alpha1.ActionInitialize, v1alpha1.ActionDrain, v1alpha1.ActionLeaveEtcd, v1alpha1.ActionReset, v1alpha1.ActionForget, v1alpha1.ActionUninstall,
	}, action)
}

// clearsJoin reports whether a step only removes what an unfinished join left, on a host that the Plan joins.
// The kubeadm of a killed kk goes on, so it may have left that after the Plan was made.
func (a *approval) clearsJoin(step planner.Step, host *facts.Host) bool {
	return (step.Action == v1alpha1.ActionLeaveEtcd || step.Action == v1alpha1.ActionForget) &&
		host != nil && host.Record != nil && host.Record.Stage == facts.Joining &&
		slices.ContainsFunc(a.steps, func(s v1alpha1.Step) bool { return s.Action == v1alpha1.ActionJoin && s.Host == step.Host })
}

// check returns a problem for each host's first step that needs approval, and that the Plan did not show.
func (a *approval) check(steps []planner.Step, hosts map[string]*facts.Host) (problems []v1alpha1.Problem) {
	if a == nil {
		return nil
	}
	type kind struct {
		action      v1alpha1.Action
		host, addon string
	}
	shown := map[kind]int{}
	for _, step := range a.steps {
		shown[kind{step.Action, step.Host, step.Addon}]++
	}
	named := map[string]bool{}
	for _, step := range steps {
		k := kind{step.Action, step.Host, step.Addon}
		if shown[k]--; shown[k] < 0 && !named[step.Host] && a.needed(step.Action) && !a.clearsJoin(step, hosts[step.Host]) {
			named[step.Host] = true
			problems = append(problems, v1alpha1.Problem{
				Host: step.Host, Reason: "NotInPlan", Remedy: "run the command again, to see a new plan",
				Message: fmt.Sprintf("the step %s (%s) is needed now, but the plan %s did not show it",
					strings.TrimSpace(string(step.Action)+" "+step.Addon), step.Detail, a.plan),
			})
		}
	}
	return problems
}
