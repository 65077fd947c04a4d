package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"kk.dev/kk/internal/manual"
	"kk.dev/kk/internal/module/catalog"
	"kk.dev/kk/internal/playbook"
)

func init() { commands = append(commands, newDoc) }

func newDoc(*app) *cobra.Command {
	return &cobra.Command{
		Use:     "doc [MODULE]",
		Short:   "List the modules, or describe one",
		Example: "  kk doc\n  kk doc copy",
		Args:    usage(cobra.MaximumNArgs(1)),
		ValidArgsFunction: func(_ *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
			for _, m := range catalog.All() {
				if len(args) == 0 {
					names = append(names, cobra.CompletionWithDesc(m.Name, m.Summary))
				}
			}
			return names, cobra.ShellCompDirectiveNoFileComp
		},
		RunE: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				fmt.Print(manual.Index(catalog.All()))
				return nil
			}
			m, err := playbook.FindModule(args[0])
			if err == nil {
				fmt.Print(manual.Module(m))
			}
			return err
		},
	}
}
