package pipeline

import (
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"kk.dev/kk/pkg/apis/v1alpha1"
)

// supervise turns changes of the spec, and the Manager's end, into the engine's signals, until the
// run is over. It returns the phase of a run that it has stopped, and the last generation that it obeyed.
func (t *turn) supervise(uid types.UID, generation int64, stop, kill chan<- struct{}, over <-chan struct{}) (v1alpha1.Phase, int64) {
	stopOnce, killOnce := sync.OnceFunc(func() { close(stop) }), sync.OnceFunc(func() { close(kill) })
	phase, leaving := v1alpha1.PhaseInterrupted, t.leaving
	for {
		select {
		case <-over:
			return phase, generation
		case <-leaving:
			leaving = nil
			stopOnce()
		case p := <-t.news:
			switch {
			case p == nil || p.UID != uid:
				phase = v1alpha1.PhaseCancelled
				killOnce()
			case p.Generation <= generation:
			case p.Spec.Cancelled || p.DeletionTimestamp != nil:
				phase, generation = v1alpha1.PhaseCancelled, p.Generation
				killOnce()
			case p.Spec.Paused && phase != v1alpha1.PhaseCancelled:
				phase, generation = v1alpha1.PhasePaused, p.Generation
				stopOnce()
			}
		}
	}
}
