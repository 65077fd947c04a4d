package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"kk.dev/kk/internal/bundle"
	"kk.dev/kk/internal/ui"
)

func newBundleVerify() *cobra.Command {
	var trust trustFlags
	cmd := &cobra.Command{
		Use:   "verify BUNDLE...",
		Short: "Check every digest of a bundle, and its signature",
		Long: "Check every digest of a bundle and, with --trusted-key, its signature.\n" +
			"What a delta leaves out must be in kk's blob store, or in another bundle that is given.",
		Example: "  kk bundle verify site.tar --trusted-key release.pub\n  kk bundle verify site.tar update.tar",
		Args:    usage(cobra.MinimumNArgs(1)),
		RunE: func(cmd *cobra.Command, paths []string) error {
			store, err := blobStore()
			if err != nil {
				return err
			}
			bundles, err := trust.open(paths)
			if err != nil {
				return err
			}
			defer bundle.CloseAll(bundles)
			var problems []error
			for _, b := range bundles {
				err := withProgress("checking "+b.Path, func(progress func(done, total int64)) error {
					return b.Verify(cmd.Context(), store, progress)
				})
				if problems = append(problems, err); err == nil {
					fmt.Printf("%s: every digest is right (%s)\n%[1]s: %[3]s\n", ui.SafeLine(b.Path), b.Digest, trust.verdict(b))
				}
			}
			return errors.Join(problems...)
		},
	}
	trust.add(cmd.Flags())
	return cmd
}
