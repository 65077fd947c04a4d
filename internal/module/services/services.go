// Package services manages what a host runs by itself: services and cron jobs.
package services

import (
	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/remote"
)

// Modules returns this package's modules.
func Modules() []*module.Module {
	return []*module.Module{
		module.Define(serviceSpec, remote.KeepChanged(runService)),
		module.Define(systemdSpec, remote.KeepChanged(runSystemd)),
		module.Define(factsSpec, runFacts),
		module.Define(cronSpec, remote.KeepChanged(runCron)),
	}
}
