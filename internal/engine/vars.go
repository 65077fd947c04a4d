package engine

import (
	"slices"

	"kk.dev/kk/internal/jinja"
	"kk.dev/kk/internal/playbook"
	"kk.dev/kk/internal/value"
)

// view is the variables of a task on a host. Without a play it is what hostvars shows.
type view struct {
	*batch
	owner *evaluator
	play  *playVars
	host  *hostState
	task  *playbook.Task
	// locals are the loop's variables, and what the task has itself set so far.
	locals value.Map
	// delegate is the host that the task runs on, once that is known, if it is another.
	delegate string
	// fromFiles stands in for vars_files while they are being read.
	fromFiles     *value.Map
	sawOtherHosts bool
}

var noScope playbook.Scope

func (v *view) scope() *playbook.Scope {
	if v.task == nil {
		return &noScope
	}
	return v.task.Scope
}

// Lookup returns a variable's raw value.
func (v *view) Lookup(name string) (value.Value, bool, error) {
	found, ok, err := v.findSet(name)
	if !ok && err == nil {
		found, ok = v.connectionDefault(name)
	}
	if playbook.IsPasswordVar(name) {
		found = playbook.Password(found)
		if text, isText := found.(string); isText {
			v.reporter.secrets.add(text)
		}
	}
	return found, ok, err
}

// findSet goes down Ansible's order of precedence.
func (v *view) findSet(name string) (value.Value, bool, error) {
	if found, ok := v.locals.Get(name); ok {
		return found, true, nil
	}
	if found, ok := v.magic(name); ok {
		return found, true, nil
	}
	scope, h := v.scope(), v.host
	if found, ok := first(name, v.ExtraVars, scope.Params); ok {
		return found, true, nil
	}
	for _, l := range [...]layer{setLayer, includedLayer} {
		if found, ok := v.own(l, name); ok {
			return found, true, nil
		}
	}
	if v.play != nil {
		fromFiles, err := v.varsFiles()
		if found, ok := first(name, scope.Vars, scope.RoleVars, v.play.roleVars, fromFiles, v.vars); ok || err != nil {
			return found, ok, err
		}
	}
	if found, ok := v.own(gatheredLayer, name); ok {
		return found, true, nil
	}
	if h != nil {
		fromInventory, err := v.inventoryVars(h.name)
		if found, ok := fromInventory.Get(name); ok || err != nil {
			return found, ok, err
		}
	}
	if v.play != nil {
		if found, ok := first(name, scope.RoleDefaults, v.play.roleDefaults); ok {
			return found, true, nil
		}
	}
	return nil, false, nil
}

func first(name string, layers ...*value.Map) (value.Value, bool) {
	for _, layer := range layers {
		if found, ok := layer.Get(name); ok {
			return found, true
		}
	}
	return nil, false
}

func (v *view) own(l layer, name string) (value.Value, bool) {
	if v.host == nil {
		return nil, false
	}
	return v.host.get(l, name)
}

func (p *playRun) inventoryVars(name string) (*value.Map, error) {
	return p.Inventory.Vars(name, []string{p.spec.Dir}, p.reader)
}

// Keys returns each variable's name once, those of the weakest layer first.
func (v *view) Keys() []string {
	var keys []string
	add := func(layers ...*value.Map) {
		for _, layer := range layers {
			keys = append(keys, layer.Names()...)
		}
	}
	// A file that cannot be read is reported when a variable is looked up.
	scope := v.scope()
	if v.play != nil {
		add(v.play.roleDefaults, scope.RoleDefaults)
	}
	if v.host != nil {
		fromInventory, _ := v.inventoryVars(v.host.name)
		add(fromInventory)
	}
	if v.play != nil {
		fromFiles, _ := v.varsFiles()
		add(v.vars, fromFiles, v.play.roleVars, scope.RoleVars, scope.Vars)
	}
	if v.host != nil {
		keys = append(keys, v.host.keys()...)
	}
	add(scope.Params, v.ExtraVars, v.settings)
	keys = append(keys, "playbook_dir", "groups")
	if v.play != nil {
		add(v.play.magic)
		keys = append(keys, "hostvars")
	}
	if scope.Role != nil {
		keys = append(keys, "role_name", "role_path")
	}
	add(&v.locals)
	seen := make(map[string]bool, len(keys))
	return slices.DeleteFunc(keys, func(name string) bool {
		again := seen[name]
		seen[name] = true
		return again
	})
}

// allHosts is the variable hostvars.
type allHosts struct{ from *view }

func (a allHosts) Keys() []string { return a.from.Inventory.Hosts() }

func (a allHosts) Lookup(name string) (value.Value, bool, error) {
	v := a.from
	if !v.Inventory.Has(name) {
		return nil, false, nil
	}
	v.owner.sawOtherHosts = true
	return jinja.Bind(v.owner.envFor(&view{batch: v.batch, owner: v.owner, host: v.batch.host(name)})), true, nil
}
