package control

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"

	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/value"
)

func inventoryModules() []*module.Module {
	return []*module.Module{
		define(module.Spec{
			Name: "add_host", Summary: "Add a host to the inventory, for the plays that follow.",
			Notes:   "It runs once, for the first host of the batch; use a loop to add several.",
			Example: "- add_host:\n    name: \"{{ address }}\"\n    groups: workers\n    ansible_user: ops\n",
		}, addHost),
		define(module.Spec{
			Name: "group_by", Summary: "Put the host in a group, for the plays that follow.",
			Example: "- group_by:\n    key: \"os_{{ ansible_distribution }}\"\n",
		}, groupBy),
	}
}

type addHostArgs struct {
	Name   string     `arg:"name,hostname,host" required:"true" doc:"The host's name, which may end in :PORT."`
	Groups []string   `arg:"groups,groupname,group" doc:"The groups to put it in."`
	Vars   *value.Map `arg:"*" doc:"The host's variables."`
}

func addHost(_ context.Context, run Run, _ *module.Task, args *addHostArgs) (module.Result, error) {
	if name, port, err := net.SplitHostPort(args.Name); err == nil {
		if number, err := value.ToInt(port); err == nil {
			args.Name = name
			args.Vars.Set("ansible_ssh_port", number)
		}
	}
	if strings.TrimSpace(args.Name) == "" {
		return module.Result{}, errors.New("add_host needs a name that is not empty")
	}
	groups, known := run.Groups(args.Name)
	changed := !known
	for i, group := range args.Groups {
		if args.Groups[i] = strings.TrimSpace(group); args.Groups[i] == "" {
			return module.Result{}, errors.New("a group's name cannot be empty")
		}
		changed = changed || args.Groups[i] != "all" && !slices.Contains(groups, args.Groups[i])
	}
	for _, name := range args.Vars.Names() {
		old, ok := run.HostVar(args.Name, name)
		changed = changed || !ok || !value.IsPlain(old) || !value.Equal(old, args.Vars.At(name))
	}
	run.Affect(AddHost, value.NewMap("name", args.Name, "groups", args.Groups, "vars", args.Vars))
	added := value.NewMap("host_name", args.Name, "groups", args.Groups, "host_vars", args.Vars)
	return module.Result{Changed: changed, Data: value.NewMap("add_host", added)}, nil
}

type groupByArgs struct {
	Key     string   `arg:"key" required:"true" doc:"The group's name. Spaces become dashes."`
	Parents []string `arg:"parents" default:"all" doc:"The groups that it belongs to."`
}

func groupBy(_ context.Context, run Run, task *module.Task, args *groupByArgs) (module.Result, error) {
	groups, _ := run.Groups(task.HostName)
	names, changed := append([]string{args.Key}, args.Parents...), false
	for i, name := range names {
		if names[i] = strings.ReplaceAll(name, " ", "-"); name == "" {
			return module.Result{}, errors.New("a group's name cannot be empty")
		}
		changed = changed || name != "all" && !slices.Contains(groups, names[i])
	}
	run.Affect(AddToGroup, value.NewMap("group", names[0], "parents", names[1:]))
	return module.Result{Changed: changed, Data: value.NewMap("add_group", names[0], "parent_groups", names[1:])}, nil
}
