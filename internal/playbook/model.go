// Package playbook reads playbooks, roles and task files, and finds their mistakes.
//
// Values are kept raw. Whatever a task inherits from its play, roles, blocks
// and imports is worked out here, once, into its Scope.
package playbook

import (
	"path/filepath"
	"strings"

	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/value"
)

// Playbook is the plays of one or more files, with their imports in place.
type Playbook struct {
	Plays []*Play
	// Warnings are mistakes in parts that may never run, or whose failure is ignored.
	Warnings []string

	needs []string
}

// Play is a list of tasks for a set of hosts.
type Play struct {
	Pos value.Pos
	// File is the playbook that was asked for, and Dir the folder of the one that holds the play.
	File, Dir   string
	Name, Hosts value.Value
	Vars        *value.Map
	// VarsFiles holds names, or lists of names of which the first found is read.
	VarsFiles value.List
	Prompts   []Prompt
	Tags      []string

	GatherFacts, Serial, Order, Strategy, MaxFailPercentage, ForceHandlers value.Value

	// Gather is the task that gathers facts.
	Gather *Task
	// Sections are pre_tasks, roles with tasks, and post_tasks. Handlers run after each.
	Sections [3][]*Task
	Additions

	scope *Scope
}

// Additions are what roles bring to the play that uses them.
type Additions struct {
	Roles []*Role
	// Handlers has one list for each role or play that defines some, in running order.
	Handlers [][]*Task
}

// Prompt is an entry of vars_prompt.
type Prompt struct {
	Name             string
	Text, Default    value.Value
	Private, Confirm bool
}

// Task is a call of a module or, if Call is nil, a block.
type Task struct {
	Pos   value.Pos
	Name  value.Value
	Scope *Scope
	Call  *Call

	Block, Rescue, Always []*Task
	// Body is set on the block that holds a role's own tasks.
	Body *Role

	Loop                           *Loop
	Register                       string
	ChangedWhen, FailedWhen, Until []Condition
	Retries, Delay, Async, Poll    value.Value
	Listen                         []string
	// Handler is true for a handler, and for the tasks that one includes.
	Handler bool

	// outer is the scope without the task's own keywords, which an include does not pass on.
	outer *Scope
	// apply and params are the keywords and variables that an include does pass on.
	apply, params *value.Map
}

// Call is a module with its raw arguments.
type Call struct {
	// Action is the module's name as written. If it is a template, Module is nil until it is rendered.
	Action value.Value
	Module *module.Module
	Args   *value.Map
	// Spread holds templates that give further arguments, which Args outranks.
	Spread []value.Value
}

// Loop repeats a task.
type Loop struct {
	Pos   value.Pos
	Items value.Value
	// Lookup is the x of with_x, or "" for loop.
	Lookup                           string
	Var, IndexVar                    value.Value
	Label, Pause, Extended, AllItems value.Value
	BreakWhen                        []Condition
}

// Condition is one item of when, until or their like.
type Condition struct {
	Value value.Value
	Pos   value.Pos
}

// AsWritten is the condition as a plain value, which is never rendered.
func (c Condition) AsWritten() value.Value {
	if template, ok := c.Value.(value.Template); ok {
		return template.Text
	}
	return c.Value
}

// Role is one use of a role.
type Role struct {
	Name, Path string
	// Parent is the role that depends on this one or includes it.
	Parent       *Role
	Dependencies []*Role
	// Defaults and Vars hold the role's own files above those of its dependencies.
	Defaults, Vars *value.Map
	// Identity is the same for uses that count as duplicates of each other.
	Identity        string
	AllowDuplicates bool
	// Included is true for include_role and import_role.
	Included bool
	// Public roles show their defaults and variables to the whole play.
	Public bool
}

// ShortName is the role's name without its collection's.
func (r *Role) ShortName() string {
	if base := filepath.Base(r.Path); strings.Count(r.Name, ".") == 2 && strings.HasSuffix(r.Name, "."+base) {
		return base
	}
	return r.Name
}

// Title is the task's name before rendering, as --list-tasks and --start-at-task see it.
func (t *Task) Title() string { return t.Titled(t.Name) }

// Titled is Title with the given name in place of the task's own.
func (t *Task) Titled(name value.Value) string {
	if name == nil || name == "" {
		name = t.Call.Action
	}
	title := strings.TrimSpace(value.String(name))
	if role := t.Scope.Role; role != nil {
		return role.Name + " : " + title
	}
	return title
}

// Is reports whether the task calls one of these modules.
func (t *Task) Is(names ...string) bool {
	for _, name := range names {
		if t.Call != nil && t.Call.Module != nil && t.Call.Module.Name == name {
			return true
		}
	}
	return false
}

// Leaves returns the calls in tasks, with blocks opened.
func Leaves(tasks []*Task) []*Task {
	var leaves []*Task
	for _, task := range tasks {
		if task.Call != nil {
			leaves = append(leaves, task)
			continue
		}
		for _, section := range [][]*Task{task.Block, task.Rescue, task.Always} {
			leaves = append(leaves, Leaves(section)...)
		}
	}
	return leaves
}
