package system

import (
	"context"
	"fmt"
	"strings"

	"kk.dev/kk/internal/host"
	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/remote"
	"kk.dev/kk/internal/module/tool"
	"kk.dev/kk/internal/value"
)

var hostnameSpec = module.Spec{
	Name: "hostname", Check: true,
	Summary: "Set the host's name, now and at boot.",
	Notes: "It uses hostnamectl where that works, and otherwise /etc/hostname. It does not touch /etc/hosts. " +
		"The facts that hold the name are updated. Run both ways on Debian 12.",
	Example: `- hostname:
    name: "{{ inventory_hostname }}"`,
}

type hostnameArgs struct {
	Name string `arg:"name" required:"true" doc:"The name: letters, digits, dashes and dots."`
	Use  string `arg:"use" choices:"systemd,debian,alpine,redhat,sles" doc:"systemd insists on hostnamectl; the others write /etc/hostname."`
}

func runHostname(ctx context.Context, task *module.Task, a *hostnameArgs) (module.Result, error) {
	const longest = 64
	if err := tool.Word("name", a.Name); err != nil {
		return module.Result{}, err
	}
	if len(a.Name) > longest || strings.Trim(strings.ToLower(a.Name), "abcdefghijklmnopqrstuvwxyz0123456789.-_") != "" {
		return module.Result{}, fmt.Errorf("%q is not a host name: at most %d letters, digits, dashes and dots", a.Name, longest)
	}
	answers, err := tool.Probe(ctx, task, "uname -n", "grep -v '^#' /etc/hostname", "[ -d /run/systemd/system ] && "+tool.Has("hostnamectl"),
		"timeout 5 "+remote.Argv("getent", "hosts", a.Name))
	if err != nil {
		return module.Result{}, err
	}
	short, _, _ := strings.Cut(a.Name, ".")
	fqdn := a.Name
	if f := strings.Fields(answers[3].Stdout); len(f) > 1 && strings.HasPrefix(f[1], a.Name+".") {
		fqdn = f[1]
	}
	_, domain, _ := strings.Cut(fqdn, ".")
	before := answers[0].Text()
	if before == a.Name {
		before = answers[1].Text()
	}
	result := module.Result{
		Changed: before != a.Name, Data: value.NewMap("name", a.Name),
		Diffs: tool.Diff(task, "hostname", "hostname = "+before+"\n", "hostname = "+a.Name+"\n"),
		Facts: value.NewMap("ansible_hostname", short, "ansible_nodename", a.Name, "ansible_fqdn", fqdn, "ansible_domain", domain),
	}
	if task.Check || !result.Changed {
		return result, nil
	}
	const (
		bySystemd = `hostnamectl --static --transient set-hostname "$n"`
		// The file is often a bind mount, so it is written in place.
		byFile = `{ { [ "$(uname -n)" = "$n" ] || hostname "$n"; } && printf '%s\n' "$n" >/etc/hostname; }`
	)
	script := byFile
	if a.Use == "systemd" {
		script = bySystemd
	} else if a.Use == "" && answers[2].OK() {
		script = "if hostnamectl status >/dev/null 2>&1; then " + bySystemd + "; else " + byFile + "; fi"
	}
	return result, tool.Do(ctx, task, "set the host's name", "umask 022; n="+host.Quote(a.Name)+"\n"+tool.All(script,
		`{ [ "$(uname -n)" = "$n" ] || { echo "the host took the name $(uname -n) instead" >&2; false; }; }`))
}
