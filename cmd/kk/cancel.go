package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"kk.dev/kk/internal/runs"
	"kk.dev/kk/internal/ui"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

func init() { commands = append(commands, newCancel) }

func newCancel(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "cancel [NAME]",
		Short: "Stop a run and its commands",
		Long: "Stop a run and the commands that it has running on hosts, from any terminal, and whether or not its executor lives.\n" +
			"The default is the run that is in progress. `kk resume` can go on with a cancelled run.",
		Example:           "  kk cancel\n  kk cancel site-x7k2p",
		Args:              usage(cobra.MaximumNArgs(1)),
		ValidArgsFunction: a.completeRun,
		RunE:              func(cmd *cobra.Command, args []string) error { return a.cancel(cmd.Context(), args) },
	}
}

func (a *app) cancel(ctx context.Context, args []string) error {
	c, key, err := a.connectTo(ctx, args)
	if err != nil {
		return err
	}
	var p *v1alpha1.Pipeline
	if key.Name == "" {
		p, err = c.OnlyOngoing(ctx, key.Namespace)
	} else {
		p, err = c.Find(ctx, key)
	}
	if err != nil {
		return err
	}
	if runs.Over(p) {
		say("Run %s is not running; its phase is %s.", p.Name, p.Status.Phase)
		return nil
	}
	last, err := c.Cancel(ctx, p)
	if err != nil {
		return fmt.Errorf("run %s: %w", p.Name, err)
	}
	if last.Status.Phase != v1alpha1.PhaseCancelled {
		say("Run %s was not cancelled; its phase is %s.", p.Name, last.Status.Phase)
		return nil
	}
	fmt.Printf("pipeline/%s cancelled: %s\n", p.Name, ui.Safe(last.Status.Message))
	return nil
}
