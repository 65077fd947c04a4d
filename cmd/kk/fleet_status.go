package main

import (
	"os"
	"time"

	"github.com/spf13/cobra"

	"kk.dev/kk/internal/fleet/overview"
)

func newFleetStatus(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "status",
		Short:   "Show the set's members, its Placements, and what is the matter with any of them",
		Example: "  kk fleet status\n  kk fleet status --kubeconfig hub.conf --namespace shops",
		Args:    usage(cobra.NoArgs),
		RunE: func(cmd *cobra.Command, _ []string) error {
			set, err := a.fleetSet(cmd.Context())
			if err != nil {
				return err
			}
			seen, err := overview.Read(cmd.Context(), set.API, set.name)
			if err != nil {
				return err
			}
			return seen.Print(os.Stdout, time.Now(), set.commandFor)
		},
	}
}
