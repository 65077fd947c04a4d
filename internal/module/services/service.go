package services

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"kk.dev/kk/internal/host"
	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/remote"
	"kk.dev/kk/internal/module/tool"
	"kk.dev/kk/internal/value"
)

var serviceSpec = module.Spec{
	Name: "service", Check: true,
	Summary: "Start, stop or enable a service, under systemd, OpenRC or System V init.",
	Notes: "Under systemd it is `systemd_service`, and warns of `pattern`, `sleep`, `arguments` and `runlevel`, which have no meaning there. " +
		"Run against systemd and a System V script on Debian 12. OpenRC and chkconfig were not run.",
	Example: `- service:
    name: ssh
    state: reloaded`,
}

type serviceArgs struct {
	Name      string `arg:"name" doc:"The service; only a reload of systemd can do without."`
	State     string `arg:"state" choices:"reloaded,restarted,started,stopped" doc:"restarted and reloaded always act, and start a service that is not running."`
	Enabled   *bool  `arg:"enabled" doc:"Whether the service starts at boot."`
	Sleep     int    `arg:"sleep" doc:"Seconds between the stop and the start of a restart."`
	Pattern   string `arg:"pattern" doc:"Text in a process's command line that shows that the service runs, for a script without a status action."`
	Runlevel  string `arg:"runlevel" default:"default" doc:"OpenRC's runlevel."`
	Arguments string `arg:"arguments,args" doc:"More words for the init script, separated by spaces."`
	Use       string `arg:"use" default:"auto" choices:"auto,systemd,systemd_service,service,sysvinit,openrc" doc:"The init system."`
	// Ansible hands unknown arguments on to its systemd module, and roles rely on that.
	Reload  bool   `arg:"daemon_reload,daemon-reload" doc:"Have systemd read its unit files again first."`
	Reexec  bool   `arg:"daemon_reexec,daemon-reexec" doc:"Have systemd execute itself again first."`
	Masked  *bool  `arg:"masked" doc:"Under systemd, whether the unit is impossible to start."`
	Force   bool   `arg:"force" doc:"Under systemd, overwrite symbolic links that are in the way."`
	Scope   string `arg:"scope" choices:"system,user,global" default:"system" doc:"Under systemd, whose units are meant."`
	NoBlock bool   `arg:"no_block" doc:"Under systemd, queue the job without waiting for it."`
}

const detectInit = `if [ -d /run/systemd/system ]; then echo systemd
elif command -v rc-service >/dev/null; then echo openrc
else echo sysvinit; fi`

func runService(ctx context.Context, task *module.Task, a *serviceArgs) (module.Result, error) {
	unitArgs := &systemdArgs{
		Name: a.Name, State: a.State, Enabled: a.Enabled, Masked: a.Masked, Force: a.Force,
		Reload: a.Reload, Reexec: a.Reexec, Scope: a.Scope, NoBlock: a.NoBlock,
	}
	switch reloads := a.Reload || a.Reexec; {
	case a.Name == "" && reloads:
		return runSystemd(ctx, task, unitArgs)
	case a.State == "" && a.Enabled == nil && a.Masked == nil && !reloads:
		return module.Result{}, errors.New(`service needs "state" or "enabled"`)
	}
	if err := errors.Join(tool.Operand("name", a.Name), tool.Word("runlevel", a.Runlevel), unitArgs.validate()); err != nil {
		return module.Result{}, err
	}
	answers, err := tool.Probe(ctx, task, append(unitArgs.probes(), detectInit)...)
	if err != nil {
		return module.Result{}, err
	}
	manager := a.Use
	if manager == "auto" || manager == "service" {
		manager = answers[2].Text()
	}
	var result module.Result
	switch {
	case !strings.HasPrefix(manager, "systemd"):
		return convergeScript(ctx, task, a, manager == "openrc")
	case a.Reload || a.Reexec:
		result, err = runSystemd(ctx, task, unitArgs)
	default:
		result, err = convergeUnit(ctx, task, unitArgs, answers[0], answers[1])
	}
	if a.Pattern != "" || a.Sleep != 0 || a.Arguments != "" || a.Runlevel != "default" {
		result.Warnings = append(result.Warnings, "pattern, sleep, arguments and runlevel have no effect under systemd")
	}
	return result, err
}

// convergeScript manages a service through its script in /etc/init.d.
func convergeScript(ctx context.Context, task *module.Task, a *serviceArgs, openRC bool) (module.Result, error) {
	err := errors.Join(tool.FileName("name", a.Name), tool.Refuse("the host's init is not systemd", map[string]bool{
		"daemon_reload": a.Reload, "daemon_reexec": a.Reexec, "masked": a.Masked != nil, "force": a.Force, "scope": a.Scope != "system", "no_block": a.NoBlock,
	}))
	if err != nil {
		return module.Result{}, err
	}
	name, script := host.Quote(a.Name), "/etc/init.d/"+a.Name
	isEnabled := "ls /etc/rc[2-5].d/S[0-9][0-9]" + name + " 2>/dev/null | grep -q ."
	if openRC {
		isEnabled = remote.Argv("test", "-e", "/etc/runlevels/"+a.Runlevel+"/"+a.Name)
	}
	status := remote.Argv(script, "status")
	if a.Pattern != "" {
		// The shell does the matching, since grep would find its own command line.
		status = `case $(cat /proc/[0-9]*/cmdline | tr '\000' ' ') in *` + host.Quote(a.Pattern) + "*) ;; *) false ;; esac"
	}
	answers, err := tool.Probe(ctx, task, remote.Argv("test", "-x", script), isEnabled, status)
	if err != nil {
		return module.Result{}, err
	}
	if !answers[0].OK() {
		return module.Result{}, fmt.Errorf("Could not find the requested service %s: there is no %s", a.Name, script) //nolint:staticcheck // roles test for this wording
	}
	result := module.Result{Data: value.NewMap("name", a.Name)}
	var commands tool.Words
	if a.Enabled != nil {
		result.Data.Set("enabled", *a.Enabled)
		commands.If(*a.Enabled != answers[1].OK(), bootCommand(a, openRC))
	}
	action := func(verb string) string {
		return remote.Argv(slices.Concat([]string{script, verb}, strings.Fields(a.Arguments))...)
	}
	switch verb := stateVerb(a.State, answers[2].OK()); {
	case verb == "restart" && a.Sleep > 0:
		commands = append(commands, action("stop"), "sleep "+strconv.Itoa(a.Sleep), action("start"))
	case verb != "":
		commands = append(commands, action(verb))
	}
	if a.State == "stopped" {
		result.Data.Set("state", "stopped")
	} else if a.State != "" {
		result.Data.Set("state", "started")
	}
	if result.Changed = len(commands) > 0; task.Check || !result.Changed {
		return result, nil
	}
	return result, tool.Do(ctx, task, "change the service "+a.Name, tool.All(commands...))
}

func bootCommand(a *serviceArgs, openRC bool) string {
	rcUpdate, chkconfig, updateRC := "del", "off", "disable"
	if *a.Enabled {
		rcUpdate, chkconfig, updateRC = "add", "on", "enable"
	}
	if openRC {
		return remote.Argv("rc-update", rcUpdate, a.Name, a.Runlevel)
	}
	return fmt.Sprintf("if command -v update-rc.d >/dev/null; then %s && %s; else %s; fi",
		remote.Argv("update-rc.d", a.Name, "defaults"), remote.Argv("update-rc.d", a.Name, updateRC),
		remote.Argv("chkconfig", a.Name, chkconfig))
}
