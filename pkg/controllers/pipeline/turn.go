package pipeline

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"kk.dev/kk/internal/engine"
	"kk.dev/kk/internal/event"
	"kk.dev/kk/internal/host"
	"kk.dev/kk/internal/kube"
	"kk.dev/kk/internal/lease"
	"kk.dev/kk/internal/runinput"
	"kk.dev/kk/internal/runstore"
	"kk.dev/kk/pkg/apis/v1alpha1"
	consts "kk.dev/kk/pkg/const"
)

// turn is one executor's work on a Pipeline, under its Lease.
type turn struct {
	*reconciler
	pipeline *v1alpha1.Pipeline
	// generation is that of the latest spec that the turn has obeyed.
	generation int64
	store      runstore.Run
	lease      *lease.Lease
	news       <-chan *v1alpha1.Pipeline
	// leaving is closed when the Manager stops.
	leaving <-chan struct{}
}

func (t *turn) resumed() bool { return t.lease.Epoch > 1 }

// take does the work, and breaks it off if the Lease is lost.
func (t *turn) take(ctx context.Context, w work) error {
	log.FromContext(ctx).V(1).Info("Took the Lease", "work", w, "epoch", t.lease.Epoch)
	held, lose := context.WithCancelCause(ctx)
	var renewing sync.WaitGroup
	renewing.Go(func() { lose(t.lease.Keep(held, t.RenewInterval)) })
	defer renewing.Wait()
	defer lose(nil)

	switch w {
	case execute:
		return t.execute(held)
	case pause:
		return t.record(held, ending{phase: v1alpha1.PhasePaused})
	case cancel:
		return t.cancel(held)
	case clean:
		return t.clean(held)
	}
	return nil
}

func (t *turn) input(ctx context.Context) (*runinput.Input, error) {
	archive, err := t.store.Input(ctx, t.pipeline.Spec.Source.Upload)
	if err != nil {
		return nil, err
	}
	return runinput.Decode(archive)
}

func (t *turn) execute(ctx context.Context) error {
	input, err := t.input(ctx)
	if err != nil {
		return err
	}
	config, err := t.configure(ctx, input)
	if kube.Transient(err) {
		return err
	}
	if err != nil {
		return t.refuse(ctx, err)
	}
	var results hostResults
	if input.Step {
		config.Hosts.OnAttempt = results.noteLogin
	}
	end, err := t.run(ctx, config)
	if err == nil && input.Step {
		err = results.keep(ctx, t.store, end.outcome)
	}
	if errors.Is(err, host.ErrSuperseded) || errors.Is(err, lease.ErrLost) {
		return err
	}
	if err != nil {
		end = ending{phase: v1alpha1.PhaseInterrupted, outcome: &engine.Outcome{ExitCode: engine.ExitError, Error: err.Error()}}
		// Whatever stopped the run may stop this too, and the first error says more.
		brief, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		_ = t.record(brief, end)
		return err
	}
	return t.record(ctx, end)
}

// refuse ends a turn that cannot start, such as for a missing Secret.
func (t *turn) refuse(ctx context.Context, reason error) error {
	events, err := t.store.AppendLog(ctx, t.resumed(), func(error) {})
	if err != nil {
		return err
	}
	events.Emit(event.Event{Time: time.Now(), Type: event.Error, Text: reason.Error()})
	if err := events.Close(); err != nil {
		return err
	}
	return t.record(ctx, ending{phase: v1alpha1.PhaseFailed, outcome: &engine.Outcome{ExitCode: engine.ExitError, Error: reason.Error()}})
}

// run gives the engine its turn. The log is complete when it returns, so a reader who sees the final status has it all.
func (t *turn) run(ctx context.Context, config engine.Config) (ending, error) {
	working, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	events, err := t.store.AppendLog(ctx, t.resumed(), abort)
	if err != nil {
		return ending{}, err
	}
	stop, kill, over := make(chan struct{}), make(chan struct{}), make(chan struct{})
	config.Emit, config.Stop, config.Kill = events.Emit, stop, kill
	if t.Ask != nil {
		config.Hosts.Ask = func(ctx context.Context, prompt string, echo bool) (string, bool, error) {
			events.Flush()
			return t.Ask(ctx, prompt, echo)
		}
	}

	var (
		beside    sync.WaitGroup
		stoppedAs v1alpha1.Phase
		obeyed    int64
	)
	uid, generation := t.pipeline.UID, t.generation
	beside.Go(func() { stoppedAs, obeyed = t.supervise(uid, generation, stop, kill, over) })
	beside.Go(func() {
		// The hosts need not wait for this: the Lease and the journal are what make a run safe.
		if err := t.record(ctx, ending{phase: v1alpha1.PhaseRunning}); err != nil {
			abort(err)
		}
	})
	outcome, err := engine.Run(working, config)
	close(over)
	beside.Wait()
	t.generation = obeyed
	if logErr := events.Close(); err == nil {
		err = logErr
	}
	if cause := context.Cause(working); cause != nil {
		err = cause
	}

	end := ending{phase: v1alpha1.PhaseFailed, outcome: &outcome}
	if outcome.Stopped {
		end.phase = stoppedAs
	} else if outcome.ExitCode == engine.ExitOK {
		end.phase = v1alpha1.PhaseSucceeded
	}
	return end, err
}

// cancel stops what an executor that is gone left running.
func (t *turn) cancel(ctx context.Context) error {
	end := ending{phase: v1alpha1.PhaseCancelled}
	if err := t.onHosts(ctx, engine.Interrupt); err != nil {
		end.outcome = &engine.Outcome{ExitCode: engine.ExitStopped, Error: "commands may still be running: " + err.Error()}
	}
	return t.record(ctx, end)
}

// clean lets the Pipeline go even if a host cannot be reached, or nothing could ever delete it.
func (t *turn) clean(ctx context.Context) error {
	cleanErr := t.onHosts(ctx, engine.Clean)
	select {
	case <-t.leaving:
		return nil
	default:
	}
	if cleanErr != nil {
		t.Report(fmt.Errorf("%w: %w", ErrReceiptsLeft, cleanErr))
	}
	return client.IgnoreNotFound(t.write(ctx, func(p *v1alpha1.Pipeline) error {
		controllerutil.RemoveFinalizer(p, consts.ReceiptsFinalizer)
		return t.client.Update(ctx, p)
	}))
}

// ErrReceiptsLeft is reported for a Pipeline that is deleted although not all of its hosts were cleaned.
var ErrReceiptsLeft = errors.New("receipts may be left on hosts")

// onHosts calls an engine function that tidies up after earlier executors, if there were any.
func (t *turn) onHosts(ctx context.Context, tidy func(context.Context, engine.Config) error) error {
	input, err := t.input(ctx)
	if !t.resumed() || errors.Is(err, runstore.ErrIncomplete) {
		return nil
	}
	if err != nil {
		return err
	}
	// Credentials that are gone only cost the hosts that needed them, and tidy reports those.
	config, _ := t.configure(ctx, input)
	config.Emit = func(event.Event) {}
	ctx, giveUp := context.WithCancel(ctx)
	defer giveUp()
	go func() {
		select {
		case <-t.leaving:
			giveUp()
		case <-ctx.Done():
		}
	}()
	return tidy(ctx, config)
}
