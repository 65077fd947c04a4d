// Package security manages what guards a host: PAM, packet filters, SSH key pairs and file capabilities.
package security

import (
	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/remote"
)

// Modules returns this package's modules.
func Modules() []*module.Module {
	return []*module.Module{
		module.Define(capabilitiesSpec, remote.KeepChanged(runCapabilities)),
		module.Define(iptablesSpec, remote.KeepChanged(runIptables)),
		module.Define(keypairSpec, remote.KeepChanged(runKeypair)),
		module.Define(limitsSpec, remote.KeepChanged(runLimits)),
		module.Define(pamSpec, remote.KeepChanged(runPAM)),
		module.Define(ufwSpec, remote.KeepChanged(runUFW)),
	}
}
