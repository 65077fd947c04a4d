// Package control holds the modules that steer a run and touch no host.
package control

import (
	"context"
	"slices"
	"sync"

	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/value"
	"kk.dev/kk/internal/yamlfile"
)

// Modules returns this package's modules.
var Modules = sync.OnceValue(func() []*module.Module {
	return slices.Concat(reportModules(), variableModules(), inventoryModules(), flowModules(), specModules())
})

// Run is what these modules need of the engine, whose module.Controller has these methods too.
type Run interface {
	module.Controller
	// Resolve renders a raw value, Eval evaluates an expression, and Condition one that must be a boolean.
	Resolve(raw value.Value) (value.Value, error)
	Eval(expression string) (value.Value, error)
	Condition(raw value.Value) (bool, error)
	Verbosity() int
	Reader() yamlfile.Reader
	// HostVar returns a variable that the inventory gives a host.
	HostVar(host, name string) (value.Value, bool)
	// Groups returns the groups that a host is in, and whether there is such a host.
	Groups(host string) ([]string, bool)
	// FindTasks resolves a task file's name. CheckRole reports a role that is not there.
	FindTasks(name string) (string, error)
	CheckRole(use RoleUse) error
	// JobStatus returns the state of a task that was started with `poll: 0`.
	JobStatus(ctx context.Context, id string, forget bool) (module.Result, error)
	// Affect asks for a change to the run, which is made if the task succeeds.
	Affect(kind EffectKind, data *value.Map)
}

// EffectKind names a change to the run. The names are stored in journals.
type EffectKind string

// The kinds of effect, with their data.
const (
	// SetFacts, SetVars and SetGathered have variables, for three different layers.
	SetFacts    EffectKind = "facts"
	SetVars     EffectKind = "vars"
	SetGathered EffectKind = "gathered"
	// SetStats has what set_stats reports for a host.
	SetStats EffectKind = "stats"
	// AddHost has name, groups and vars.
	AddHost EffectKind = "host"
	// AddToGroup has group and parents.
	AddToGroup EffectKind = "group"
	// Meta has action.
	Meta EffectKind = "meta"
	// IncludeTasks has file. IncludeRole has what RoleUseOf reads.
	IncludeTasks EffectKind = "tasks"
	IncludeRole  EffectKind = "role"
)

func define[A any](spec module.Spec, run func(context.Context, Run, *module.Task, *A) (module.Result, error)) *module.Module {
	spec.Check = true
	return module.Define(spec, func(ctx context.Context, task *module.Task, args *A) (module.Result, error) {
		return run(ctx, task.Controller.(Run), task, args)
	})
}
