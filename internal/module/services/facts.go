package services

import (
	"context"
	"strings"

	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/tool"
	"kk.dev/kk/internal/value"
)

var factsSpec = module.Spec{
	Name: "service_facts", Check: true,
	Summary: "List the host's services in `ansible_facts.services`.",
	Notes: "Each entry has `name`, `state`, `source` and, from systemd, `status`. The scripts in /etc/init.d are listed too. " +
		"Run against systemd and System V scripts on Debian 12.",
	Example: `- service_facts:
- debug:
    msg: "{{ ansible_facts.services['ssh.service'].state }}"`,
}

const listScripts = `if command -v rc-service >/dev/null; then
  for f in /etc/init.d/*; do
    [ -x "$f" ] || continue
    if rc-service "${f##*/}" status >/dev/null 2>&1; then echo "openrc started ${f##*/}"; else echo "openrc stopped ${f##*/}"; fi
  done
else
  service --status-all 2>/dev/null | sed -n 's/^ *\[ + \] */sysv running /p; s/^ *\[ - \] */sysv stopped /p'
fi`

func runFacts(ctx context.Context, task *module.Task, _ *struct{}) (module.Result, error) {
	const options = " --type=service --all --no-legend --no-pager --plain --full"
	answers, err := tool.Probe(ctx, task, listScripts, "systemctl list-units"+options, "systemctl list-unit-files"+options)
	if err != nil {
		return module.Result{}, err
	}
	services := parseServices(answers[0].Stdout, answers[1].Stdout, answers[2].Stdout)
	if services.Len() == 0 {
		return module.Result{Skipped: true, Msg: "found no services; the task may need become"}, nil
	}
	return module.Result{Facts: value.NewMap("services", services)}, nil
}

func parseServices(scripts, units, unitFiles string) *value.Map {
	services := value.NewMap()
	for _, line := range tool.Lines(scripts) {
		if f := strings.Fields(line); len(f) == 3 {
			services.Set(f[2], value.NewMap("name", f[2], "state", f[1], "source", f[0]))
		}
	}
	// A unit's trouble says more than its file's state, so it is kept.
	troubled := map[string]bool{}
	for _, line := range tool.Lines(units) {
		f := strings.Fields(strings.TrimLeft(line, "*● "))
		if len(f) < 4 {
			continue
		}
		name, load, status, state := f[0], f[1], f[2], "stopped"
		if load == "not-found" || load == "masked" {
			status = load
		}
		if f[3] == "running" {
			state = "running"
		}
		troubled[name] = status == load || status == "failed"
		services.Set(name, value.NewMap("name", name, "state", state, "status", status, "source", "systemd"))
	}
	for _, line := range tool.Lines(unitFiles) {
		f := strings.Fields(line)
		if len(f) < 2 || troubled[f[0]] {
			continue
		}
		if known, ok := services.At(f[0]).(*value.Map); ok {
			known.Set("status", f[1])
			continue
		}
		state := "inactive"
		if strings.HasSuffix(f[0], "@.service") {
			state = "unknown"
		}
		services.Set(f[0], value.NewMap("name", f[0], "state", state, "status", f[1], "source", "systemd"))
	}
	return services
}
