package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"kk.dev/kk/internal/fleet/push"
)

func newFleetSync(a *app) *cobra.Command {
	var (
		kubeconfigs []string
		patience    time.Duration
	)
	cmd := &cobra.Command{
		Use:   "sync --member-kubeconfig FILE...",
		Short: "Push to members what they are to have, and bring their reports back",
		Long: "Each member is known by its cluster id. One that cannot be reached does not hold up the others.\n" +
			"Without --wait, kk stops once no further member can be given anything. It fails if an object could not be applied.",
		Example: "  kk fleet sync --member-kubeconfig edge-1.conf --member-kubeconfig edge-2.conf --wait 10m",
		Args: usage(func(cmd *cobra.Command, args []string) error {
			if len(kubeconfigs) == 0 {
				return errors.New("name each member's kubeconfig with --member-kubeconfig")
			}
			return cobra.NoArgs(cmd, args)
		}),
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := untilInterrupted(cmd.Context())
			defer stop()
			set, err := a.fleetSet(ctx)
			if err != nil {
				return err
			}
			err = set.syncAll(ctx, kubeconfigs, patience)
			return cmp.Or(context.Cause(ctx), err)
		},
	}
	cmd.Flags().StringArrayVar(&kubeconfigs, "member-kubeconfig", nil, "reach a member by the current context of this `FILE`; may be repeated")
	cmd.Flags().DurationVar(&patience, "wait", 0, "go on for up to this `DURATION`, while a Placement is rolling or soaking on these members")
	return cmd
}

func (s fleetSet) syncAll(ctx context.Context, kubeconfigs []string, patience time.Duration) (failures error) {
	members, err := s.members(ctx)
	if err != nil {
		return err
	}
	targets := map[string]push.Target{}
	for _, kubeconfig := range kubeconfigs {
		var target push.Target
		at, err := openSite(ctx, kubeconfig)
		if err == nil {
			target, err = push.Find(members, s.name, at)
		}
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", kubeconfig, err))
		} else {
			targets[target.Member.Name] = target
		}
	}
	if len(targets) == 0 {
		return failures
	}
	seen, err := push.All(ctx, s.Hub, s.name, targets, patience, sayText)
	if seen != nil {
		err = errors.Join(err, seen.Print(os.Stdout, time.Now(), s.commandFor))
	}
	return errors.Join(failures, err)
}
