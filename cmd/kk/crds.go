package main

import (
	"fmt"
	"io/fs"

	"github.com/spf13/cobra"

	"kk.dev/kk/builtin"
)

func init() { commands = append(commands, newCRDs) }

func newCRDs(*app) *cobra.Command {
	return &cobra.Command{
		Use:     "crds",
		Short:   "Print the CRDs that a cluster needs to keep kk's objects",
		Example: "  kk crds | kubectl apply -f -",
		Args:    usage(cobra.NoArgs),
		RunE: func(*cobra.Command, []string) error {
			return fs.WalkDir(builtin.CRDs, ".", func(path string, entry fs.DirEntry, err error) error {
				if err != nil || entry.IsDir() {
					return err
				}
				text, err := builtin.CRDs.ReadFile(path)
				fmt.Printf("%s", text)
				return err
			})
		},
	}
}
