// Package system manages a host's kernel settings, modules, mounts, name and time zone.
package system

import (
	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/remote"
)

// Modules returns this package's modules.
func Modules() []*module.Module {
	return []*module.Module{
		module.Define(sysctlSpec, remote.KeepChanged(runSysctl)),
		module.Define(modprobeSpec, remote.KeepChanged(runModprobe)),
		module.Define(mountSpec, remote.KeepChanged(runMount)),
		module.Define(hostnameSpec, remote.KeepChanged(runHostname)),
		module.Define(timezoneSpec, remote.KeepChanged(runTimezone)),
	}
}
