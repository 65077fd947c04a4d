package packages

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/tool"
	"kk.dev/kk/internal/value"
)

var factsSpec = module.Spec{
	Name: "package_facts", Check: true,
	Summary: "List the installed packages in `ansible_facts.packages`.",
	Notes: "Each name maps to a list of its versions, with `name`, `version`, `arch` and `source`; from dpkg also `category` (but not Ansible's `origin`), " +
		"and from rpm `release` and `epoch`. Run with both on Debian 12.",
	Example: `- package_facts:
- debug:
    msg: "{{ ansible_facts.packages['openssh-server'][0].version }}"`,
}

type factsArgs struct {
	Managers []string `arg:"manager" default:"auto" doc:"The databases to read: auto, apt or rpm (also called dnf, dnf5, yum and zypper)."`
	Strategy string   `arg:"strategy" choices:"first,all" default:"first" doc:"Stop at the first database that has packages, or read all."`
}

var listCommands = map[string]string{
	"apt": `dpkg-query -W -f '${Package}\t${Version}\t${Architecture}\t${Section}\t${db:Status-Status}\n'`,
	"rpm": `rpm -qa --qf '%{NAME}\t%{VERSION}\t%{ARCH}\t%{RELEASE}\t%{EPOCH}\n'`,
}

func runFacts(ctx context.Context, task *module.Task, a *factsArgs) (module.Result, error) {
	var sources []string
	for _, manager := range a.Managers {
		switch strings.ToLower(manager) {
		case "auto":
			sources = append(sources, "apt", "rpm")
		case "apt":
			sources = append(sources, "apt")
		case "rpm", "dnf", "dnf5", "yum", "zypper":
			sources = append(sources, "rpm")
		default:
			return module.Result{}, fmt.Errorf("manager %q is not supported: kk reads only apt's and rpm's databases", manager)
		}
	}
	packages := value.NewMap()
	for i, source := range sources {
		if slices.Index(sources, source) < i || a.Strategy == "first" && packages.Len() > 0 {
			continue
		}
		out, err := tool.Run(ctx, task, listCommands[source])
		if err == nil && out.Code != tool.NotFound {
			err = out.Err("list the packages")
		}
		if err != nil {
			return module.Result{}, err
		}
		addPackages(packages, source, out.Stdout)
	}
	if packages.Len() == 0 {
		return module.Result{}, errors.New("found no packages in the databases of " + strings.Join(sources, " or "))
	}
	return module.Result{Facts: value.NewMap("packages", packages)}, nil
}

func addPackages(packages *value.Map, source, list string) {
	for _, line := range tool.Lines(list) {
		f := strings.Split(line, "\t")
		if len(f) != 5 || source == "apt" && (f[4] == "not-installed" || f[4] == "config-files") {
			continue
		}
		entry := value.NewMap("name", f[0], "version", f[1], "arch", f[2], "source", source)
		if f[2] == "(none)" {
			entry.Set("arch", nil)
		}
		if source == "apt" {
			entry.Set("category", f[3])
		} else {
			entry.Update(value.NewMap("release", f[3], "epoch", nil))
			if epoch, err := strconv.Atoi(f[4]); err == nil {
				entry.Set("epoch", epoch)
			}
		}
		versions, _ := packages.At(f[0]).(value.List)
		packages.Set(f[0], append(versions, entry))
	}
}
