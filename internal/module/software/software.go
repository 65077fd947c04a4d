// Package software manages what a host's package manager leaves open: Python
// packages, locales, default programs and Apache's modules.
package software

import (
	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/remote"
)

// Modules returns this package's modules.
func Modules() []*module.Module {
	return []*module.Module{
		module.Define(alternativesSpec, remote.KeepChanged(runAlternatives)),
		module.Define(apacheSpec, remote.KeepChanged(runApache)),
		module.Define(localeSpec, remote.KeepChanged(runLocale)),
		module.Define(pipSpec, remote.KeepChanged(runPip)),
	}
}
