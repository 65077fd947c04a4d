package playbook

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"

	"kk.dev/kk/internal/module/catalog"
	"kk.dev/kk/internal/value"
)

var playKeywords = slices.Concat(
	slices.DeleteFunc(slices.Clone(scopeKeywords), func(keyword string) bool {
		return slices.Contains([]string{"when", "notify", "delegate_to", "delegate_facts"}, keyword)
	}),
	gatherKeywords,
	[]string{
		"hosts", "user", "gather_facts", "vars_files", "vars_prompt", "roles", "handlers", "pre_tasks", "tasks",
		"post_tasks", "force_handlers", "max_fail_percentage", "serial", "strategy", "order",
	},
)

var gatherKeywords = []string{"gather_subset", "gather_timeout", "fact_path"}

// The values that a play's order and strategy may have.
var (
	IsOrder    = oneOf("inventory", "reverse_inventory", "sorted", "reverse_sorted", "shuffle")
	IsStrategy = oneOf("linear", "free", "host_pinned")
)

func (p *parser) play(m *value.Map, imported *Scope) *Play {
	play := &Play{Pos: m.Pos, Dir: filepath.Dir(m.Pos.File)}
	if !m.Has("hosts") && slices.ContainsFunc(m.Names(), func(name string) bool { return catalog.Find(name) != nil }) {
		p.errorf(m.Pos, "this is a task, but a playbook is a list of plays; put it under `- hosts: ...` and `tasks:`")
		return play
	}
	before := len(p.mistakes)
	p.allow(m, "a play", playKeywords)
	play.Name = p.keyword(m, "name", isScalar)
	play.Hosts = p.keyword(m, "hosts", isNames)
	if (len(value.AsList(play.Hosts)) == 0 || play.Hosts == "") && len(p.mistakes) == before {
		p.errorf(m.KeyPos("hosts"), "a play needs `hosts`")
	}
	play.GatherFacts = p.keyword(m, "gather_facts", isBool)
	play.ForceHandlers = p.keyword(m, "force_handlers", isBool)
	play.MaxFailPercentage = p.keyword(m, "max_fail_percentage", isScalar)
	play.Serial = p.keyword(m, "serial", isNames)
	play.Order = p.keyword(m, "order", IsOrder)
	play.Strategy = p.keyword(m, "strategy", IsStrategy)
	play.Prompts = p.prompts(m)
	play.VarsFiles = value.AsList(p.keyword(m, "vars_files", anything))
	play.Vars = over(p.vars(m), imported.Vars)
	p.checkVarsFiles(play, m.KeyPos("vars_files"))

	keywords := m.Clone()
	keywords.Delete("vars")
	if user, ok := m.Get("user"); ok && !m.Has("remote_user") {
		keywords.Set("remote_user", user)
	}
	outer := *imported
	outer.Play, outer.Vars = play, nil
	scope := p.enter(&outer, keywords)
	play.scope, play.Tags = scope, scope.Tags
	play.Gather = p.gatherTask(m, scope)

	p.additions = &play.Additions
	var roles []*Task
	for _, entry := range p.list(m, "roles") {
		if task, role := p.roleEntry(entry, m.KeyPos("roles"), scope); role != nil {
			roles, role.Public = append(roles, task), true
			play.Roles = append(play.Roles, role)
		}
	}
	p.handlers(p.list(m, "handlers"), m.KeyPos("handlers"), scope)
	play.Sections[0] = p.section(m, "pre_tasks", scope)
	play.Sections[1] = append(roles, p.section(m, "tasks", scope)...)
	play.Sections[2] = p.section(m, "post_tasks", scope)
	p.checkNotifications(play)
	return play
}

func (p *parser) gatherTask(m *value.Map, play *Scope) *Task {
	scope := *play
	scope.Settings[RunOnce] = nil
	if len(scope.Tags) == 0 {
		scope.Tags = []string{"always"}
	}
	call := &Call{Action: "gather_facts", Module: catalog.Find("setup"), Args: &value.Map{Pos: m.Pos}}
	for _, keyword := range gatherKeywords {
		if v := p.keyword(m, keyword, anything); v != nil {
			call.Args.SetAt(keyword, v, m.KeyPos(keyword).Line)
		}
	}
	return &Task{Pos: m.Pos, Name: "Gathering Facts", Scope: &scope, Call: call}
}

func (p *parser) handlers(entries value.List, pos value.Pos, outer *Scope) {
	scope := *outer
	scope.handlers = true
	var handlers []*Task
	var add func([]*Task)
	add = func(tasks []*Task) {
		for _, task := range tasks {
			if task.Call != nil {
				handlers = append(handlers, task)
			} else if add(task.Block); len(task.Rescue)+len(task.Always) > 0 {
				p.errorf(task.Pos, "among handlers a block cannot have rescue or always; put it in a file, and make the handler include_tasks")
			}
		}
	}
	if add(p.tasks(entries, pos, &scope)); len(handlers) > 0 {
		p.additions.Handlers = append(p.additions.Handlers, handlers)
	}
}

var promptKeywords = []string{"name", "prompt", "default", "private", "confirm", "unsafe"}

func (p *parser) prompts(m *value.Map) []Prompt {
	var prompts []Prompt
	for _, entry := range value.AsList(m.At("vars_prompt")) {
		keywords, _ := entry.(*value.Map)
		name, ok := keywords.At("name").(string)
		if !ok {
			p.errorf(m.KeyPos("vars_prompt"), "each entry of `vars_prompt` needs a `name`")
			continue
		}
		if keywords.Has("encrypt") {
			p.errorf(keywords.KeyPos("encrypt"), "`encrypt` is not supported; use {{ %s | password_hash }} where the hash is needed", name)
			continue
		}
		p.allow(keywords, "vars_prompt", promptKeywords)
		prompt := Prompt{
			Name: name, Text: p.keyword(keywords, "prompt", isScalar), Default: p.keyword(keywords, "default", anything),
			Private: p.flag(keywords, "private", true), Confirm: p.flag(keywords, "confirm", false),
		}
		if prompt.Text == nil {
			prompt.Text = name
		}
		prompts = append(prompts, prompt)
	}
	return prompts
}

// flag reads a boolean that must be known before the run.
func (p *parser) flag(m *value.Map, name string, fallback bool) bool {
	if m.At(name) == nil {
		return fallback
	}
	truth, err := value.ToBool(m.At(name))
	if err != nil {
		p.errorf(m.KeyPos(name), "`%s`: %w", name, err)
	}
	return truth
}

func (p *parser) checkVarsFiles(play *Play, pos value.Pos) {
	for _, entry := range play.VarsFiles {
		for _, raw := range value.AsList(entry) {
			p.needNamed(raw, []string{play.Dir}, "vars")
			name, literal := raw.(string)
			if !literal {
				p.report(pos, isScalar(raw))
				continue
			}
			vars, err := p.ReadVarsFile(play, name)
			if _, alternatives := entry.(value.List); !alternatives || !errors.Is(err, fs.ErrNotExist) {
				p.report(pos, err)
			}
			p.checkTemplates(vars)
		}
	}
}
