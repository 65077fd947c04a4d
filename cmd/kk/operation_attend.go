package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kk.dev/kk/internal/engine"
	"kk.dev/kk/internal/event"
	"kk.dev/kk/internal/kube"
	"kk.dev/kk/internal/operation/restore"
	"kk.dev/kk/internal/operations"
	"kk.dev/kk/internal/ui"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

// attendOperation executes or follows an Operation, shows it, and turns where it comes to rest into kk's exit.
func (a *app) attendOperation(ctx context.Context, s *operations.Session, op *v1alpha1.Operation, format string) (*v1alpha1.Operation, error) {
	if s.Detach {
		if err := s.Unserved(ctx, operations.ClusterOf(op)); err != nil {
			warn(fmt.Sprintf("operation %s waits, as %v", op.Name, err))
		}
		fmt.Printf("operation/%s detached\n", op.Name)
		say("To see how far it is: %s", a.commandFor("operation status", op))
		return op, nil
	}
	began := time.Now()
	op, err := a.showOperation(ctx, s, op, format, askApproval)
	if err != nil {
		return op, err
	}
	if op.Spec.Mode == v1alpha1.ModeDryRun {
		return op, concludeDryRun(op, format)
	}
	if op.Status.Phase != v1alpha1.OperationSucceeded {
		return op, a.concludeOperation(op)
	}
	say("Operation %s succeeded: %s (%s).", op.Name, op.Status.Message, time.Since(began).Round(100*time.Millisecond))
	if rest := leftToApply(op); rest != "" && s.Unserved(ctx, operations.ClusterOf(op)) != nil {
		sayText(rest)
	}
	return op, nil
}

// leftToApply says what remains after an Operation where no controller manager looks after its cluster.
func leftToApply(op *v1alpha1.Operation) string {
	if owner := metav1.GetControllerOf(op); owner != nil && owner.Kind == kube.Clusters.Kind {
		return fmt.Sprintf("It was one step of a change to the cluster %s. To finish that, run the same `kk apply` again.", owner.Name)
	}
	if op.Spec.Type == v1alpha1.OperationRenewCertificates {
		return "`kk get clusters` shows the certificates' new end after the next `kk apply`."
	}
	return ""
}

func (a *app) showOperation(ctx context.Context, s *operations.Session, op *v1alpha1.Operation, format string, approve operations.Approver) (*v1alpha1.Operation, error) {
	screen := ui.New(os.Stdout, os.Stderr, ui.Options{Format: format, Steps: true})
	dry := op.Spec.Mode == v1alpha1.ModeDryRun
	op, err := s.Execute(ctx, op, func(e event.Event) {
		// "done" would mislead, and a dry run ends with a table.
		if !dry || e.Type == event.Notice || e.Type == event.Warning {
			screen.Show(e)
		}
	}, approve)
	closeScreen(screen)
	switch {
	case err == nil:
		if err := restore.Tidy(ctx, s.API, s.Blobs, op); err != nil {
			warn("the restore's copy of the database could not be removed: " + err.Error())
		}
		return op, nil
	case dry || errors.Is(err, operations.ErrDeleted):
		return op, fmt.Errorf("operation %s: %w", op.Name, err)
	case errors.Is(err, errInterrupted) || errors.Is(err, ui.ErrInterrupted):
		say("Operation %s was left where it is. To go on: %s", op.Name, a.commandFor("operation resume", op))
		return op, exitError{code: engine.ExitStopped}
	}
	return op, fmt.Errorf("operation %s: %w\n  Once that is put right, go on with: %s", op.Name, err, a.commandFor("operation resume", op))
}

// askApproval changes nothing if there is no terminal, or the answer is no.
func askApproval(ctx context.Context, turn operations.Turn, spec *v1alpha1.OperationSpec) error {
	answer, _, err := ui.Ask(ctx, ui.Safe(describeTurn(turn))+"\nGo on? [y]es, [s]kip it, [N]ot now: ", true)
	switch strings.ToLower(strings.TrimSpace(answer)) {
	case "y", "yes":
		spec.Approved = append(spec.Approved, turn.Word())
	case "s", "skip":
		spec.Skipped = append(spec.Skipped, turn.Word())
	}
	return err
}

func describeTurn(turn operations.Turn) string {
	text := fmt.Sprintf("Next is %s: %s", turn.Word(), turn.Message)
	if needs := operations.Disruption(turn); needs != "" {
		text += " (" + needs + ")"
	}
	return text
}

// concludeOperation says how to go on with an Operation that is at rest, and fails unless it has succeeded.
func (a *app) concludeOperation(op *v1alpha1.Operation) error {
	switch op.Status.Phase {
	case v1alpha1.OperationSucceeded:
		return nil
	case v1alpha1.OperationFailed:
		text := fmt.Sprintf("operation %s failed: %s", op.Name, op.Status.Message)
		return errors.New(strings.Join(append(strings.Split(text, "\n"), a.nextSteps(op)...), "\n  "))
	case v1alpha1.OperationCancelled:
		say("Operation %s was cancelled, with %d of %d turns done.", op.Name, op.Status.Done, op.Status.Total)
	case v1alpha1.OperationPaused:
		say("Operation %s is paused, with %d of %d turns done.", op.Name, op.Status.Done, op.Status.Total)
	default:
		say("Operation %s awaits approval, with %d of %d turns done.", op.Name, op.Status.Done, op.Status.Total)
	}
	for _, line := range a.nextSteps(op) {
		say("  %s", line)
	}
	return exitError{code: engine.ExitStopped}
}

// nextSteps gives the commands that an Operation at rest waits for.
func (a *app) nextSteps(op *v1alpha1.Operation) (lines []string) {
	command := func(verb string) string { return a.commandFor("operation "+verb, op) }
	switch op.Status.Phase {
	case v1alpha1.OperationPaused:
		return []string{"To go on: " + command("resume")}
	case v1alpha1.OperationAwaitingApproval:
		if turn, ok := operations.Awaited(op); ok {
			lines = append(lines, describeTurn(turn))
		}
		return append(lines, "To let it begin: "+command("approve"), "To go on without it: "+command("skip"))
	case v1alpha1.OperationFailed:
		var hosts []string
		for _, turn := range operations.Turns(op, v1alpha1.StepFailed) {
			if hosts = append(hosts, turn.Host); turn.Pipeline != "" && turn.Step == v1alpha1.TurnWork {
				run := &metav1.ObjectMeta{Namespace: op.Namespace, Name: turn.Pipeline}
				lines = append(lines, fmt.Sprintf("The whole log of %s: %s", turn.Host, a.commandFor("logs", run)))
			}
		}
		if lines = append(lines, "Once that is put right: "+command("retry")); len(hosts) > 0 {
			lines = append(lines, fmt.Sprintf("To go on without %s: %s", strings.Join(hosts, " and "), command("skip")))
		}
		return append(lines, "To give up: "+command("cancel"))
	}
	return nil
}

func concludeDryRun(op *v1alpha1.Operation, format string) error {
	var err error
	if format == ui.JSON {
		screen := ui.New(os.Stdout, os.Stderr, ui.Options{Format: format})
		for _, e := range operations.Findings(op) {
			screen.Show(e)
		}
		err = screen.Close()
	} else {
		err = operations.Print(os.Stdout, op)
	}
	if op.Status.Phase != v1alpha1.OperationSucceeded {
		return fmt.Errorf("the dry run did not succeed: %s", strings.ReplaceAll(cmp.Or(op.Status.Message, string(op.Status.Phase)), "\n", "\n  "))
	}
	say("This was a dry run: nothing was changed.")
	return err
}
