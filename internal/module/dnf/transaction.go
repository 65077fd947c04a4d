package dnf

import (
	"context"
	"errors"
	"slices"
	"strings"

	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/tool"
	"kk.dev/kk/internal/value"
)

// transaction is one dnf task, with what was installed before it.
type transaction struct {
	*dnfArgs
	task    *module.Task
	program string
	before  []string
	// installed is by the names as they were given.
	installed map[string]bool
}

func (a *dnfArgs) rpm(words ...string) string {
	return tool.Words{"rpm", "--root=" + a.InstallRoot}.Line(words...)
}

func (a *dnfArgs) listInstalled() string {
	return a.rpm("-qa", "--qf", `%{NAME}-%{VERSION}-%{RELEASE}.%{ARCH}\n`)
}

func begin(ctx context.Context, task *module.Task, a *dnfArgs, names []string) (*transaction, error) {
	probes := []string{"command -v dnf || command -v dnf5 || command -v yum", a.listInstalled()}
	if a.Backend == "dnf5" {
		probes[0] = tool.Has("dnf5")
	}
	for _, name := range names {
		switch {
		case strings.HasSuffix(name, ".rpm"):
			probes = append(probes, "false")
		case strings.ContainsAny(name, "*?[") && (a.removes() || a.State == "latest"):
			probes = append(probes, a.rpm("-qa", name)+" | grep -q .")
		default:
			probes = append(probes, a.rpm("-q", name)+" || "+a.rpm("-q", "--whatprovides", name))
		}
	}
	answers, err := tool.Probe(ctx, task, probes...)
	if err != nil {
		return nil, err
	}
	if !answers[0].OK() {
		return nil, errors.New("the host has no dnf or yum")
	}
	t := &transaction{dnfArgs: a, task: task, program: answers[0].Text(), before: tool.Lines(answers[1].Stdout), installed: map[string]bool{}}
	for i, name := range names {
		// rpm cannot judge a comparison such as "name >= 2", so a removal leaves that to dnf.
		t.installed[name] = answers[2+i].OK() || a.removes() && (strings.ContainsAny(name, "<=>") || strings.HasSuffix(name, ".rpm"))
	}
	return t, answers[1].Err("list the host's RPM packages")
}

func (t *transaction) command(words ...string) string {
	return tool.AwaitLock("umask 022; "+t.options(t.program).Line(words...), "already locked by|holding the yum lock", t.LockTimeout)
}

// predict asks dnf what a step would do, and returns its table, or "" for nothing.
func (t *transaction) predict(ctx context.Context, s step) (string, error) {
	out, err := tool.Run(ctx, t.task, t.command(append([]string{"--assumeno"}, s...)...))
	if err != nil || out.OK() && strings.Contains(out.Stdout+out.Stderr, "Nothing to do") {
		return "", err
	}
	// Declining counts as a failure.
	if strings.Contains(out.Stdout, "Transaction Summary") {
		return out.Stdout, nil
	}
	return "", out.Err("run dnf " + strings.Join(s, " "))
}

// withoutDowngrades drops the names of versions older than the installed ones, which dnf's install would go back to.
func (t *transaction) withoutDowngrades(ctx context.Context, names []string) (kept []string, err error) {
	for _, name := range names {
		table := ""
		if !t.AllowDowngrade && !t.removes() && !t.installed[name] && t.mayBeOlder(name) {
			if table, err = t.predict(ctx, step{"install", name}); err != nil {
				return nil, err
			}
		}
		if !strings.Contains(table, "\nDowngrading:") {
			kept = append(kept, name)
		}
	}
	return kept, nil
}

func (t *transaction) mayBeOlder(name string) bool {
	if strings.HasSuffix(name, ".rpm") || strings.ContainsAny(name, "<=") {
		return true
	}
	for i := 1; i < len(name)-1; i++ {
		if name[i] == '-' && name[i+1] >= '0' && name[i+1] <= '9' &&
			slices.ContainsFunc(t.before, func(has string) bool { return strings.HasPrefix(has, name[:i+1]) }) {
			return true
		}
	}
	return false
}

func (t *transaction) run(ctx context.Context, steps []step) (module.Result, error) {
	result := module.Result{Data: value.NewMap("rc", 0)}
	var changes []string
	for _, s := range steps {
		if t.task.Check {
			table, err := t.predict(ctx, s)
			if err != nil {
				return module.Result{}, err
			}
			if table != "" {
				changes = append(changes, "Would "+strings.Join(s, " "))
			}
			continue
		}
		out, err := tool.Watch(ctx, t.task, t.command(append([]string{"-y"}, s...)...))
		if err != nil {
			return module.Result{}, err
		} else if !out.OK() {
			return out.Failure("run dnf " + strings.Join(s, " ")), nil
		}
		if t.DownloadOnly && strings.Contains(out.Stdout, "Transaction Summary") {
			changes = append(changes, "Downloaded: "+s[len(s)-1])
		}
	}
	if len(steps) > 0 && !t.task.Check {
		out, err := tool.Run(ctx, t.task, t.listInstalled())
		if err = errors.Join(err, out.Err("list the host's RPM packages")); err != nil {
			return module.Result{}, err
		}
		after := tool.Lines(out.Stdout)
		changes = slices.Concat(changes, onlyIn("Installed: ", after, t.before), onlyIn("Removed: ", t.before, after))
	}
	result.Data.Set("results", changes)
	if result.Changed = len(changes) > 0; !result.Changed {
		result.Msg = "Nothing to do"
	}
	result.Diffs = tool.Diff(t.task, "packages", "", tool.Text(changes))
	return result, nil
}

func onlyIn(label string, these, others []string) (lines []string) {
	others = slices.Sorted(slices.Values(others))
	for _, name := range slices.Sorted(slices.Values(these)) {
		if _, found := slices.BinarySearch(others, name); !found && !strings.HasPrefix(name, "gpg-pubkey-") {
			lines = append(lines, label+name)
		}
	}
	return lines
}

func (t *transaction) list(ctx context.Context) (module.Result, error) {
	err := errors.Join(tool.Operand("list", t.List), tool.Refuse("it cannot list repositories", map[string]bool{"list": strings.HasPrefix(t.List, "repos")}))
	if err != nil {
		return module.Result{}, err
	}
	queries := map[string][][]string{"installed": {{"--installed"}}, "available": {{"--available"}}, "updates": {{"--upgrades"}}, "upgrades": {{"--upgrades"}}}[t.List]
	if queries == nil {
		queries = [][]string{{"--installed", t.List}, {"--available", t.List}}
	}
	results := value.List{}
	for _, query := range queries {
		words := append([]string{"-q", "repoquery", "--qf", `%{name} %{epoch} %{version} %{release} %{arch} %{repoid}\n`}, query...)
		out, err := tool.Run(ctx, t.task, t.command(words...))
		if err = errors.Join(err, out.Err("list "+t.List)); err != nil {
			return module.Result{}, err
		}
		state := "available"
		if query[0] == "--installed" {
			state = "installed"
		}
		for _, line := range tool.Lines(out.Stdout) {
			if f := strings.Fields(line); len(f) == 6 {
				nevra := f[0] + "-" + f[2] + "-" + f[3] + "." + f[4]
				results = append(results, value.NewMap("name", f[0], "epoch", f[1], "version", f[2], "release", f[3], "arch", f[4],
					"repo", f[5], "nevra", nevra, "envra", f[1]+":"+nevra, "yumstate", state))
			}
		}
	}
	return module.Result{Data: value.NewMap("results", results)}, nil
}
