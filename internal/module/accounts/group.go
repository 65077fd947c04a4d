package accounts

import (
	"context"
	"errors"
	"strconv"

	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/tool"
	"kk.dev/kk/internal/value"
)

var groupSpec = module.Spec{
	Name: "group", Check: true,
	Summary: "Add, change or remove a group.",
	Notes:   "The host needs getent and groupadd; BusyBox's addgroup is not used. Run on Debian 12.",
	Example: `- group:
    name: etcd
    system: true`,
}

type groupArgs struct {
	Name      string `arg:"name" required:"true" doc:"The group."`
	State     string `arg:"state" choices:"present,absent" default:"present" doc:"Whether it exists."`
	GID       *int   `arg:"gid" doc:"Its id."`
	System    bool   `arg:"system" doc:"Give a new group a system id."`
	NonUnique bool   `arg:"non_unique" doc:"Allow a gid that another group has."`
	Force     bool   `arg:"force" doc:"Remove it even if it is a user's primary group."`
	GIDMin    *int   `arg:"gid_min" doc:"The lowest id for a new group."`
	GIDMax    *int   `arg:"gid_max" doc:"The highest id for a new group."`
	Local     bool   `arg:"local" doc:"Not supported."`
}

func runGroup(ctx context.Context, task *module.Task, a *groupArgs) (module.Result, error) {
	if a.NonUnique && a.GID == nil {
		return module.Result{}, errors.New(`non_unique needs the argument "gid"`)
	}
	if err := errors.Join(accountName("name", a.Name), tool.Refuse("kk does not use libuser", map[string]bool{"local": a.Local})); err != nil {
		return module.Result{}, err
	}
	out, err := tool.Run(ctx, task, lookUp("group", a.Name))
	if err != nil {
		return module.Result{}, err
	}
	group, err := readNamed(out, a.Name)
	if err != nil {
		return module.Result{}, err
	}
	command := a.plan(group)
	result := module.Result{Changed: command != nil, Data: value.NewMap("name", a.Name, "state", a.State)}
	if result.Changed && !task.Check {
		out, err := tool.Run(ctx, task, command.Line(a.Name)+" && { "+lookUp("group", a.Name)+" || :; }")
		if err = errors.Join(err, shadowErr(out, "change the group "+a.Name)); err != nil {
			return module.Result{}, err
		}
		group, _ = readEntry(out)
	}
	if group != nil && a.State == "present" {
		result.Data.Update(value.NewMap("system", a.System, "gid", group.number(fieldID)))
	}
	return result, nil
}

// plan returns the command that is needed, without the group's name, or nil.
func (a *groupArgs) plan(group entry) (command tool.Words) {
	switch {
	case a.State == "absent" && group == nil:
		return nil
	case a.State == "absent":
		command = tool.Words{"groupdel"}
		command.If(a.Force, "-f")
		return command
	case group == nil:
		command = tool.Words{"groupadd"}
		command.If(a.System, "-r")
		addLimits(&command, "GID", a.System, a.GIDMin, a.GIDMax)
	case a.GID != nil && *a.GID != group.number(fieldID):
		command = tool.Words{"groupmod"}
	default:
		return nil
	}
	if a.GID != nil {
		command = append(command, "-g", strconv.Itoa(*a.GID))
		command.If(a.NonUnique, "-o")
	}
	return command
}

// addLimits bounds the id that groupadd or useradd picks.
func addLimits(command *tool.Words, kind string, system bool, lowest, highest *int) {
	if system {
		kind = "SYS_" + kind
	}
	if lowest != nil {
		*command = append(*command, "-K", kind+"_MIN="+strconv.Itoa(*lowest))
	}
	if highest != nil {
		*command = append(*command, "-K", kind+"_MAX="+strconv.Itoa(*highest))
	}
}
