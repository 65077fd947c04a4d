package playbook

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"kk.dev/kk/internal/module/catalog"
	"kk.dev/kk/internal/module/control"
	"kk.dev/kk/internal/value"
)

// RoleUse says which role to use, and how.
type RoleUse = control.RoleUse

func roleName(m *value.Map) value.Value {
	if name := m.At("role"); name != nil {
		return name
	}
	return m.At("name")
}

// roleUse reads the arguments of an import_role, or the literal ones of an include_role.
func (p *parser) roleUse(args *value.Map, scope *Scope) RoleUse {
	text := func(name string) (s string) {
		if args.At(name) != nil {
			s, _ = p.static(scope, args.At(name), args.KeyPos(name))
		}
		return s
	}
	return RoleUse{
		Name: cmp.Or(text("name"), text("role")), Included: true,
		TasksFrom: text("tasks_from"), VarsFrom: text("vars_from"), DefaultsFrom: text("defaults_from"), HandlersFrom: text("handlers_from"),
		AllowDuplicates: p.flag(args, "allow_duplicates", true), SkipValidation: !p.flag(args, "rolespec_validate", true),
	}
}

// roleEntry reads an item of a play's roles or a role's dependencies.
func (p *parser) roleEntry(entry value.Value, pos value.Pos, scope *Scope) (*Task, *Role) {
	keywords, ok := entry.(*value.Map)
	if ok {
		entry, pos = roleName(keywords), keywords.Pos
	}
	name, ok := p.static(scope, entry, pos)
	if !ok {
		return nil, nil
	}
	return p.role(RoleUse{Name: name}, keywords, pos, scope)
}

// role returns a block of the role's dependencies and then its own tasks, and adds their handlers to the play.
func (p *parser) role(use RoleUse, keywords *value.Map, pos value.Pos, outer *Scope) (*Task, *Role) {
	if use.Name == "" {
		return nil, nil
	}
	data, err := p.roleData(use, outer)
	if err != nil {
		p.report(pos, err)
		return nil, nil
	}
	role := &Role{
		Name: use.Name, Path: data.path, Parent: outer.Role, Included: use.Included, Public: use.Public,
		Defaults: data.defaults, Vars: data.vars,
		AllowDuplicates: use.AllowDuplicates || !use.Included && p.flag(data.meta, "allow_duplicates", false),
	}
	if filepath.IsAbs(use.Name) {
		role.Name = filepath.Base(use.Name)
	}
	depth := 0
	for parent := role.Parent; parent != nil; parent = parent.Parent {
		if depth++; parent.Path == role.Path && !use.Included || depth > maxDepth {
			p.report(pos, unresolved{fmt.Errorf("the role %s depends on itself", role.Name)})
			return nil, nil
		}
	}

	params, useVars := p.roleParams(keywords), p.vars(keywords)
	keywords = keywords.Clone()
	keywords.Delete("vars")
	identityVars := useVars
	if use.Included {
		identityVars = outer.includeVars
	}
	role.Identity = fmt.Sprint(data.roleFiles, use.Included, value.Repr(value.List{
		sorted(params), sorted(identityVars), value.AsList(keywords.At("when")), value.AsList(keywords.At("tags")),
	}))
	p.checkRoleVars(data)

	// Dependencies see this role's variables, and it then sees theirs, beneath its own.
	scope := p.enter(outer, keywords)
	scope.Role, scope.Params, scope.handlers = role, over(scope.Params, params), false
	scope.RoleDefaults, scope.RoleVars = over(outer.RoleDefaults, data.defaults), over(over(outer.RoleVars, useVars), data.vars)
	block := &Task{Pos: pos, Scope: scope}
	var defaults, vars *value.Map
	for _, entry := range p.list(data.meta, "dependencies") {
		if task, dependency := p.roleEntry(entry, data.meta.KeyPos("dependencies"), scope); dependency != nil {
			block.Block, role.Dependencies = append(block.Block, task), append(role.Dependencies, dependency)
			defaults, vars = over(defaults, dependency.Defaults), over(vars, dependency.Vars)
		}
	}
	role.Defaults, role.Vars = over(defaults, data.defaults), over(vars, data.vars)
	own := *scope
	own.RoleDefaults, own.RoleVars = over(defaults, scope.RoleDefaults), over(over(outer.RoleVars, role.Vars), useVars)

	body := &Task{Pos: pos, Scope: &own, Body: role}
	if spec := data.argumentSpec(use); spec != nil {
		body.Block = append(body.Block, validationTask(spec, cmp.Or(use.TasksFrom, "main"), &own))
	}
	if data.tasks != "" {
		body.Block = append(body.Block, p.taskFile(data.tasks, pos, &own)...)
	}
	if data.handlers != "" {
		inFile := own
		inFile.files = slices.Concat(own.files, []string{data.handlers})
		p.handlers(p.read(data.handlers, pos, "handlers"), value.Pos{File: data.handlers}, &inFile)
	}
	block.Block = append(block.Block, body)
	return block, role
}

// roleParams returns the keys of a role's entry that are not keywords.
func (p *parser) roleParams(entry *value.Map) *value.Map {
	params := value.NewMap()
	for key, v := range entry.All() {
		name := value.String(key)
		if name == "role" || slices.Contains(scopeKeywords, name) {
			continue
		}
		// Any name is a valid parameter, so only the slips that would drop a guard are refused.
		for _, keyword := range []string{"when", "tags", "become"} {
			if name != keyword && sortedLetters(name) == sortedLetters(keyword) {
				p.errorf(entry.KeyPos(key), "%q is not a keyword of a role; did you mean %q? If it is a variable, put it under `vars`", name, keyword)
			}
		}
		p.checkTemplates(v)
		params.Set(key, v)
	}
	return params
}

func sortedLetters(s string) string { return string(slices.Sorted(slices.Values([]byte(s)))) }

func sorted(m *value.Map) value.List {
	var pairs value.List
	for _, name := range slices.Sorted(slices.Values(m.Names())) {
		pairs = append(pairs, name, m.At(name))
	}
	return pairs
}

func validationTask(spec *value.Map, entryPoint string, role *Scope) *Task {
	scope := *role
	scope.Tags = slices.Concat(scope.Tags, []string{"always"})
	name := fmt.Sprintf("Validating arguments against arg spec '%s'", entryPoint)
	if about, ok := spec.At("short_description").(string); ok {
		name += " - " + strings.TrimSpace(about)
	}
	options, _ := spec.At("options").(*value.Map)
	const action = "validate_argument_spec"
	call := &Call{Action: action, Module: catalog.Find(action), Args: value.NewMap("argument_spec", options.Clone())}
	return &Task{Pos: spec.Pos, Name: name, Scope: &scope, Call: call}
}
