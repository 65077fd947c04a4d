package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"

	"kk.dev/kk/internal/cluster/planner"
	"kk.dev/kk/internal/clusters"
	"kk.dev/kk/internal/engine"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

// clusterFlags are those of the commands that plan from a cluster's file.
type clusterFlags struct {
	files            []string
	takeOver, detach bool
	loginFlags
	artifactFlags
}

func (f *clusterFlags) add(flags *pflag.FlagSet) {
	flags.StringArrayVarP(&f.files, "filename", "f", nil, "a `FILE`, a folder of them, or - for standard input; may be repeated")
	flags.BoolVar(&f.takeOver, "take-over", false, "shut out the manager in a cluster that the hosts now obey")
	f.loginFlags.add(flags)
	f.artifactFlags.add(flags)
}

func (f *clusterFlags) check(cmd *cobra.Command, args []string) error {
	if len(args) == 1 && isManifest(args[0]) {
		return needsFileFlag(cmd, args[0])
	}
	if len(f.files) == 0 {
		return errors.New("name the cluster's file with -f")
	}
	if len(args) > 0 {
		return fmt.Errorf("%q stands alone; name each file with -f", args[0])
	}
	if f.takeOver && f.detach {
		return errors.New("--take-over leaves a cluster to commands, so it cannot go with --detach")
	}
	return f.artifactFlags.check()
}

// needCluster refuses the flags that would have no effect.
func (f *clusterFlags) needCluster(wanted []*clusterFile) error {
	if len(wanted) == 0 && (len(f.bundles) > 0 || f.mirrored() || f.takeOver) {
		return errors.New("bundles, mirrors, image archives and --take-over are for a KKCluster, and the files hold none")
	}
	return nil
}

// survey makes a plan and reports it. It fails if the plan has a problem that is no warning.
func (a *app) survey(ctx context.Context, flags *clusterFlags, file *clusterFile, withArtifacts bool, report func(*change) error) error {
	ctx, release := untilInterrupted(ctx)
	defer release()
	c, err := a.prepare(ctx, flags, file, withArtifacts)
	if err != nil {
		return err
	}
	defer c.close(ctx)
	if err := c.propose(ctx); err != nil {
		return err
	}
	if err := report(c); err != nil || !c.Refused() {
		return err
	}
	return exitError{code: engine.ExitError}
}

// change is a proposal, with what the command holds open for it.
type change struct {
	*clusters.Session
	artifacts artifacts
	// login holds the passwords that flags gave.
	login *corev1.Secret
}

func (a *app) prepare(ctx context.Context, flags *clusterFlags, file *clusterFile, withArtifacts bool) (*change, error) {
	proposal, login, err := flags.proposal(ctx, file)
	if err != nil {
		return nil, err
	}
	client, err := a.clusters(ctx)
	if err != nil {
		return nil, err
	}
	c, spec := &change{login: login}, &proposal.Cluster.Spec
	proposal.TakeOver, proposal.Detach = flags.takeOver, flags.detach
	if c.Session = client.Begin(proposal); file.Document == nil {
		return c, nil
	}
	if err := captureHooks(ctx, file.Dir, &spec.Hooks, client.Blobs); err != nil {
		return nil, err
	}
	if withArtifacts {
		opened, err := flags.open(ctx, file, client.Blobs)
		if err != nil {
			return nil, err
		}
		c.artifacts = *opened
	}
	spec.Artifacts = string(c.artifacts.digest)
	for i := range spec.Upgrade.Through {
		spec.Upgrade.Through[i].Artifacts = ""
	}
	return c, nil
}

func (c *change) close(ctx context.Context) {
	c.Close(ctx)
	c.artifacts.close()
}

// show prints the plan's steps, and its problems on standard error.
func (c *change) show(w io.Writer) (err error) {
	status := &c.Plan.Status
	switch {
	case c.Refused():
	case len(status.Steps) == 0 && slices.ContainsFunc(status.Problems, func(p v1alpha1.Problem) bool { return p.Reason == planner.APIUnreachable }):
		_, err = fmt.Fprintf(w, "Nothing can be planned for %s while its API does not answer.\n", c.Cluster.Name)
	case len(status.Steps) == 0 && c.Delete:
		_, err = fmt.Fprintf(w, "Cluster %s has no host to reset.\n", c.Cluster.Name)
	case len(status.Steps) == 0:
		_, err = fmt.Fprintf(w, "Cluster %s needs no change.\n", c.Cluster.Name)
	default:
		err = clusters.PrintSteps(w, status.Steps)
	}
	clusters.PrintProblems(os.Stderr, status.Problems)
	if c.Refused() {
		say("Nothing was changed.")
	}
	return err
}
