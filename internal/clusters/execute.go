package clusters

import (
	"context"
	"errors"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"kk.dev/kk/internal/event"
	"kk.dev/kk/internal/kube"
	"kk.dev/kk/pkg/apis/v1alpha1"
	consts "kk.dev/kk/pkg/const"
	"kk.dev/kk/pkg/controllers"
)

// Audience is who attends a cluster's steps.
type Audience struct {
	// Show is given events, from several goroutines.
	Show func(event.Event)
	// Tasks asks for the progress inside each step too.
	Tasks bool
}

// Execute runs a Manager for the cluster that Commit stored, until it comes to rest. It returns
// its state then, or nil once it is deleted. When ctx ends, the work is stopped cleanly.
func (s *Session) Execute(ctx context.Context, audience Audience) (last *v1alpha1.KKCluster, err error) {
	key := client.ObjectKeyFromObject(s.Cluster)
	err = s.manage(ctx, controllers.ClusterOptions{Cluster: key}, func(ctx context.Context) error {
		progress := newProgress(ctx, s, audience)
		defer progress.close()
		return kube.Await(ctx, s.API, &v1alpha1.KKClusterList{}, key, func(now *v1alpha1.KKCluster) (bool, error) {
			if last = now; now == nil && s.Delete {
				progress.complete()
				return true, nil
			} else if now == nil {
				return true, errors.New("the cluster's object was deleted")
			}
			if now.Status.Request != s.Plan.Name && now.Annotations[consts.RequestAnnotation] != s.Plan.Name {
				return true, errors.New("another command has asked for other changes; run this one again once that has ended")
			}
			if now.Status.Request != s.Plan.Name {
				return false, nil
			}
			progress.update(&now.Status)
			return atRest(now.Status.Phase), nil
		})
	})
	if err != nil {
		return nil, fmt.Errorf("cluster %s: %w", key.Name, err)
	}
	return last, nil
}

func atRest(phase v1alpha1.ClusterPhase) bool {
	return phase == v1alpha1.ClusterReady || phase == v1alpha1.ClusterDegraded || phase == v1alpha1.ClusterRefused || phase == v1alpha1.ClusterFailed
}

// FailedRuns returns the Pipelines of this Session's steps that failed. It is for a hint, so an error gives none.
func (s *Session) FailedRuns(ctx context.Context) (failed []*v1alpha1.Pipeline) {
	var runs v1alpha1.PipelineList
	_ = s.API.List(ctx, &runs, client.InNamespace(s.Cluster.Namespace),
		client.MatchingLabels{consts.ExecutorLabel: s.executor}, client.HasLabels{consts.HostLabel})
	for i := range runs.Items {
		if run := &runs.Items[i]; run.Status.Phase == v1alpha1.PhaseFailed {
			failed = append(failed, run)
		}
	}
	return failed
}
