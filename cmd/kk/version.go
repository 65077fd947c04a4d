package main

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

func init() { commands = append(commands, newVersion) }

// version is set with -ldflags "-X main.version=...". Otherwise it is the one that Go records.
var version string

func currentVersion() string {
	if info, ok := debug.ReadBuildInfo(); version == "" && ok {
		return info.Main.Version
	}
	return version
}

func newVersion(*app) *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print kk's version",
		Example: "  kk version",
		Args:    usage(cobra.NoArgs),
		Run: func(*cobra.Command, []string) {
			fmt.Printf("kk %s (%s, %s/%s)\n", currentVersion(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
		},
	}
}
