package main

import (
	"os"

	"github.com/spf13/cobra"

	"kk.dev/kk/internal/bundle"
)

func newBundleInspect() *cobra.Command {
	var format string
	cmd := &cobra.Command{
		Use:     "inspect BUNDLE",
		Short:   "List what a bundle holds",
		Long:    "List what a bundle holds. This reads only its headers and manifests; `kk bundle verify` checks the rest.",
		Example: "  kk bundle inspect site.tar\n  kk bundle inspect site.tar -o json",
		Args:    usage(cobra.ExactArgs(1)),
		RunE: func(_ *cobra.Command, args []string) error {
			b, err := bundle.Open(args[0])
			if err != nil {
				return err
			}
			defer b.Close()
			return b.Print(os.Stdout, format)
		},
	}
	addOutputFlag(cmd, &format, "print as `FORMAT`: wide, json or yaml", "wide", "json", "yaml")
	return cmd
}
