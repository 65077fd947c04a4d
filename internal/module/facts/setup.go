package facts

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/remote"
	"kk.dev/kk/internal/suggest"
	"kk.dev/kk/internal/value"
)

type setupArgs struct {
	Subsets  []string `arg:"gather_subset" default:"all" doc:"The subsets to gather besides min; ! before a name leaves it out."`
	Filter   []string `arg:"filter" doc:"Globs; only the facts whose names match one are kept."`
	FactPath string   `arg:"fact_path" default:"/etc/ansible/facts.d" doc:"The folder of *.fact files (JSON, INI, or programs that print either) for ansible_local."`
	Timeout  int      `arg:"gather_timeout" default:"10" doc:"The seconds to wait for each mount and for the resolver, on a host that has timeout."`
	Parallel bool     `arg:"parallel" doc:"Has no effect: there is one source of facts."`
}

// collector is one subset: what the host is asked, and what is made of the answers.
type collector struct {
	name string
	// min marks the subsets that are gathered unless they are left out.
	min bool
	// aliases are other names that select it.
	aliases string
	needs   []string
	// files are paths or globs, all of which one process reads.
	files  string
	script string
	parse  func(*answers, *value.Map)
}

// absent lists Ansible's subsets of which kk gathers nothing. Leaving one out is no mistake.
var absent = []string{
	"caps", "facter", "fibre_channel_wwn", "iscsi", "nvme", "ohai", "system_capabilities", "system_capabilities_enforced",
}

func collectors() []collector {
	return slices.Concat(systemCollectors(), identityCollectors(), distributionCollectors(), []collector{hardware(), network(), virtual(), local(), python()})
}

// selectCollectors follows Ansible: min is implied, and a name outranks any exclusion that covers it.
func selectCollectors(subsets []string) (chosen []collector, warnings []string, err error) {
	all := collectors()
	known := []string{"all", "min"}
	wanted := map[string]bool{}
	for _, c := range all {
		names := append(strings.Fields(c.aliases), c.name)
		known = append(known, names...)
		has := func(name string) bool { return slices.Contains(subsets, name) }
		dropped := slices.ContainsFunc(names, func(name string) bool { return has("!" + name) }) || c.min && has("!min") || !c.min && has("!all")
		if slices.ContainsFunc(names, has) || !dropped && (c.min || has("all")) {
			for _, name := range append(c.needs, c.name) {
				wanted[name] = true
			}
		}
	}
	for _, subset := range subsets {
		switch name := strings.TrimPrefix(subset, "!"); {
		case slices.Contains(known, name):
		case !slices.Contains(absent, name):
			return nil, nil, fmt.Errorf("gather_subset has no subset %q%s", name, suggest.Hint(name, known))
		case name == subset:
			warnings = append(warnings, "kk gathers no facts for the subset "+name)
		}
	}
	return slices.DeleteFunc(all, func(c collector) bool { return !wanted[c.name] }), warnings, nil
}

// The environment is given back as the user had it, for the host's own programs and for the env fact.
const scriptHead = `set +f; kk_path=$PATH; PATH=$PATH:/usr/local/sbin:/usr/sbin:/sbin
kk_has() { command -v "$1" >/dev/null; }
kk_soon() { if kk_has timeout; then timeout $kk_wait "$@"; else "$@"; fi; }
kk_exists() { for kk_f; do [ ! -e "$kk_f" ] || kk_say exists "$kk_f"; done; }
kk_restore() { PATH=$kk_path LC_ALL=$kk_locale; [ -n "$LC_ALL" ] || unset LC_ALL; }
exec 2>/dev/null
`

func runSetup(ctx context.Context, t *module.Task, a *setupArgs) (module.Result, error) {
	for i, subset := range a.Subsets {
		a.Subsets[i] = strings.TrimSpace(subset)
	}
	chosen, warnings, err := selectCollectors(a.Subsets)
	if err == nil {
		err = remote.RefuseNUL(a.FactPath)
	}
	if err != nil {
		return module.Result{}, err
	}
	var files, script string
	for _, c := range chosen {
		files, script = files+" "+c.files, script+c.script+"\n"
	}
	// The env subset prints the rest of the output, so its part goes last.
	if slices.ContainsFunc(chosen, func(c collector) bool { return c.name == "env" }) {
		script += envScript
	}
	report, err := remote.Ask(ctx, t, fmt.Sprintf("kk_wait=%d kk_facts=%s\n", max(a.Timeout, 1), remote.Word(a.FactPath))+scriptHead+
		`kk_say files "$(head -c 8000000 /dev/null /dev/null`+files+`)"`+"\n"+script+"exit 0")
	if err != nil {
		return module.Result{}, err
	}
	got, gathered := newAnswers(report), value.NewMap()
	for _, c := range chosen {
		c.parse(got, gathered)
	}
	facts := value.NewMap()
	for _, name := range slices.Sorted(slices.Values(gathered.Names())) {
		if full := "ansible_" + strings.ReplaceAll(name, "-", "_"); a.keeps(full) {
			facts.Set(full, gathered.At(name))
		}
	}
	if len(a.Filter) == 0 {
		facts.Update(value.NewMap("gather_subset", a.Subsets, "module_setup", true))
	}
	return module.Result{Facts: facts, Warnings: append(warnings, got.warnings...)}, nil
}

func (a *setupArgs) keeps(name string) bool {
	return len(a.Filter) == 0 || slices.ContainsFunc(a.Filter, func(pattern string) bool {
		pattern = strings.ReplaceAll(pattern, "[!", "[^")
		whole, _ := path.Match(pattern, name)
		short, _ := path.Match("ansible_"+pattern, name)
		return whole || short || pattern == ""
	})
}
