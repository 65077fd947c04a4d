package engine

import (
	"slices"
	"strings"

	"kk.dev/kk/internal/jinja"
	"kk.dev/kk/internal/playbook"
	"kk.dev/kk/internal/value"
)

// playVars is what a batch shows to all its tasks. It is replaced, never changed.
type playVars struct {
	magic                  *value.Map
	roleDefaults, roleVars *value.Map
}

// playVars needs run.flow. Whoever changes what it is made from clears b.shared.
func (b *batch) playVars() *playVars {
	if b.shared != nil {
		return b.shared
	}
	inPlay := func(h *hostState) bool { return !h.lost() && !h.ended }
	shared := &playVars{roleDefaults: value.NewMap(), roleVars: value.NewMap()}
	var direct, dependencies []string
	var addDependencies func(*playbook.Role)
	addDependencies = func(role *playbook.Role) {
		for _, dependency := range role.Dependencies {
			addDependencies(dependency)
			dependencies = append(dependencies, dependency.Name)
		}
	}
	for _, role := range b.roles {
		direct = append(direct, role.Name)
		addDependencies(role)
		if role.Public {
			shared.roleDefaults.Update(role.Defaults)
			shared.roleVars.Update(role.Vars)
		}
	}
	distinct := func(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }
	inBatch := names(keep(b.hosts, inPlay))
	shared.magic = value.NewMap(
		"ansible_play_name", b.title, "ansible_play_hosts_all", names(b.listed),
		"ansible_play_hosts", names(keep(b.listed, inPlay)), "ansible_play_batch", inBatch, "play_hosts", inBatch,
		"ansible_play_role_names", direct, "role_names", direct, "ansible_dependent_role_names", distinct(dependencies),
		"ansible_role_names", distinct(slices.Concat(direct, dependencies)),
	)
	b.shared = shared
	return shared
}

func (r *run) settingVars() *value.Map {
	options := r.Options
	tags := options.Tags
	if len(tags) == 0 {
		tags = []string{"all"}
	}
	vars := value.NewMap(
		"ansible_check_mode", options.Check, "ansible_diff_mode", options.Diff, "ansible_forks", options.Forks,
		"ansible_run_tags", tags, "ansible_skip_tags", options.SkipTags, "ansible_verbosity", options.Verbosity,
		"ansible_inventory_sources", r.Inventory.Sources(), "ansible_config_file", nil, "ansible_playbook_python", "python3",
		// Roles ask which language they are run under, and this is the one that kk speaks.
		"ansible_version", value.NewMap("full", "2.20.0", "major", 2, "minor", 20, "revision", 0, "string", "2.20.0"),
	)
	if options.Limit != "" {
		vars.Set("ansible_limit", options.Limit)
	}
	return vars
}

func (v *view) magic(name string) (value.Value, bool) {
	switch name {
	case "playbook_dir":
		return v.spec.Dir, true
	case "groups":
		return v.Inventory.Groups(), true
	case "hostvars":
		return allHosts{v}, true
	case "vars":
		return jinja.Bind(v.owner.envFor(v)), v.play != nil
	case "ansible_search_path":
		return value.Of(v.owner.searchPath()), v.task != nil
	case "environment":
		return value.List(v.scope().Environment), v.task != nil
	case "role_name", "ansible_role_name", "role_path", "role_uuid", "ansible_collection_name", "ansible_parent_role_names", "ansible_parent_role_paths":
		return roleVar(v.scope().Role, name)
	}
	if found, ok := v.settings.Get(name); ok || v.play == nil {
		return found, ok
	}
	return v.play.magic.Get(name)
}

func roleVar(role *playbook.Role, name string) (value.Value, bool) {
	switch {
	case role == nil:
		return nil, false
	case name == "role_path":
		return role.Path, true
	case name == "role_name":
		return role.ShortName(), true
	case name == "ansible_role_name":
		return role.Name, true
	case name == "role_uuid":
		return childKey("", role.Identity), true
	case name == "ansible_collection_name":
		if collection, ok := strings.CutSuffix(role.Name, "."+role.ShortName()); ok {
			return collection, true
		}
		return nil, true
	}
	var parents value.List
	for ; role.Parent != nil; role = role.Parent {
		switch {
		case !role.Included:
		case name == "ansible_parent_role_paths":
			parents = append(parents, role.Parent.Path)
		default:
			parents = append(parents, role.Parent.Name)
		}
	}
	return parents, parents != nil
}
