package main

import (
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"kk.dev/kk/internal/objects"
)

func init() { commands = append(commands, newGet) }

func newGet(a *app) *cobra.Command {
	var (
		flags  selectionFlags
		watch  bool
		output string
	)
	cmd := &cobra.Command{
		Use:               "get [KIND] [NAME...]",
		Short:             "List objects",
		Long:              "List objects. The kinds are " + strings.Join(objects.KindNames(), ", ") + "; the default is pipelines, also called runs.",
		Example:           "  kk get pipelines\n  kk get pipelines -w\n  kk get inventory lab -o yaml",
		ValidArgsFunction: a.completeObject,
		RunE: func(cmd *cobra.Command, args []string) error {
			lister, err := a.lister(cmd.Context(), args, flags, objects.NeedsRows(output))
			if err != nil {
				return err
			}
			items, missing := lister.List(cmd.Context())
			if missing != nil && len(items) == 0 {
				return missing
			}
			// A watch may be holding the store for other processes, and hands it over as it ends.
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			if len(items) == 0 && objects.NeedsRows(output) {
				say("%s", lister.None())
			}
			printer := objects.Printer{Out: os.Stdout, Format: output, Lister: lister, Stream: watch}
			if err := printer.Print(items...); err != nil {
				return err
			}
			if missing != nil || !watch {
				return missing
			}
			return lister.Watch(ctx, func(item objects.Item) error { return printer.Print(item) })
		},
	}
	flags.add(cmd)
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "go on to print each change")
	addOutputFlag(cmd, &output, "wide, name, json or yaml, in place of a table", objects.Formats...)
	return cmd
}
