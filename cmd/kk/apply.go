package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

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
	files   []string
	request capture.Request
	output  string
}

func newApply(a *app) *cobra.Command {
	var flags applyFlags
	cmd := &cobra.Command{
		Use:   "apply -f FILE",
		Short: "Create or update objects, and run the Pipelines among them",
		Long: "Create or update the objects in files. Nothing is stored unless all are sound.\n" +
			"Each Pipeline is then run, in order. One that exists goes on from where it was, and is never run a second time.",
		Example: "  kk apply -f inventory.yaml -f pipeline.yaml\n  kk apply -f - <secret.yaml",
		Args: usage(func(_ *cobra.Command, args []string) error {
			if len(args) > 0 || len(flags.files) == 0 {
				return errors.New("name each file with -f")
			}
			return nil
		}),
		RunE: func(cmd *cobra.Command, _ []string) error { return a.apply(cmd.Context(), &flags) },
	}
	cmd.Flags().StringArrayVarP(&flags.files, "filename", "f", nil, "a `FILE`, a folder of them, or - for standard input; may be repeated")
	cmd.Flags().StringVar(&flags.request.Flags.PrivateKeyFile, "private-key", "", "log in with the key in this `FILE`")
	addPasswordFlags(cmd.Flags(), &flags.request.Passwords)
	addVaultFlags(cmd.Flags(), &flags.request.Vault)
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
	namespace, err := a.currentNamespace(ctx)
	if err == nil {
		err = manifest.Place(documents, namespace, a.namespace != "")
	}
	if err != nil {
		return err
	}
	warnOfExposed(documents)
	pipelines, others := manifest.Split(documents)
	sealed, errs := make([]sealedRun, len(pipelines)), make([]error, len(pipelines))
	for i, document := range pipelines {
		request, run := flags.request, &sealed[i]
		request.Document, request.Pipeline = document, document.Pipeline()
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
	if err := applyAll(ctx, c.API, others, results); err != nil {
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

// applyAll stores nothing unless every object is sound.
func applyAll(ctx context.Context, c client.Client, documents []*manifest.Document, results io.Writer) error {
	errs := []error{manifest.Validate(ctx, c, documents)}
	for _, d := range documents {
		if d.Kind.Kind == kube.Inventories.Kind {
			errs = append(errs, capture.CheckInventory(d))
		}
	}
	if err := errors.Join(errs...); err != nil {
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
