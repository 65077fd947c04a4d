package playbook

import (
	"fmt"
	"slices"
	"strings"

	"kk.dev/kk/internal/jinja/syntax"
	"kk.dev/kk/internal/lookup"
	"kk.dev/kk/internal/suggest"
	"kk.dev/kk/internal/value"
)

var (
	blockKeywords = slices.Concat(scopeKeywords, []string{"block", "rescue", "always"})
	taskKeywords  = slices.Concat(scopeKeywords, []string{
		"action", "local_action", "args", "async", "poll", "changed_when", "failed_when", "until", "retries", "delay",
		"register", "loop", "loop_control", "listen",
	})
	loopKeywords = []string{"loop_var", "index_var", "label", "pause", "extended", "extended_allitems", "break_when"}
)

func (p *parser) list(m *value.Map, name string) value.List {
	list, ok := m.At(name).(value.List)
	if !ok && m.At(name) != nil {
		p.errorf(m.KeyPos(name), "`%s` must be a list, each item starting with `- `", name)
	}
	return list
}

func (p *parser) section(m *value.Map, name string, scope *Scope) []*Task {
	return p.tasks(p.list(m, name), m.KeyPos(name), scope)
}

func (p *parser) tasks(entries value.List, pos value.Pos, scope *Scope) []*Task {
	var tasks []*Task
	for _, entry := range entries {
		var task *Task
		if m, ok := entry.(*value.Map); !ok {
			p.errorf(pos, "a task must be a mapping, not %s", value.Repr(entry))
		} else if m.Has("block") || m.Has("rescue") || m.Has("always") {
			task = p.block(m, scope)
		} else {
			task = p.task(m, scope)
		}
		if task != nil {
			tasks = append(tasks, task)
		}
	}
	return tasks
}

func (p *parser) block(m *value.Map, outer *Scope) *Task {
	p.allow(m, "a block", blockKeywords)
	if !m.Has("block") {
		p.errorf(m.Pos, "`rescue` and `always` need a `block` beside them")
	}
	scope := p.enter(outer, m)
	body := *scope
	body.rescued = body.rescued || m.At("rescue") != nil
	return &Task{
		Pos: m.Pos, Name: m.At("name"), Scope: scope,
		Block: p.section(m, "block", &body), Rescue: p.section(m, "rescue", scope), Always: p.section(m, "always", scope),
	}
}

func (p *parser) task(m *value.Map, outer *Scope) *Task {
	// Playbooks test for errors on purpose, so what ignore_errors would swallow does not stop the run.
	ignoreErrors, ok := m.Get("ignore_errors")
	if !ok {
		ignoreErrors = outer.Settings[IgnoreErrors]
	}
	defer func(ignored, conditional bool) { p.ignored, p.conditional = ignored, conditional }(p.ignored, p.conditional)
	p.ignored, _ = value.ToBool(ignoreErrors)
	p.conditional = outer.conditional || m.Has("when")

	task := &Task{
		Pos: m.Pos, Name: p.keyword(m, "name", isScalar), Scope: p.enter(outer, m), Handler: outer.handlers, outer: outer,
		ChangedWhen: p.conditions(m, "changed_when"), FailedWhen: p.conditions(m, "failed_when"), Until: p.conditions(m, "until"),
		Retries: p.keyword(m, "retries", isInt), Delay: p.keyword(m, "delay", isNumber),
		Async: p.keyword(m, "async", isInt), Poll: p.keyword(m, "poll", isInt), Loop: p.loop(m),
	}
	if m.Has("local_action") {
		task.Scope.Settings[DelegateTo] = "localhost"
	}
	if name := m.At("register"); name != nil {
		p.report(m.KeyPos("register"), value.CheckName(name))
		task.Register = value.String(name)
	}
	for _, topic := range value.AsList(p.keyword(m, "listen", isNames)) {
		task.Listen = append(task.Listen, value.String(topic))
	}
	if m.Has("listen") && !task.Handler {
		p.errorf(m.KeyPos("listen"), "only a handler can `listen`")
	}
	if task.Call = p.call(m, task.Scope); task.Call == nil {
		return nil
	}
	switch {
	case task.Is("import_tasks", "import_role"):
		return p.importBlock(m, task)
	case task.Is("include_tasks", "include_role"):
		p.include(m, task)
	case task.Is("meta") && task.Handler && task.Call.Args.At("action") == "flush_handlers":
		p.errorf(task.Pos, "a handler cannot be flush_handlers")
	}
	p.checkCall(task)
	return task
}

func isLoopKeyword(name string) bool { return strings.HasPrefix(name, "with_") }

func (p *parser) loop(m *value.Map) *Loop {
	var loop *Loop
	for _, name := range m.Names() {
		if name != "loop" && !isLoopKeyword(name) {
			continue
		}
		if loop != nil {
			p.errorf(m.KeyPos(name), "a task can have only one loop")
		}
		loop = &Loop{Pos: m.KeyPos(name), Items: p.keyword(m, name, anything)}
		if loop.Items == nil {
			p.errorf(loop.Pos, "`%s` needs a value", name)
		}
		if name != "loop" {
			loop.Lookup = syntax.ShortName(strings.TrimPrefix(name, "with_"))
			switch {
			case slices.Contains(lookupNames(), loop.Lookup):
			case p.conditional && strings.Contains(loop.Lookup, "."):
				p.warn(loop.Pos, fmt.Errorf("kk has no lookup %q; the task fails if its condition holds", loop.Lookup))
			default:
				p.errorf(loop.Pos, "`%s`: there is no lookup %q%s", name, loop.Lookup, suggest.Hint(loop.Lookup, lookup.Names()))
			}
		}
	}
	control, ok := m.At("loop_control").(*value.Map)
	if !ok && m.At("loop_control") != nil {
		p.errorf(m.KeyPos("loop_control"), "`loop_control` must be a mapping")
	}
	p.allow(control, "loop_control", loopKeywords)
	if loop != nil {
		loop.Var, loop.IndexVar = p.keyword(control, "loop_var", value.CheckName), p.keyword(control, "index_var", value.CheckName)
		loop.Label, loop.Pause = p.keyword(control, "label", anything), p.keyword(control, "pause", isNumber)
		loop.Extended, loop.AllItems = p.keyword(control, "extended", isBool), p.keyword(control, "extended_allitems", isBool)
		loop.BreakWhen = p.conditions(control, "break_when")
	}
	return loop
}
