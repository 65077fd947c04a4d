package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"kk.dev/kk/internal/clusters"
	"kk.dev/kk/internal/engine"
	"kk.dev/kk/internal/kube"
	"kk.dev/kk/internal/manifest"
	"kk.dev/kk/internal/ui"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

// clustersAmong checks the KKClusters among documents, and returns them apart from the others.
func clustersAmong(documents []*manifest.Document) (files []*clusterFile, others []*manifest.Document, err error) {
	isCluster := func(d *manifest.Document) bool { return d.Kind.Kind == kube.Clusters.Kind }
	others = slices.DeleteFunc(slices.Clone(documents), isCluster)
	for _, d := range documents {
		if !isCluster(d) {
			continue
		}
		file, checkErr := checkCluster(d)
		if err = errors.Join(err, checkErr); checkErr == nil {
			file.Others = others
			files = append(files, file)
		}
	}
	return files, others, err
}

var errInterrupted = exitError{engine.ExitStopped, errors.New("stopped; the same command goes on from here")}

// untilInterrupted ends ctx at the first signal. A second ends kk at once, which a cluster survives.
func untilInterrupted(ctx context.Context) (context.Context, func()) {
	ctx, stop := context.WithCancelCause(ctx)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	// A reader that goes away must not end the work.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	go func() {
		select {
		case <-signals:
			stop(errInterrupted)
		case <-ctx.Done():
		}
		signal.Stop(signals)
	}()
	return ctx, func() { stop(nil) }
}

func (a *app) applyCluster(ctx context.Context, flags *applyFlags, file *clusterFile, storeOthers func() error) error {
	ctx, release := untilInterrupted(ctx)
	defer release()
	began := time.Now()
	c, err := a.prepare(ctx, &flags.clusterFlags, file, true)
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	defer c.close(ctx)
	if err := c.plan(ctx, flags.output); err != nil {
		return err
	}
	work := len(c.Plan.Status.Steps) > 0
	if work {
		if err := c.artifacts.load(ctx); err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
	}
	if work && !flags.yes {
		if err := confirm(ctx, fmt.Sprintf("Make these changes to %s? [y/N] ", c.Cluster.Name), "y", "yes"); err != nil {
			return err
		}
		began = time.Now()
	}
	if err := storeOthers(); err != nil {
		return err
	}
	last, err := a.carryOut(ctx, c, flags.output)
	if err != nil {
		return err
	}
	say("Cluster %s is %s: %s (%s).", last.Name, last.Status.Phase, last.Status.Message, time.Since(began).Round(100*time.Millisecond))
	if slices.ContainsFunc(last.Status.Steps, func(s v1alpha1.Step) bool { return s.Action == v1alpha1.ActionInitialize }) {
		say("To use it: %s >%s.kubeconfig", a.commandFor("kubeconfig", last), last.Name)
	}
	return nil
}

func (a *app) deleteStoredCluster(ctx context.Context, flags *deleteFlags, key client.ObjectKey) error {
	client, err := a.clusters(ctx)
	if err != nil {
		return err
	}
	cluster, err := client.Find(ctx, key)
	if err != nil {
		return err
	}
	return a.deleteCluster(ctx, flags, &clusterFile{Cluster: cluster})
}

func (a *app) deleteCluster(ctx context.Context, flags *deleteFlags, file *clusterFile) error {
	ctx, release := untilInterrupted(ctx)
	defer release()
	proposal, login, err := flags.proposal(ctx, file)
	if err != nil {
		return err
	}
	client, err := a.clusters(ctx)
	if err != nil {
		return err
	}
	proposal.Delete, proposal.SkipUnreachable = true, flags.skipUnreachable
	c, name := &change{Session: client.Begin(proposal), artifacts: &artifacts{}, login: login}, proposal.Cluster.Name
	defer c.close(ctx)
	if err := c.plan(ctx, ""); err != nil {
		return err
	}
	if !flags.yes && len(c.Plan.Status.Steps) > 0 {
		if err := confirm(ctx, fmt.Sprintf("This erases the cluster and all its data. To go on, type its name (%s): ", name), name); err != nil {
			return err
		}
	}
	if err := applyAll(ctx, client.API, file.Others, os.Stdout); err != nil {
		return err
	}
	if _, err := a.carryOut(ctx, c, ""); err != nil {
		return err
	}
	fmt.Printf("kkcluster/%s deleted\n", name)
	return nil
}

// plan makes the plan and shows it, and fails if it is refused.
func (c *change) plan(ctx context.Context, format string) error {
	if err := c.Propose(ctx, sayWhy); err != nil {
		return err
	}
	w := os.Stdout
	if format == ui.JSON {
		w = os.Stderr
	}
	if err := c.show(w); err != nil || !c.Refused() {
		return err
	}
	return exitError{code: engine.ExitError}
}

func confirm(ctx context.Context, question string, answers ...string) error {
	answer, asked, err := ui.Ask(ctx, question, true)
	switch {
	case err != nil:
		return err
	case !asked:
		return errors.New("there is no terminal to ask on, so nothing was changed; give --yes to go on without asking")
	case !slices.Contains(answers, strings.ToLower(strings.TrimSpace(answer))):
		return errors.New("that was not agreed to, so nothing was changed")
	}
	return nil
}

// carryOut commits the plan and shows its steps. It returns the cluster as it ends, if that is well.
func (a *app) carryOut(ctx context.Context, c *change, format string) (*v1alpha1.KKCluster, error) {
	if err := c.Commit(ctx, c.login); err != nil {
		return nil, err
	}
	screen := ui.New(os.Stdout, os.Stderr, ui.Options{Format: format, Steps: true})
	last, err := c.Execute(ctx, clusters.Audience{Show: screen.Show, Tasks: screen.Live()})
	if err := screen.Close(); err != nil && !errors.Is(err, syscall.EPIPE) {
		warn("not all could be shown: " + err.Error())
	}
	if err != nil || last == nil {
		return nil, err
	}
	clusters.PrintProblems(os.Stderr, slices.DeleteFunc(last.Status.Problems, func(p v1alpha1.Problem) bool {
		return slices.Contains(c.Plan.Status.Problems, p)
	}))
	if phase := last.Status.Phase; phase != v1alpha1.ClusterFailed && phase != v1alpha1.ClusterRefused {
		return last, nil
	}
	text := fmt.Sprintf("cluster %s: %s", last.Name, strings.ReplaceAll(last.Status.Message, "\n", "\n  "))
	for _, run := range c.FailedRuns(ctx) {
		text += "\n  The whole log: " + a.commandFor("logs", run)
	}
	return nil, errors.New(text + "\n  Once that is put right, run the same command again.")
}
