package main

import (
	"os"

	"github.com/spf13/cobra"
)

func init() { commands = append(commands, newCompletion) }

func newCompletion(*app) *cobra.Command {
	return &cobra.Command{
		Use:       "completion bash|zsh|fish",
		Short:     "Print a script that completes commands, flags, runs and modules",
		Example:   "  source <(kk completion bash)\n  kk completion fish >~/.config/fish/completions/kk.fish",
		ValidArgs: []string{"bash", "zsh", "fish"},
		Args:      usage(cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs)),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch args[0] {
			case "bash":
				return cmd.Root().GenBashCompletionV2(os.Stdout, true)
			case "zsh":
				return cmd.Root().GenZshCompletion(os.Stdout)
			}
			return cmd.Root().GenFishCompletion(os.Stdout, true)
		},
	}
}
