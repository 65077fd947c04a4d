package main

import (
	"cmp"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"kk.dev/kk/internal/clusters"
)

func init() { commands = append(commands, newPreflight) }

func newPreflight(a *app) *cobra.Command {
	var (
		flags  clusterFlags
		output string
	)
	cmd := &cobra.Command{
		Use:   "preflight -f FILE",
		Short: "Check a cluster's hosts",
		Long: "Check each host, and the hosts against one another, and report every problem with its remedy. No host is changed.\n" +
			"Nothing is fetched unless a mirror is given. With --bundle, that is checked too.",
		Example: "  kk preflight -f cluster.yaml\n  kk preflight -f cluster.yaml --bundle site.tar",
		Args:    usage(flags.check),
		RunE: func(cmd *cobra.Command, _ []string) error {
			file, err := a.readPlaced(cmd.Context(), flags.files)
			if err != nil {
				return err
			}
			return a.survey(cmd.Context(), &flags, file, len(flags.bundles) > 0 || flags.mirrored(), func(c *change) error {
				loadErr, status := c.artifacts.load(cmd.Context()), &c.Plan.Status
				if output != "" {
					return cmp.Or(planReport{Problems: status.Problems}.print(output), loadErr)
				}
				if clusters.PrintProblems(os.Stdout, status.Problems); !c.Refused() && loadErr == nil {
					fmt.Printf("The hosts of %s pass every check.\n", c.Cluster.Name)
				}
				return loadErr
			})
		},
	}
	flags.add(cmd.Flags())
	addOutputFlag(cmd, &output, "json or yaml, in place of text", "json", "yaml")
	return cmd
}
