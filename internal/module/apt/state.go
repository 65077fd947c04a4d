package apt

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/tool"
)

const (
	listPackages = `dpkg-query -W -f '${Package}\t${Architecture}\t${Version}\t${Status}\t${Provides}\n'`
	cacheTime    = `{ stat -c %Y /var/lib/apt/periodic/update-success-stamp || stat -c %Y /var/lib/apt/lists || echo 0; } 2>/dev/null`
)

// debPackage is an entry of dpkg's database.
type debPackage struct {
	// name has the architecture only if that is foreign.
	name, version, status string
	provides              []string
	// automatic is true if it was installed only for another package's sake.
	automatic bool
}

// hostState is what a host has, which can be learned without loading apt's slow cache.
type hostState struct {
	architecture   string
	packages       []debPackage
	now, cacheTime int64
}

func readState(ctx context.Context, task *module.Task) (*hostState, error) {
	answers, err := tool.Probe(ctx, task, listPackages, "dpkg --print-architecture", "cat /var/lib/apt/extended_states", "date +%s", cacheTime)
	if err != nil {
		return nil, err
	}
	state := parseState(answers[0].Stdout, answers[1].Text(), answers[2].Stdout)
	state.now, _ = strconv.ParseInt(answers[3].Text(), 10, 64)
	state.cacheTime, _ = strconv.ParseInt(answers[4].Text(), 10, 64)
	return state, answers[0].Err("list the host's Debian packages")
}

func parseState(list, architecture, extendedStates string) *hostState {
	state := &hostState{architecture: architecture}
	automatic := map[string]bool{}
	for stanza := range strings.SplitSeq(extendedStates, "\n\n") {
		fields := parseStanza(stanza)
		automatic[state.canonical(fields["Package"]+":"+fields["Architecture"])] = fields["Auto-Installed"] == "1"
	}
	for _, line := range tool.Lines(list) {
		f := strings.Split(line, "\t")
		if len(f) != 5 {
			continue
		}
		p := debPackage{name: state.canonical(f[0] + ":" + f[1]), version: f[2], status: f[3][strings.LastIndexByte(f[3], ' ')+1:]}
		for provided := range strings.SplitSeq(f[4], ", ") {
			name, _, _ := strings.Cut(provided, " ")
			p.provides = append(p.provides, name)
		}
		p.automatic = automatic[p.name]
		state.packages = append(state.packages, p)
	}
	return state
}

func parseStanza(text string) map[string]string {
	fields := map[string]string{}
	for _, line := range tool.Lines(text) {
		name, v, _ := strings.Cut(line, ": ")
		fields[name] = v
	}
	return fields
}

func (h *hostState) canonical(name string) string {
	if short, architecture, _ := strings.Cut(name, ":"); architecture == h.architecture || architecture == "all" {
		return short
	}
	return name
}

// installed returns the package only if it is whole and configured.
func (h *hostState) installed(name string) *debPackage {
	for i, p := range h.packages {
		if p.name == name && p.status == "installed" {
			return &h.packages[i]
		}
	}
	return nil
}

// removals returns the packages that the specs name and that have left something to remove.
func (h *hostState) removals(specs []spec, purge bool) (names []string) {
	for _, p := range h.packages {
		if p.status == "not-installed" || p.status == "config-files" && !purge {
			continue
		}
		if slices.ContainsFunc(specs, func(s spec) bool { return matches(h.canonical(s.name), p.name) && s.accepts(p.version) }) {
			names = append(names, p.name)
		}
	}
	return names
}

// offer is what apt can install under a name. Its versions are newest first.
type offer struct {
	candidate string
	versions  []string
}

// parsePolicy reads the output of `apt-cache policy`.
func parsePolicy(text string) map[string]*offer {
	offers, current := map[string]*offer{}, &offer{}
	for _, line := range tool.Lines(text) {
		switch f := strings.Fields(strings.Replace(line, "***", "", 1)); {
		case len(f) == 1 && line[0] != ' ':
			current = &offer{}
			offers[strings.TrimSuffix(line, ":")] = current
		case len(f) == 2 && f[0] == "Candidate:" && f[1] != "(none)":
			current.candidate = f[1]
		case len(f) >= 2 && len(line) > 5 && line[4] == ' ' && line[5] != ' ' && (line[:4] == "    " || line[:4] == " ***"):
			current.versions = append(current.versions, f[0])
		}
	}
	return offers
}

// choose returns apt-get's operands. Each is a name that apt has listed, because
// apt-get takes an unknown one for a regular expression, and NAME- for a removal.
func (h *hostState) choose(specs []spec, offers map[string]*offer) (operands []string, err error) {
	for _, s := range specs {
		offered := offers[s.name]
		if offered == nil {
			return nil, noPackage(s.name)
		}
		if len(offered.versions) == 0 && s.operator == "" {
			if !slices.ContainsFunc(h.packages, func(p debPackage) bool { return p.status == "installed" && slices.Contains(p.provides, s.name) }) {
				operands = append(operands, s.name)
			}
			continue
		}
		version := offered.candidate
		if at := slices.IndexFunc(offered.versions, s.accepts); s.operator == "=" && at >= 0 {
			version = offered.versions[at]
		}
		has := h.installed(s.name)
		switch {
		case version != "" && s.accepts(version):
			if has == nil || has.version != version {
				operands = append(operands, s.name+"="+version)
			}
		case has == nil || !s.accepts(has.version):
			return nil, fmt.Errorf("no available installation candidate for %s%s%s; apt has %v", s.name, s.operator, s.version, offered.versions)
		}
	}
	return operands, nil
}

func noPackage(name string) error {
	return fmt.Errorf("No package matching '%s' is available", name) //nolint:staticcheck // Ansible's wording, which roles test for
}
