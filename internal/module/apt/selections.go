package apt

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/remote"
	"kk.dev/kk/internal/module/tool"
	"kk.dev/kk/internal/value"
)

var selectionsSpec = module.Spec{
	Name: "dpkg_selections", Check: true,
	Summary: "Hold a package at its version, or release it.",
	Notes:   "It installs and removes nothing. Returns `before` and `after`. Run on Debian 12.",
	Example: `- dpkg_selections:
    name: kubelet
    selection: hold`,
}

type selectionsArgs struct {
	Name      string `arg:"name" required:"true" doc:"A package that dpkg knows."`
	Selection string `arg:"selection" required:"true" choices:"install,hold,deinstall,purge" doc:"What is wanted of it."`
}

func runSelections(ctx context.Context, task *module.Task, a *selectionsArgs) (module.Result, error) {
	if err := tool.Word("name", a.Name); err != nil {
		return module.Result{}, err
	}
	out, err := tool.Run(ctx, task, remote.Argv("dpkg", "--get-selections", a.Name))
	if err = errors.Join(err, out.Err("ask dpkg about "+a.Name)); err != nil {
		return module.Result{}, err
	}
	f := strings.Fields(out.Stdout)
	if len(f) < 2 || hasWildcard(a.Name) {
		return module.Result{}, fmt.Errorf("dpkg knows no package %s", a.Name)
	}
	result := module.Result{
		Changed: f[1] != a.Selection, Data: value.NewMap("before", f[1], "after", a.Selection),
		Diffs: tool.Diff(task, a.Name, f[1]+"\n", a.Selection+"\n"),
	}
	if task.Check || !result.Changed {
		return result, nil
	}
	command := remote.Argv("printf", `%s %s\n`, a.Name, a.Selection) + " | dpkg --set-selections"
	return result, tool.Do(ctx, task, "select "+a.Name, patiently(command, defaultLockTimeout))
}
