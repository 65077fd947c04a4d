package services

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/tool"
	"kk.dev/kk/internal/value"
)

var systemdSpec = module.Spec{
	Name: "systemd_service", Aliases: []string{"systemd"}, Check: true,
	Summary: "Start, stop, enable or mask a systemd unit.",
	Notes: "Returns `name`, `state`, `enabled`, and in `status` the unit's properties as they were before the task. " +
		"`daemon_reload` and `daemon_reexec` do not count as changes. Run against systemd 252 on Debian 12, in the system scope.",
	Example: `- systemd_service:
    name: containerd
    state: started
    enabled: true
    daemon_reload: true`,
}

type systemdArgs struct {
	Name    string `arg:"name,service,unit" doc:"The unit. Without a suffix it is a service."`
	State   string `arg:"state" choices:"reloaded,restarted,started,stopped" doc:"restarted and reloaded always act, and start a unit that is not running."`
	Enabled *bool  `arg:"enabled" doc:"Whether the unit starts at boot."`
	Masked  *bool  `arg:"masked" doc:"Whether the unit is impossible to start."`
	Force   bool   `arg:"force" doc:"Overwrite symbolic links that are in the way."`
	Reload  bool   `arg:"daemon_reload,daemon-reload" doc:"Have systemd read its unit files again first."`
	Reexec  bool   `arg:"daemon_reexec,daemon-reexec" doc:"Have systemd execute itself again first."`
	Scope   string `arg:"scope" choices:"system,user,global" default:"system" doc:"The system's manager, the task user's, or all users' unit files."`
	NoBlock bool   `arg:"no_block" doc:"Queue the job without waiting for it."`
}

func (a *systemdArgs) validate() error {
	acts := a.State != "" || a.Enabled != nil || a.Masked != nil
	switch {
	case a.Name == "" && acts:
		return errors.New(`state, enabled and masked need the argument "name"`)
	case a.Name == "":
		return nil
	case strings.ContainsAny(a.Name, "*?["):
		return fmt.Errorf("%q is a pattern; name one unit, and loop for more", a.Name)
	}
	// A unit's name may start with a dash (-.mount), so "--" guards it instead of tool.Operand.
	return tool.OneLine("name", a.Name)
}

func (a *systemdArgs) systemctl(words ...string) string {
	command := tool.Words{"systemctl"}
	command.If(a.Scope != "system", "--"+a.Scope)
	command.If(a.NoBlock, "--no-block")
	command.If(a.Force && (words[0] == "enable" || words[0] == "mask"), "--force")
	if a.Scope == "user" {
		return `XDG_RUNTIME_DIR=${XDG_RUNTIME_DIR:-/run/user/$(id -u)} ` + command.Line(words...)
	}
	return command.Line(words...)
}

// probes are the questions whose answers make a unit.
func (a *systemdArgs) probes() []string {
	return []string{a.systemctl("show", "--", a.Name), a.systemctl("is-enabled", "--", a.Name)}
}

func runSystemd(ctx context.Context, task *module.Task, a *systemdArgs) (module.Result, error) {
	if err := a.validate(); err != nil {
		return module.Result{}, err
	}
	var reloads []string
	if a.Reload {
		reloads = append(reloads, a.systemctl("daemon-reload"))
	}
	if a.Reexec {
		reloads = append(reloads, a.systemctl("daemon-reexec"))
	}
	if len(reloads) > 0 && !task.Check {
		if err := tool.Do(ctx, task, "reload systemd", tool.All(reloads...)); err != nil {
			return module.Result{}, err
		}
	}
	if a.Name == "" {
		return module.Result{Data: value.NewMap("name", nil, "status", value.NewMap())}, nil
	}
	answers, err := tool.Probe(ctx, task, a.probes()...)
	if err != nil {
		return module.Result{}, err
	}
	return convergeUnit(ctx, task, a, answers[0], answers[1])
}

func convergeUnit(ctx context.Context, task *module.Task, a *systemdArgs, show, isEnabled tool.Output) (module.Result, error) {
	// The global scope has unit files and no manager, and so has a host whose systemd is not running.
	if !show.OK() && (a.State != "" || isEnabled.Text() == "") {
		return module.Result{}, show.Err("ask systemd about " + a.Name)
	}
	u := unit{properties: parseProperties(show.Stdout), fileState: tool.LastLine(isEnabled.Text()), enabledCode: isEnabled.Code}
	verbs, err := u.plan(a)
	if err != nil {
		return module.Result{}, err
	}
	if slices.Contains(verbs, "unmask") && a.Enabled != nil && !task.Check {
		return unmaskFirst(ctx, task, a)
	}
	result := module.Result{Changed: len(verbs) > 0, Data: value.NewMap("name", a.Name, "status", u.properties)}
	if a.Enabled != nil {
		result.Data.Set("enabled", *a.Enabled)
	}
	if a.State == "stopped" {
		result.Data.Set("state", "stopped")
	} else if a.State != "" {
		result.Data.Set("state", "started")
	}
	if task.Check || len(verbs) == 0 {
		return result, nil
	}
	var commands []string
	for _, verb := range verbs {
		commands = append(commands, a.systemctl(verb, "--", a.Name))
	}
	return result, tool.Do(ctx, task, strings.Join(verbs, " and ")+" "+a.Name, tool.All(commands...))
}

// unmaskFirst looks again after unmasking, because a mask hides whether the unit is enabled.
func unmaskFirst(ctx context.Context, task *module.Task, a *systemdArgs) (module.Result, error) {
	if err := tool.Do(ctx, task, "unmask "+a.Name, a.systemctl("unmask", "--", a.Name)); err != nil {
		return module.Result{}, err
	}
	rest := *a
	rest.Masked, rest.Reload, rest.Reexec = nil, false, false
	result, err := runSystemd(ctx, task, &rest)
	result.Changed = true
	return result, err
}
