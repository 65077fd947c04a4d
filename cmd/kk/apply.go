package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kk.dev/kk/internal/capture"
	"kk.dev/kk/internal/kube"
	"kk.dev/kk/internal/manifest"
	"kk.dev/kk/internal/ui"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

func init() { commands = append(commands, newApply) }

type applyFlags struct {
	clusterFlags
	vault  capture.Vault
	yes    bool
	output string
}

func newApply(a *app) *cobra.Command {
	var flags applyFlags
	cmd := &cobra.Command{
		Use:   "apply -f FILE",
		Short: "Make clusters match their files, and create or update other objects",
		Long: "Create or update the objects in files. Nothing is stored unless all are sound.\n" +
			"For a KKCluster, kk shows the plan, asks, makes the changes, and returns when the nodes are Ready and DNS answers.\n" +
			"If it is cut off, the same command finishes the job.\n" +
			"Each Pipeline is then run, in order. One that exists goes on from where it was, and is never run a second time.",
		Example: "  kk apply -f cluster.yaml\n  kk apply -f cluster.yaml --bundle site.tar --yes\n  kk apply -f inventory.yaml -f pipeline.yaml",
		Args:    usage(flags.check),
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.apply(cmd.Context(), &flags) },
	}
	flags.add(cmd.Flags())
	cmd.Flags().BoolVarP(&flags.yes, "yes", "y", false, "make a cluster's changes without asking")
	addVaultFlags(cmd.Flags(), &flags.vault)
	addOutputFlag(cmd, &flags.output, eventFormatHelp, eventFormats...)
	return cmd
}

// sealedRun is a Pipeline that is ready to be stored.
type sealedRun struct {
	*capture.Project
	input []byte
	hosts *v1alpha1.InventorySpec
}

func (a *app) apply(ctx context.Context, flags *applyFlags) error {
	documents, err := manifest.Read(flags.files)
	if err != nil {
		return err
	}
	if err := a.place(ctx, documents); err != nil {
		return err
	}
	warnOfExposed(documents)
	pipelines, others := manifest.Split(documents)
	wanted, others, err := clustersAmong(others)
	if err == nil {
		err = flags.needCluster(wanted)
	}
	sealed, errs := make([]sealedRun, len(pipelines)), append(make([]error, len(pipelines)), err)
	for i, document := range pipelines {
		run := &sealed[i]
		request := capture.Request{
			Document: document, Pipeline: document.Pipeline(), Passwords: flags.passwords, Vault: flags.vault,
			Flags: v1alpha1.Options{PrivateKeyFile: flags.privateKey, AcceptHostKeys: flags.acceptHostKeys},
		}
		if run.Project, errs[i] = a.load(ctx, request, others); errs[i] == nil {
			run.input, run.hosts, errs[i] = run.Seal(ctx)
		}
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	c, err := a.connect(ctx)
	if err != nil {
		return err
	}
	results := os.Stdout
	if flags.output == ui.JSON {
		results = os.Stderr
	}
	if len(wanted) > 0 {
		if err := validateAll(ctx, c.API, others); err != nil {
			return err
		}
	}
	// What goes with a cluster is stored once its plan is agreed to.
	storeOthers := sync.OnceValue(func() error { return applyAll(ctx, c.API, others, results) })
	for _, file := range wanted {
		if err := a.applyCluster(ctx, flags, file, storeOthers); err != nil {
			return err
		}
	}
	if err := storeOthers(); err != nil {
		return err
	}
	for _, run := range sealed {
		if err := a.applyRun(ctx, run, flags.output, results); err != nil {
			return err
		}
	}
	return nil
}

func (a *app) applyRun(ctx context.Context, run sealedRun, format string, results io.Writer) error {
	p := run.Pipeline
	result, err := a.client.Apply(ctx, p, run.hosts, run.input)
	if err != nil {
		return run.Document.Explain(err)
	}
	fmt.Fprintf(results, "pipeline/%s %s\n", p.Name, result)
	if result != manifest.Created {
		say("Run %s keeps the sources that it began with; `kk run %s` starts a new run.", p.Name, run.Document.Pos.File)
	}
	switch {
	case p.Spec.Paused || p.Spec.Cancelled:
		_, err := a.client.Halt(ctx, p)
		return err
	case p.Finished():
		return a.conclude(p)
	}
	return a.attend(ctx, p, displayFor(run.Project, format))
}

func validateAll(ctx context.Context, c client.Client, documents []*manifest.Document) error {
	errs := []error{manifest.Validate(ctx, c, documents)}
	for _, d := range documents {
		if d.Kind.Kind == kube.Inventories.Kind {
			errs = append(errs, capture.CheckInventory(d))
		}
	}
	return errors.Join(errs...)
}

// applyAll stores nothing unless every object is sound.
func applyAll(ctx context.Context, c client.Client, documents []*manifest.Document, results io.Writer) error {
	if err := validateAll(ctx, c, documents); err != nil {
		return err
	}
	for _, d := range documents {
		result, err := d.Apply(ctx, c)
		if err != nil {
			return err
		}
		fmt.Fprintln(results, d, result)
	}
	return nil
}

func warnOfExposed(documents []*manifest.Document) {
	for _, d := range documents {
		for _, text := range d.Exposed() {
			warn(text)
		}
	}
}
