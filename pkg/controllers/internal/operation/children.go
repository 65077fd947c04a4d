package operation

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"kk.dev/kk/internal/childrun"
	"kk.dev/kk/internal/cluster/survey"
	"kk.dev/kk/internal/kube"
	"kk.dev/kk/pkg/apis/v1alpha1"
	consts "kk.dev/kk/pkg/const"
)

// keptLogs is how many runs of the user's playbooks are kept though they have succeeded. Their output may be what was wanted.
const keptLogs = 10

// children makes every Pipeline the Operation's, whoever asks for it, so that the cluster's attempt sweeps none.
type children struct {
	survey.Hosts
	api   client.Client
	op    *v1alpha1.Operation
	abort context.CancelCauseFunc
}

func (c children) Run(ctx context.Context, request childrun.Request) (childrun.Result, error) {
	request.Owner = c.op
	result, err := c.Hosts.Run(ctx, request)
	switch {
	case ctx.Err() != nil:
	case errors.Is(err, childrun.ErrInterrupted) || kube.Transient(err):
		// The host has not failed, and may still be at work.
		c.abort(err)
	case err == nil && !result.Succeeded && request.Purpose == "observe":
		// The observation says why, and a host that is waited for would leave hundreds.
		childrun.Discard(ctx, c.api, c.op.Namespace, result.Pipeline)
	}
	return result, err
}

// stopPipeline cancels the run of a turn that is skipped. A Job outlives the executor that asked for it.
func (e *execution) stopPipeline(ctx context.Context, t v1alpha1.Turn) {
	if t.Pipeline == "" {
		return
	}
	p := &v1alpha1.Pipeline{}
	err := kube.Get(ctx, e.API, client.ObjectKey{Namespace: e.op.Namespace, Name: t.Pipeline}, p)
	if err == nil && !p.Finished() && p.Labels[consts.OperationLabel] == string(e.op.UID) {
		err = kube.Patch(ctx, e.API, p, func() { p.Spec.Cancelled = true })
	}
	if client.IgnoreNotFound(err) != nil {
		e.abort(err)
	}
}

// spend lists the Pipelines of a turn that is done, for discard.
func (e *execution) spend(t *turn) {
	if t.err != nil {
		return
	}
	e.kept = append(e.kept, slices.Compact(t.usersOwn)...)
	surplus := max(len(e.kept)-keptLogs, 0)
	e.spent, e.kept = slices.Concat(e.spent, t.builtin, e.kept[:surplus]), e.kept[surplus:]
	e.unname(e.spent)
}

// unname keeps the status from naming Pipelines that are gone.
func (e *execution) unname(pipelines []string) {
	gone := sets.New(pipelines...)
	for _, p := range e.status.find(func(t v1alpha1.Turn) bool { return gone.Has(t.Pipeline) }) {
		e.status.changeTurn(p, func(t *v1alpha1.Turn) { t.Pipeline = "" })
	}
}

// discard must follow the write of the turns' ends: a Custom turn that found no Pipeline would run again.
func (e *execution) discard(ctx context.Context) {
	for _, name := range e.spent {
		childrun.Discard(ctx, e.API, e.op.Namespace, name)
	}
	e.spent = nil
}

// prune is for an execution's end. It finds what discard cannot: the runs of a Check, of earlier executors, and of turns that failed.
func (e *execution) prune(ctx context.Context) {
	var all v1alpha1.PipelineList
	if err := e.API.List(ctx, &all, client.InNamespace(e.op.Namespace), client.MatchingLabels{consts.OperationLabel: string(e.op.UID)}); err != nil {
		log.FromContext(ctx).Error(err, "Left Pipelines to go with their Operation")
		return
	}
	needed := map[string]bool{}
	for _, p := range e.status.find(func(t v1alpha1.Turn) bool { return t.Step != "" || isFailed(t) }) {
		needed[e.status.turn(p).Pipeline] = true
	}
	slices.SortFunc(all.Items, func(a, b v1alpha1.Pipeline) int { return kube.Created(&b).Compare(kube.Created(&a)) })
	logs := 0
	for _, p := range all.Items {
		if p.Status.Phase != v1alpha1.PhaseSucceeded || needed[p.Name] {
			continue
		}
		if p.Labels[consts.ClusterLabel] == "" && logs < keptLogs {
			logs++
		} else {
			e.spent = append(e.spent, p.Name)
		}
	}
	if e.unname(e.spent); e.status.flush(ctx) == nil {
		e.discard(ctx)
	}
}
