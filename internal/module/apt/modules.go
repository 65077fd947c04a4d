// Package apt manages the packages and package sources of Debian and its relatives.
package apt

import (
	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/remote"
)

// Modules returns this package's modules.
func Modules() []*module.Module {
	return []*module.Module{
		Module(),
		module.Define(repositorySpec, remote.KeepChanged(runRepository)),
		module.Define(deb822Spec, remote.KeepChanged(runDeb822)),
		module.Define(keySpec, remote.KeepChanged(runKey)),
		module.Define(debconfSpec, remote.KeepChanged(runDebconf)),
		module.Define(selectionsSpec, remote.KeepChanged(runSelections)),
	}
}

// Module returns the apt module.
func Module() *module.Module { return module.Define(aptSpec, remote.KeepChanged(runApt)) }
