package playbook

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"kk.dev/kk/internal/value"
)

// includeKeywords are the ones that mean something on an include itself.
var includeKeywords = []string{
	"name", "when", "tags", "vars", "args", "action", "loop", "loop_control", "register", "run_once", "no_log",
	"ignore_errors", "timeout", "listen", "collections", "debugger",
}

// Include is what an include_tasks or include_role turned out to name.
type Include struct {
	// File is a path from FindTasks. If it is empty, Role is set.
	File string
	Role RoleUse
	// Vars are the loop's variables.
	Vars *value.Map
}

// Included is what an Include brings.
type Included struct {
	Tasks []*Task
	Additions
}

// Include reads what a task includes.
func (l *Loader) Include(ctx context.Context, task *Task, include Include) (*Included, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	included := &Included{}
	p := &parser{Loader: l, ctx: ctx, additions: &included.Additions}
	included.Tasks = p.included(task, include)
	return included, errors.Join(p.mistakes...)
}

func (p *parser) included(task *Task, include Include) []*Task {
	scope := *task.outer
	scope.Vars, scope.conditional = task.Scope.Vars, task.Scope.conditional
	scope.Params = over(over(scope.Params, task.params), include.Vars)
	scope.includeVars = over(task.params, include.Vars)
	scope.Settings[NoLog] = task.Scope.Settings[NoLog]
	inside := p.enter(&scope, task.apply)
	if include.File != "" {
		return p.taskFile(include.File, task.Pos, inside)
	}
	if block, role := p.role(include.Role, nil, task.Pos, inside); role != nil {
		p.additions.Roles = append(p.additions.Roles, role)
		return []*Task{block}
	}
	return nil
}

func (p *parser) taskFile(path string, from value.Pos, outer *Scope) []*Task {
	if len(outer.files) > maxDepth {
		p.errorf(from, "files include one another more than %d deep; does %s include itself without end?", maxDepth, path)
		return nil
	}
	scope := *outer
	scope.files = slices.Concat(outer.files, []string{path})
	return p.tasks(p.read(path, from, "tasks"), value.Pos{File: path}, &scope)
}

// FindTasks resolves the name of a task file that task includes or imports.
func (l *Loader) FindTasks(task *Task, name string) (string, error) {
	var tried []string
	for _, dir := range task.includeDirs() {
		path := absolute(dir, name)
		if info, err := l.Reader.Files.Stat(path); err == nil && !info.IsDir() {
			return path, nil
		}
		if !slices.Contains(tried, path) {
			tried = append(tried, path)
		}
	}
	return "", notFound{fmt.Errorf("there is no task file %q; tried %s%s", name, strings.Join(tried, ", "), l.siblingHint(tried...))}
}

// CheckTasks reports a file that holds something other than a list. Other mistakes are Include's to find.
func (l *Loader) CheckTasks(path string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if content, err := l.content(path); err == nil {
		return checkList(content, path, "tasks")
	}
	return nil
}

func (t *Task) includeDirs() []string {
	var dirs []string
	for _, file := range slices.Backward(t.Scope.files) {
		dirs = append(dirs, filepath.Dir(file))
	}
	if role := t.Scope.Role; role != nil {
		own := []string{filepath.Join(role.Path, "tasks")}
		if t.Handler {
			own = slices.Insert(own, 0, filepath.Join(role.Path, "handlers"))
		}
		if t.Is("import_tasks") {
			own = slices.Insert(own, 0, dirs[0])
		}
		dirs = slices.Concat(own, dirs[:1], []string{role.Path}, dirs[1:])
	}
	return append(dirs, filepath.Join(t.Scope.Play.Dir, "tasks"))
}

// include finishes reading an include, and looks for mistakes in what it names, if that is known.
func (p *parser) include(m *value.Map, task *Task) {
	for _, name := range m.Names() {
		if slices.Contains(taskKeywords, name) && !slices.Contains(includeKeywords, name) {
			p.errorf(m.KeyPos(name), "`%s` has no meaning on %s; put it under `apply`, or use an import", name, task.Call.Module.Name)
		}
	}
	args := task.Call.Args
	task.params, _ = m.At("vars").(*value.Map)
	if apply, ok := args.Get("apply"); ok {
		if task.apply, ok = apply.(*value.Map); !ok {
			p.errorf(args.KeyPos("apply"), "`apply` must be a mapping of keywords")
		}
		p.allow(task.apply, "apply", scopeKeywords)
		args.Delete("apply")
	}
	if p.previewed != nil {
		p.preview(task)
	}
}

func (p *parser) preview(task *Task) {
	defer func(doubtful bool, additions *Additions) { p.doubtful, p.additions = doubtful, additions }(p.doubtful, p.additions)
	p.doubtful, p.additions = p.doubtful || task.Scope.conditional, &Additions{}

	args := task.Call.Args
	var include Include
	if task.Is("include_tasks") {
		p.needNamed(args.At("file"), task.includeDirs(), "")
		name, literal := args.At("file").(string)
		if !literal {
			return
		}
		var err error
		if include.File, err = p.FindTasks(task, name); err != nil {
			p.warn(task.Pos, fmt.Errorf("%w; the task fails unless the run makes it first", err))
			return
		}
	} else {
		if !value.IsPlain(args) {
			p.needRoles(roleName(args), task.Scope)
			return
		}
		include.Role = p.roleUse(args, task.Scope)
		if err := p.CheckRole(task, include.Role); err != nil && (p.ignored || task.Scope.rescued) {
			p.warn(task.Pos, err)
			return
		}
	}
	if key := fmt.Sprint(include.File, include.Role, p.doubtful); !p.previewed[key] {
		p.previewed[key] = true
		p.included(task, include)
	}
}

// importBlock replaces import_tasks or import_role with a block of what it names.
func (p *parser) importBlock(m *value.Map, task *Task) *Task {
	name, args := task.Call.Module.Name, task.Call.Args
	if task.Loop != nil {
		p.errorf(task.Loop.Pos, "%s cannot loop; use %s", name, strings.Replace(name, "import", "include", 1))
	}
	for _, keyword := range []string{"register", "until", "retries", "changed_when", "failed_when", "async"} {
		if m.Has(keyword) {
			p.warn(m.KeyPos(keyword), fmt.Errorf("`%s` has no effect on %s", keyword, name))
		}
	}
	if errs := task.Call.Module.Validate(args, true); len(errs) > 0 {
		p.mistakes = append(p.mistakes, errs...)
		return nil
	}
	if name == "import_role" {
		task.Scope.includeVars = p.vars(m)
		block, role := p.role(p.roleUse(args, task.Scope), nil, task.Pos, task.Scope)
		if role != nil {
			role.Public = p.flag(args, "public", true)
			p.additions.Roles = append(p.additions.Roles, role)
		}
		return block
	}
	file, ok := p.static(task.Scope, args.At("file"), args.KeyPos("file"))
	if !ok {
		return nil
	}
	path, err := p.FindTasks(task, file)
	if err == nil && slices.Contains(task.Scope.files, path) && p.previewed != nil {
		err = fmt.Errorf("%s imports itself; use include_tasks with a condition", path)
	}
	if err != nil {
		p.report(args.KeyPos("file"), err)
		return nil
	}
	block := &Task{Pos: task.Pos, Name: task.Name, Scope: task.Scope, Block: p.taskFile(path, task.Pos, task.Scope)}
	for _, handler := range Leaves(block.Block) {
		handler.Listen = append(handler.Listen, task.Listen...)
	}
	return block
}
