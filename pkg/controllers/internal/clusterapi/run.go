package clusterapi

import (
	"context"
	"errors"
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"kk.dev/kk/internal/childrun"
	"kk.dev/kk/internal/cluster/facts"
	"kk.dev/kk/internal/cluster/hostwork"
	"kk.dev/kk/internal/kube"
	"kk.dev/kk/internal/runstore"
	"kk.dev/kk/pkg/apis/v1alpha1"
	consts "kk.dev/kk/pkg/const"
)

func (s *scope) request(purpose string, target childrun.Target, job childrun.Job) childrun.Request {
	return childrun.Request{
		Owner: &s.held, Cluster: s.own.Labels[consts.ClusterLabel], Purpose: purpose + "-" + target.Name, Targets: []childrun.Target{target}, Job: job,
	}
}

func (s *scope) observe(ctx context.Context, target childrun.Target) (*facts.Host, error) {
	result, err := s.access.Hosts.Run(ctx, s.request("observe", target, hostwork.Observe(false)))
	if ctx.Err() != nil || result.Pipeline == "" {
		return nil, errors.Join(err, ctx.Err())
	}
	// A run that cannot start, as for want of a Secret, is this host's trouble alone.
	if childrun.Discard(ctx, s.API, s.own.Namespace, result.Pipeline); err != nil {
		return &facts.Host{Unreachable: err.Error()}, nil
	}
	hosts, err := hostwork.Observed(result)
	return hosts[target.Name], err
}

// change runs a job on the claimed host. Only the latest Pipeline that failed is kept, for its log: their input may hold the cluster's keys.
func (s *scope) change(ctx context.Context, purpose string, job childrun.Job) error {
	if last := s.own.Status.Work; last != nil {
		childrun.Discard(ctx, s.API, s.own.Namespace, last.Pipeline)
	}
	during, ended := context.WithCancel(ctx)
	var watching sync.WaitGroup
	request := s.request(purpose, s.target(), job)
	if !s.deleting() {
		request.Started = func(pipeline string) { watching.Go(func() { s.abortOnDeletion(during, pipeline) }) }
	}
	result, err := s.access.Hosts.Run(ctx, request)
	ended()
	if watching.Wait(); ctx.Err() != nil {
		return ctx.Err()
	}

	failure := errors.Join(err, result.Err())
	var work *v1alpha1.MachineWorkStatus
	if failure == nil {
		childrun.Discard(ctx, s.API, s.own.Namespace, result.Pipeline)
	} else {
		work = &v1alpha1.MachineWorkStatus{ID: purpose, State: v1alpha1.StepFailed, Pipeline: result.Pipeline, Message: kube.Clip(failure.Error(), maxMessage)}
	}
	if err := s.record(ctx, func(m *v1alpha1.KKMachine) { m.Status.Work = work }); err != nil || failure == nil {
		return err
	}
	name := s.own.Spec.Host.Name
	if own := result.Hosts[name].Failure; hostwork.BootstrapFailed(own) {
		return stop(bootstrapFailed, "kk never runs a cloud-config twice, so delete the Machine. On %s, %s", name, own.Message)
	}
	return stop(stepFailed, "cannot %s %s: %v", purpose, name, failure)
}

// abortOnDeletion keeps a command that never ends from holding up the deletion of its machine.
func (s *scope) abortOnDeletion(ctx context.Context, pipeline string) {
	key := client.ObjectKeyFromObject(s.own)
	err := kube.Await(ctx, s.API, &v1alpha1.KKMachineList{}, key, func(now *v1alpha1.KKMachine) (bool, error) {
		return now == nil || now.DeletionTimestamp != nil && !annotated(now, deleteForMoveNote), nil
	})
	var run *v1alpha1.Pipeline
	if err == nil {
		run, err = find[v1alpha1.Pipeline](ctx, s.API, key.Namespace, pipeline)
	}
	if run != nil {
		err = runstore.Delete(ctx, s.API, run)
	}
	if client.IgnoreNotFound(err) != nil && ctx.Err() == nil {
		log.FromContext(ctx).Error(err, "A deletion will have to wait for this step", "pipeline", pipeline)
	}
}

// sweep clears away the runs that an earlier reconciliation left unfinished, and stops their commands.
func (s *scope) sweep(ctx context.Context) error {
	return childrun.Runner{API: s.API, Executor: s.Executor}.SweepOwned(ctx, &s.held, s.own.Labels[consts.ClusterLabel])
}
