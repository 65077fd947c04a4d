package security

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/remote"
	"kk.dev/kk/internal/module/tool"
	"kk.dev/kk/internal/value"
)

var capabilitiesSpec = module.Spec{
	Name: "capabilities", Aliases: []string{"community.general.capabilities"}, Check: true,
	Summary: "Give a program a Linux capability, or take it away.",
	Notes:   "The host needs getcap and setcap. `+ep` and `=ep` mean the same, so either changes the file only once. Run on Debian 12.",
	Example: `- capabilities:
    path: /usr/local/bin/proxy
    capability: cap_net_bind_service+ep`,
}

type capabilitiesArgs struct {
	Path       string `arg:"path,key" required:"true" doc:"The program."`
	Capability string `arg:"capability,cap" required:"true" doc:"The capability, with its flags if it is to be present."`
	State      string `arg:"state" choices:"present,absent" default:"present" doc:"Whether the program has it."`
}

// capabilitySet holds each capability's flags, out of e, i and p and in that order.
type capabilitySet map[string]string

// apply reads clauses in the form of cap_from_text(3).
func (s capabilitySet) apply(text string) error {
	clause, operation := regexp.MustCompile(`^(cap_\w+(?:,cap_\w+)*)((?:[=+-][eip]*)+)$`), regexp.MustCompile(`[=+-][eip]*`)
	for word := range strings.FieldsSeq(strings.TrimPrefix(strings.ToLower(text), "= ")) {
		m := clause.FindStringSubmatch(word)
		if m == nil {
			return fmt.Errorf("%q is not a capability with flags, such as cap_net_raw+ep", word)
		}
		for name := range strings.SplitSeq(m[1], ",") {
			for _, op := range operation.FindAllString(m[2], -1) {
				s[name] = strings.Map(func(flag rune) rune {
					if named := strings.ContainsRune(op, flag); named && op[0] != '-' || !named && op[0] != '=' && strings.ContainsRune(s[name], flag) {
						return flag
					}
					return -1
				}, "eip")
			}
		}
	}
	maps.DeleteFunc(s, func(_, flags string) bool { return flags == "" })
	return nil
}

func (s capabilitySet) String() string {
	var clauses []string
	for _, name := range slices.Sorted(maps.Keys(s)) {
		clauses = append(clauses, name+"="+s[name])
	}
	return strings.Join(clauses, " ")
}

func runCapabilities(ctx context.Context, task *module.Task, a *capabilitiesArgs) (module.Result, error) {
	if err := errors.Join(tool.Operand("path", a.Path), tool.Word("capability", a.Capability)); err != nil {
		return module.Result{}, err
	}
	answers, err := tool.Probe(ctx, task, remote.Argv("test", "-f", a.Path, "-a", "!", "-L", a.Path), remote.Argv("getcap", a.Path))
	if err != nil {
		return module.Result{}, err
	}
	if !answers[0].OK() {
		return module.Result{}, fmt.Errorf("%s is not a regular file", a.Path)
	}
	set := capabilitySet{}
	if err := errors.Join(answers[1].Err("run getcap"), set.apply(strings.TrimSpace(strings.TrimPrefix(answers[1].Stdout, a.Path)))); err != nil {
		return module.Result{}, err
	}
	before, names := set.String(), a.Capability[:strings.IndexAny(a.Capability+"=", "=+-")]
	change := names + "="
	if a.State == "present" {
		change += " " + a.Capability
	}
	if err := set.apply(change); err != nil {
		return module.Result{}, err
	}
	after := set.String()
	result := module.Result{Changed: before != after, Data: value.NewMap("state", a.State), Diffs: tool.Diff(task, a.Path, before+"\n", after+"\n")}
	if task.Check || !result.Changed {
		return result, nil
	}
	if after == "" {
		after = "-r"
	}
	return result, tool.Do(ctx, task, "set the capabilities of "+a.Path, remote.Argv("setcap", after, a.Path))
}
