package security

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/tool"
	"kk.dev/kk/internal/value"
)

var ufwSpec = module.Spec{
	Name: "ufw", Aliases: []string{"community.general.ufw"}, Check: true,
	Summary: "Change the rules, policies and state of the firewall ufw.",
	Notes: "A task that both allows a port and enables the firewall allows the port first. There is no `insert_relative_to`. " +
		"Returns `commands`. Run against ufw 0.36 on Debian 12.",
	Example: `- ufw:
    rule: allow
    port: "22"
    proto: tcp
    state: enabled`,
}

type ufwArgs struct {
	State     string `arg:"state" choices:"enabled,disabled,reloaded,reset" doc:"The firewall's state; reset disables it and forgets all rules."`
	Default   string `arg:"default,policy" choices:"allow,deny,reject" doc:"What happens to packets that no rule matches."`
	Direction string `arg:"direction" choices:"in,incoming,out,outgoing,routed" doc:"The direction of the rule or the policy; by default incoming."`
	Logging   string `arg:"logging" choices:"on,off,low,medium,high,full" doc:"How much is logged."`
	Rule      string `arg:"rule" choices:"allow,deny,limit,reject" doc:"What happens to the packets that the other arguments describe."`
	Delete    bool   `arg:"delete" doc:"Remove the rule."`
	Insert    int    `arg:"insert" doc:"The new rule's number."`
	Route     bool   `arg:"route" doc:"The rule is for forwarded packets."`
	Log       bool   `arg:"log" doc:"Log the connections that it matches."`
	From      string `arg:"from_ip,from,src" default:"any" doc:"The source's address or network."`
	FromPort  string `arg:"from_port" doc:"The source's port."`
	To        string `arg:"to_ip,to,dest" default:"any" doc:"The destination's address or network."`
	ToPort    string `arg:"to_port,port" doc:"The destination's port."`
	Protocol  string `arg:"proto,protocol" doc:"The protocol."`
	App       string `arg:"name,app" doc:"A profile in /etc/ufw/applications.d."`
	Interface string `arg:"interface,if" doc:"The interface, for the direction."`
	In        string `arg:"interface_in,if_in" doc:"The interface that packets come in by."`
	Out       string `arg:"interface_out,if_out" doc:"The interface that they leave by."`
	Comment   string `arg:"comment" doc:"A comment for the rule."`
}

func (a *ufwArgs) validate() error {
	switch {
	case a.State+a.Default+a.Logging+a.Rule == "":
		return errors.New(`ufw needs "state", "default", "logging" or "rule"`)
	case a.Rule != "" && a.Direction == "routed":
		return errors.New("for a rule, write `route: true` in place of `direction: routed`")
	case a.Interface != "" && a.Direction == "":
		return errors.New(`"interface" needs "direction"`)
	}
	given := []string{a.From, a.FromPort, a.To, a.ToPort, a.Protocol, a.App, a.Interface, a.In, a.Out}
	return errors.Join(tool.Operand("rule", slices.DeleteFunc(given, func(s string) bool { return s == "" })...), tool.OneLine("comment", a.Comment))
}

// way is the direction as a rule spells it, or routed.
func (a *ufwArgs) way() string {
	return strings.TrimSuffix(strings.TrimSuffix(a.Direction, "coming"), "going")
}

func (a *ufwArgs) rule() []string {
	var w tool.Words
	w.If(a.Route, "route")
	w.If(a.Delete, "delete")
	w.If(!a.Delete && a.Insert > 0, "insert", strconv.Itoa(a.Insert))
	w = append(w, a.Rule)
	w.If(a.Direction != "", a.way())
	w.If(a.Interface != "", "on", a.Interface)
	w.If(a.In != "", "in", "on", a.In)
	w.If(a.Out != "", "out", "on", a.Out)
	w.If(a.Log, "log")
	w = append(w, "from", cmp.Or(a.From, "any"))
	w.If(a.FromPort != "", "port", a.FromPort)
	w = append(w, "to", cmp.Or(a.To, "any"))
	w.If(a.ToPort != "", "port", a.ToPort)
	w.If(a.Protocol != "", "proto", a.Protocol)
	w.If(a.App != "", "app", a.App)
	w.If(a.Comment != "", "comment", a.Comment)
	return w
}

func runUFW(ctx context.Context, task *module.Task, a *ufwArgs) (module.Result, error) {
	if err := a.validate(); err != nil {
		return module.Result{}, err
	}
	probes := []string{"ufw status", "cat /etc/default/ufw /etc/ufw/ufw.conf", "", "cat /etc/ufw/user.rules", "cat /etc/ufw/user6.rules"}
	if a.Rule != "" {
		probes[2] = tool.Words{"ufw", "--dry-run"}.Line(a.rule()...)
	}
	answers, err := tool.Probe(ctx, task, probes...)
	if err != nil {
		return module.Result{}, err
	}
	if err := cmp.Or(answers[0].Err("ask ufw for its status"), answers[2].Err("use the rule")); err != nil {
		return module.Result{}, err
	}
	active, settings := strings.HasPrefix(answers[0].Text(), "Status: active"), tool.Lines(strings.ReplaceAll(answers[1].Stdout, `"`, ""))
	commands := a.plan(active, settings, rulesDiffer(answers[2].Stdout, answers[3].Stdout, answers[4].Stdout))
	result := module.Result{Changed: commands != nil, Data: value.NewMap("commands", []string(commands)), Diffs: tool.Diff(task, "ufw", "", tool.Text(commands))}
	if task.Check || !result.Changed {
		return result, nil
	}
	return result, tool.Do(ctx, task, "run ufw", tool.All(commands...))
}

// rulesDiffer compares the files that a dry run printed with those on the host.
// The dry run's own verdict is no use: it reports the deletion of a rule that does not exist.
func rulesDiffer(dryRun, ipv4, ipv6 string) bool {
	rules := func(text string) []string {
		return slices.DeleteFunc(tool.Lines(text), func(line string) bool { return !strings.HasPrefix(line, "### tuple ###") })
	}
	var current tool.Words
	current.If(strings.Contains(dryRun, ":ufw-user-input "), rules(ipv4)...)
	current.If(strings.Contains(dryRun, ":ufw6-user-input "), rules(ipv6)...)
	return !slices.Equal(current, rules(dryRun))
}

// plan returns the commands that are needed, given the lines of ufw's settings.
func (a *ufwArgs) plan(active bool, settings []string, ruleChanges bool) (commands tool.Words) {
	ufw, reset := tool.Words{"ufw"}, a.State == "reset"
	has := func(setting string) bool { return !reset && slices.Contains(settings, setting) }
	commands.If(reset, ufw.Line("--force", "reset"))
	commands.If(a.Rule != "" && (reset || ruleChanges), ufw.Line(a.rule()...))

	way := cmp.Or(a.way(), "in")
	chain := map[string]string{"in": "INPUT", "out": "OUTPUT", "routed": "FORWARD"}[way]
	target := map[string]string{"allow": "ACCEPT", "deny": "DROP", "reject": "REJECT"}[a.Default]
	commands.If(a.Default != "" && !has("DEFAULT_"+chain+"_POLICY="+target),
		ufw.Line("default", a.Default, map[string]string{"in": "incoming", "out": "outgoing", "routed": "routed"}[way]))

	logs := has("LOGLEVEL="+a.Logging) || a.Logging == "on" && !has("LOGLEVEL=off")
	commands.If(a.Logging != "" && !logs, ufw.Line("logging", a.Logging))
	commands.If(a.State == "enabled" && !active, ufw.Line("--force", "enable"))
	commands.If(a.State == "disabled" && (active || has("ENABLED=yes")), ufw.Line("disable"))
	commands.If(a.State == "reloaded", ufw.Line("reload"))
	return commands
}
