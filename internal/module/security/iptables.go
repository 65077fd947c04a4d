package security

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/tool"
	"kk.dev/kk/internal/value"
)

var iptablesSpec = module.Spec{
	Name: "iptables", Check: true,
	Summary: "Change the rules, chains and policies of the running packet filter.",
	Notes:   "Nothing is saved for the next boot. A value that starts with `!` is negated. It always waits for iptables' lock. Run on Debian 12.",
	Example: `- iptables:
    chain: INPUT
    protocol: tcp
    destination_port: "6443"
    jump: ACCEPT`,
}

type iptablesArgs struct {
	Table        string `arg:"table" choices:"filter,nat,mangle,raw,security" default:"filter" doc:"The table."`
	Chain        string `arg:"chain" doc:"The chain; only flush can do without."`
	State        string `arg:"state" choices:"present,absent" default:"present" doc:"Whether the rule exists or, without a rule, the chain."`
	Action       string `arg:"action" choices:"append,insert" default:"append" doc:"Where a missing rule goes."`
	Position     string `arg:"rule_num" doc:"The position to insert at."`
	Version      string `arg:"ip_version" choices:"ipv4,ipv6,both" default:"ipv4" doc:"Which filter."`
	Flush        bool   `arg:"flush" doc:"Remove all rules of the chain, or of the table."`
	Policy       string `arg:"policy" choices:"ACCEPT,DROP,QUEUE,RETURN" doc:"A built-in chain's policy."`
	ManageChains bool   `arg:"chain_management" doc:"Allow chains to be made and removed."`
	Wait         string `arg:"wait" doc:"Seconds to wait for the lock."`
	Numeric      bool   `arg:"numeric" doc:"Not needed: no names are looked up."`
	ruleArgs
}

func runIptables(ctx context.Context, task *module.Task, a *iptablesArgs) (module.Result, error) {
	if a.Flush && a.Policy != "" {
		return module.Result{}, errors.New(`"flush" and "policy" exclude each other`)
	}
	if a.Chain != "" || !a.Flush {
		if err := tool.Word("chain", a.Chain); err != nil {
			return module.Result{}, err
		}
	}
	result := module.Result{Data: value.NewMap("table", a.Table, "chain", a.Chain, "state", a.State, "ip_version", a.Version, "flush", a.Flush)}
	for _, program := range map[string][]string{"ipv4": {"iptables"}, "ipv6": {"ip6tables"}, "both": {"iptables", "ip6tables"}}[a.Version] {
		rule, err := a.words(program == "ip6tables")
		if err != nil {
			return module.Result{}, err
		}
		result.Data.Set("rule", strings.Join(rule, " "))
		call := tool.Words{program, "-t", a.Table, "-w"}
		call.If(a.Wait != "", a.Wait)
		commands, err := a.plan(ctx, task, call, rule)
		if err != nil {
			return module.Result{}, err
		}
		result.Changed = result.Changed || commands != nil
		result.Diffs = append(result.Diffs, tool.Diff(task, program, "", tool.Text(commands))...)
		if commands != nil && !task.Check {
			if err := tool.Do(ctx, task, "run "+program, tool.All(commands...)); err != nil {
				return module.Result{}, err
			}
		}
	}
	return result, nil
}

// plan returns the commands that are needed. Each is harmless to repeat.
func (a *iptablesArgs) plan(ctx context.Context, task *module.Task, call tool.Words, rule []string) (tool.Words, error) {
	var chain, commands tool.Words
	chain.If(a.Chain != "", a.Chain)
	on := func(verb string, more ...string) string {
		return call.Line(slices.Concat([]string{verb}, chain, more)...)
	}
	answers, err := tool.Probe(ctx, task, call.Line("-S"), on("-C", rule...))
	if err != nil {
		return nil, err
	}
	if err := answers[0].Err("list the table " + a.Table); err != nil {
		return nil, err
	}
	listed := func(prefix string) bool { return strings.Contains("\n"+answers[0].Stdout, "\n"+prefix) }
	exists, present := listed("-P "+a.Chain+" ") || listed("-N "+a.Chain+"\n"), a.State == "present"
	switch {
	case a.Flush:
		commands.If(a.Chain == "" && listed("-A ") || listed("-A "+a.Chain+" "), on("-F"))
	case a.Policy != "":
		commands.If(!listed("-P "+a.Chain+" "+a.Policy+"\n"), on("-P", a.Policy))
	case rule == nil && exists != present && !a.ManageChains:
		return nil, fmt.Errorf("no rule is given, and the chain %s is made or removed only with `chain_management: true`", a.Chain)
	case rule == nil:
		commands.If(present && !exists, on("-N"))
		commands.If(!present && exists, on("-X"))
	case !present:
		commands.If(answers[1].OK(), "{ while "+on("-C", rule...)+" 2>/dev/null; do "+on("-D", rule...)+" || exit; done; }")
	case !answers[1].OK():
		add := on("-A", rule...)
		if a.Action == "insert" {
			add = on("-I", append([]string{cmp.Or(a.Position, "1")}, rule...)...)
		}
		commands.If(!exists && a.ManageChains, on("-N"))
		commands = append(commands, "{ "+on("-C", rule...)+" 2>/dev/null || "+add+"; }")
	}
	return commands, nil
}
