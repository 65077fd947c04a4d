// Package packages holds the modules that work with whichever package manager a host has.
package packages

import (
	"context"
	"fmt"

	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/apt"
	"kk.dev/kk/internal/module/dnf"
	"kk.dev/kk/internal/module/tool"
	"kk.dev/kk/internal/value"
)

// Modules returns this package's modules.
func Modules() []*module.Module {
	return []*module.Module{module.Define(packageSpec, runPackage), module.Define(factsSpec, runFacts)}
}

var packageSpec = module.Spec{
	Name: "package", Check: true,
	Summary: "Install, upgrade or remove packages with the host's own manager.",
	Notes: "It hands the task to `apt` or `dnf`; apk, zypper and pacman are refused. " +
		"Other arguments are checked against that module when the task runs. Run with both on Debian 12.",
	Example: `- package:
    name: [socat, ethtool]
    state: present`,
}

type packageArgs struct {
	Name  value.Value `arg:"name" doc:"The packages, as the host's manager names them."`
	State string      `arg:"state" doc:"present, latest or absent."`
	Use   string      `arg:"use" doc:"apt or dnf; by default ansible_package_use, or else what the host has."`
	Rest  *value.Map  `arg:"*" doc:"Any argument of the manager's own module."`
}

// detectManager goes by the database first, as either family can install the other's programs.
const detectManager = `[ -s /var/lib/dpkg/status ] && command -v apt-get >/dev/null && exec echo apt
for m in dnf dnf5 yum apk zypper pacman; do command -v $m >/dev/null && exec echo $m; done
echo unknown`

func runPackage(ctx context.Context, task *module.Task, a *packageArgs) (module.Result, error) {
	manager, err := chooseManager(ctx, task, a.Use)
	if err != nil {
		return module.Result{}, err
	}
	args := value.NewMap("name", a.Name)
	if a.State != "" {
		args.Set("state", a.State)
	}
	args.Update(a.Rest)
	switch manager {
	case "apt", "ansible.builtin.apt":
		return apt.Module().Run(ctx, task, args)
	case "dnf", "dnf5", "yum", "ansible.builtin.dnf", "ansible.builtin.dnf5", "ansible.builtin.yum":
		return dnf.Module().Run(ctx, task, args)
	}
	return module.Result{}, fmt.Errorf("the package manager is %s, and kk drives only apt and dnf; use the command module", manager)
}

func chooseManager(ctx context.Context, task *module.Task, use string) (string, error) {
	if use != "" && use != "auto" {
		return use, nil
	}
	if preferred, ok, err := task.Controller.Var("ansible_package_use"); err != nil || ok && preferred != "auto" {
		return value.String(preferred), err
	}
	out, err := tool.Run(ctx, task, detectManager)
	return out.Text(), err
}
