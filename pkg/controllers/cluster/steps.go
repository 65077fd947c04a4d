package cluster

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"kk.dev/kk/internal/addon"
	"kk.dev/kk/internal/cluster/clusterspec"
	"kk.dev/kk/internal/cluster/planner"
	"kk.dev/kk/internal/cluster/survey"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

// maxSteps bounds the steps in flight, and so kk's connections and memory.
const maxSteps = 64

// execute takes the plan's steps. Those that fail are no error.
func (a *attempt) execute(ctx context.Context) error {
	steps := slices.Clone(a.seen.Plan.Steps)
	if len(steps) == 0 {
		return nil
	}
	listed := make([]v1alpha1.Step, len(steps))
	for i := range steps {
		steps[i].State = v1alpha1.StepWaiting
		listed[i] = steps[i].Step
	}
	g := &graph{steps: steps, limit: maxSteps, take: a.take, changed: a.status.addSteps(a.working(v1alpha1.ClusterApplying), listed)}
	g.run(ctx)
	a.taken = append(a.taken, steps...)
	for _, step := range steps {
		if step.Action == v1alpha1.ActionInstall && a.addon(step.Addon).Network {
			a.networks = append(a.networks, a.addon(step.Addon))
		}
	}
	return ctx.Err()
}

func (a *attempt) take(ctx context.Context, step planner.Step) error {
	switch step.Action {
	case v1alpha1.ActionBeforeSetup, v1alpha1.ActionPrepare, v1alpha1.ActionAfterSetup, v1alpha1.ActionUpdate:
		return a.ask(ctx, step.Host, v1alpha1.MachineWork{Action: step.Action, ClusterID: a.id})
	case v1alpha1.ActionInitialize:
		if err := a.ask(ctx, step.Host, v1alpha1.MachineWork{Action: step.Action, ClusterID: a.id}); err != nil {
			return err
		}
		a.planes.add(a.targets[step.Host].ClusterHost)
		return nil
	case v1alpha1.ActionJoin:
		return a.join(ctx, a.targets[step.Host].ClusterHost)
	case v1alpha1.ActionReset:
		return a.reset(ctx, step.Host)
	case v1alpha1.ActionForget:
		return a.forget(ctx, step.Host)
	case v1alpha1.ActionLeaveEtcd:
		a.planes.drop(step.Host)
	}
	api, err := a.planes.connect(ctx)
	if err != nil {
		return err
	}
	return a.takeThrough(ctx, api, step)
}

// takeThrough takes the steps that need only the cluster's API.
func (a *attempt) takeThrough(ctx context.Context, api survey.Workload, step planner.Step) error {
	switch step.Action {
	case v1alpha1.ActionLabel:
		host := a.targets[step.Host].ClusterHost
		return api.Label(ctx, host, host.Role == v1alpha1.RoleWorker || !clusterspec.HasWorker(a.seen.Spec))
	case v1alpha1.ActionInstall:
		wanted := a.addon(step.Addon)
		// The network cannot be ready before the nodes have joined.
		if err := api.ApplyAddon(ctx, wanted); err != nil || wanted.Network {
			return err
		}
		return api.AwaitAddon(ctx, wanted)
	case v1alpha1.ActionUninstall:
		return api.UninstallAddon(ctx, step.Addon)
	case v1alpha1.ActionDrain:
		// Only a dead node's drain is optional. The host that answers to its name may be its replacement.
		return api.Drain(ctx, step.Host, !step.Optional)
	case v1alpha1.ActionLeaveEtcd:
		return api.LeaveEtcd(ctx, step.MemberID)
	}
	return fmt.Errorf("this kk cannot take the step %s", step.Action)
}

func (a *attempt) addon(name string) *addon.Addon {
	return a.seen.Addons[slices.IndexFunc(a.seen.Addons, func(candidate *addon.Addon) bool { return candidate.Name == name })]
}

func (a *attempt) join(ctx context.Context, host v1alpha1.ClusterHost) error {
	api, err := a.planes.connect(ctx)
	if err != nil {
		return err
	}
	work := v1alpha1.MachineWork{Action: v1alpha1.ActionJoin, ClusterID: a.id}
	work.Through, work.Servers = a.planes.entrance(api.Server())
	joining, joined := context.WithCancel(ctx)
	var labelling sync.WaitGroup
	labelling.Go(func() { api.LabelOnArrival(joining, host) })
	err = a.ask(ctx, host.Name, work)
	joined()
	if labelling.Wait(); err != nil || host.Role != v1alpha1.RoleControlPlane {
		return err
	}
	if api, err = a.planes.connect(ctx); err != nil {
		return err
	}
	if err := api.AwaitEtcd(ctx, host.Address); err != nil {
		return err
	}
	a.planes.add(host)
	return nil
}

// reset erases the cluster that the host was seen to record, which may be an earlier attempt at this one.
func (a *attempt) reset(ctx context.Context, host string) error {
	work := v1alpha1.MachineWork{Action: v1alpha1.ActionReset, ClusterID: a.id}
	if record := a.seen.Hosts[host].Record; record != nil {
		work.ClusterID = record.ClusterID
	}
	a.planes.drop(host)
	return a.ask(ctx, host, work)
}

func (a *attempt) forget(ctx context.Context, host string) error {
	if !a.deleting && a.apiAnswered() {
		api, err := a.planes.connect(ctx)
		if err != nil {
			return err
		}
		if err := api.DeleteNode(ctx, host); err != nil {
			return err
		}
	}
	return a.forgetMachine(ctx, host)
}
