package manual

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// Commands is the page docs/cli.md.
func Commands(root *cobra.Command) string {
	var out strings.Builder
	commands := below(root)
	fmt.Fprintf(&out, "%s# Commands\n\n%s\n\n| Command | Does |\n|---|---|\n", generated, root.Long)
	for _, c := range commands {
		fmt.Fprintf(&out, "| [`%s`](#%s) | %s |\n", c.CommandPath(), strings.ReplaceAll(c.CommandPath(), " ", "-"), cell(c.Short))
	}
	out.WriteString("\nEvery command takes these flags.\n" + flagTable(root.PersistentFlags()))
	for _, c := range commands {
		fmt.Fprintf(&out, "\n## %s\n\n`%s %s`\n\n", c.CommandPath(), c.Parent().CommandPath(), c.Use)
		if c.Long != "" {
			out.WriteString(c.Long + "\n")
		} else {
			out.WriteString(c.Short + ".\n")
		}
		fmt.Fprintf(&out, "\n```sh%s\n```\n%s", strings.ReplaceAll("\n"+c.Example, "\n  ", "\n"), flagTable(c.LocalNonPersistentFlags()))
	}
	return out.String()
}

func below(parent *cobra.Command) (all []*cobra.Command) {
	for _, c := range parent.Commands() {
		if c.IsAvailableCommand() {
			all = append(append(all, c), below(c)...)
		}
	}
	return all
}

func flagTable(flags *pflag.FlagSet) string {
	var rows strings.Builder
	flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Hidden || flag.Name == "help" {
			return
		}
		argument, usage := pflag.UnquoteUsage(flag)
		name := "--" + flag.Name
		if flag.Shorthand != "" {
			name = "-" + flag.Shorthand + ", " + name
		}
		if flag.NoOptDefVal == "" {
			name += " " + argument
		}
		if !slices.Contains([]string{"", "0", "false", "[]"}, flag.DefValue) {
			usage += " (default " + flag.DefValue + ")"
		}
		fmt.Fprintf(&rows, "| `%s` | %s |\n", cell(name), cell(usage))
	})
	if rows.Len() == 0 {
		return ""
	}
	return "\n| Flag | Meaning |\n|---|---|\n" + rows.String()
}
