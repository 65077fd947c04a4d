// Package module defines what a module is. The modules themselves are in the packages below it.
package module

import (
	"context"
	"reflect"

	"kk.dev/kk/internal/value"
)

// Spec describes a module, for validation and for the manual.
type Spec struct {
	Name string
	// Aliases are other names, with any collection prefix but ansible.builtin spelled out.
	Aliases []string
	Summary string
	// Notes says how it differs from Ansible's module, and what it needs on a host.
	Notes string
	// Example is a list of tasks, in YAML.
	Example string
	// FreeForm names the argument that takes text which is not key=value.
	FreeForm string
	// Check is true if the module honours Task.Check. Others are skipped in check mode.
	Check bool
}

// Module is a Spec with its arguments and its code.
type Module struct {
	Spec
	Args []Arg
	// Rest describes the names that a module takes beyond Args, if it takes any.
	Rest *Arg

	argsType reflect.Type
	run      func(context.Context, *Task, reflect.Value) (Result, error)
}

// Define makes a module whose arguments are the fields of the struct A; see Arg for their tags.
func Define[A any](spec Spec, run func(context.Context, *Task, *A) (Result, error)) *Module {
	m := &Module{Spec: spec, argsType: reflect.TypeFor[A]()}
	m.declare(m.argsType, nil)
	m.run = func(ctx context.Context, task *Task, args reflect.Value) (Result, error) {
		return run(ctx, task, args.Interface().(*A))
	}
	return m
}

// Run checks and converts plain arguments, and invokes the module.
func (m *Module) Run(ctx context.Context, task *Task, args *value.Map) (Result, error) {
	decoded, err := m.decode(args)
	if err != nil {
		return Result{}, err
	}
	if task.Check && !m.Check {
		return Result{Skipped: true, Msg: m.Name + " does not run in check mode"}, nil
	}
	task.Given = args
	return m.run(ctx, task, decoded)
}
