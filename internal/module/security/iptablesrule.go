package security

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"kk.dev/kk/internal/module/tool"
	"kk.dev/kk/internal/value"
)

// ruleArgs describe one rule of iptables.
type ruleArgs struct {
	Protocol      string     `arg:"protocol" doc:"The protocol."`
	Source        string     `arg:"source" doc:"The source's address or network."`
	Destination   string     `arg:"destination" doc:"The destination's address or network."`
	In            string     `arg:"in_interface" doc:"The interface that packets come in by."`
	Out           string     `arg:"out_interface" doc:"The interface that they leave by."`
	SourcePort    string     `arg:"source_port" doc:"A port, or FIRST:LAST."`
	Port          string     `arg:"destination_port" doc:"A port, or FIRST:LAST."`
	Ports         []string   `arg:"destination_ports" doc:"Several ports or ranges."`
	Match         []string   `arg:"match" doc:"Extensions to load; those that other arguments need are loaded anyway."`
	States        []string   `arg:"ctstate" doc:"Connection states, such as ESTABLISHED."`
	SYN           string     `arg:"syn" choices:"ignore,match,negate" default:"ignore" doc:"Match packets that open a connection, or all others."`
	TCPFlags      *value.Map `arg:"tcp_flags" doc:"Lists of the flags to examine (flags) and of those that must be set (flags_set)."`
	ICMPType      string     `arg:"icmp_type" doc:"The ICMP type."`
	SourceRange   string     `arg:"src_range" doc:"Source addresses, as FIRST-LAST."`
	Range         string     `arg:"dst_range" doc:"Destination addresses, as FIRST-LAST."`
	Set           string     `arg:"match_set" doc:"An ipset."`
	SetFlags      string     `arg:"match_set_flags" doc:"What is looked up in it, such as src or src,dst."`
	Limit         string     `arg:"limit" doc:"The highest rate, such as 3/minute."`
	Burst         string     `arg:"limit_burst" doc:"The burst that the rate allows."`
	User          string     `arg:"uid_owner" doc:"The sending user."`
	Group         string     `arg:"gid_owner" doc:"The sending group."`
	Comment       string     `arg:"comment" doc:"A comment, which is part of the rule."`
	Jump          string     `arg:"jump" doc:"The target."`
	Goto          string     `arg:"goto" doc:"A chain to continue in, without returning."`
	RejectWith    string     `arg:"reject_with" doc:"The answer of REJECT, which it implies."`
	LogPrefix     string     `arg:"log_prefix" doc:"The prefix of LOG, which it implies."`
	LogLevel      string     `arg:"log_level" doc:"The level of LOG, which it implies."`
	ToSource      string     `arg:"to_source" doc:"The address of SNAT."`
	ToDestination string     `arg:"to_destination" doc:"The address of DNAT."`
	ToPorts       string     `arg:"to_ports" doc:"The ports of REDIRECT or MASQUERADE."`
	Gateway       string     `arg:"gateway" doc:"The gateway of TEE."`
	DSCP          string     `arg:"set_dscp_mark" doc:"The mark of DSCP."`
	DSCPClass     string     `arg:"set_dscp_mark_class" doc:"The class of DSCP."`
}

// ruleWords is a rule under construction. iptables gives an option to the extension that was loaded last.
type ruleWords struct {
	tool.Words
	loaded []string
}

// test adds an option that can be negated, after the extension that it belongs to.
func (w *ruleWords) test(extension, option, operand string) {
	if operand == "" {
		return
	}
	w.load(extension)
	operand, negated := strings.CutPrefix(operand, "!")
	w.If(negated, "!")
	w.Words = append(w.Words, option, strings.TrimSpace(operand))
}

func (w *ruleWords) text(option, operand string) { w.If(operand != "", option, operand) }

func (w *ruleWords) load(extension string) {
	if extension != "" && !slices.Contains(w.loaded, extension) {
		w.Words, w.loaded = append(w.Words, "-m", extension), append(w.loaded, extension)
	}
}

// words puts the extensions in the order that Ansible does, since iptables takes a rule with another order for another rule.
func (a *ruleArgs) words(ipv6 bool) ([]string, error) {
	var w ruleWords
	w.test("", "-p", a.Protocol)
	w.test("", "-s", a.Source)
	w.test("", "-d", a.Destination)
	w.test("", "-i", a.In)
	w.test("", "-o", a.Out)
	for _, extension := range a.Match {
		w.load(extension)
	}
	if a.TCPFlags != nil {
		examined, err := value.ToStrings(a.TCPFlags.At("flags"))
		set, setErr := value.ToStrings(a.TCPFlags.At("flags_set"))
		if err != nil || setErr != nil || len(examined) == 0 || len(set) == 0 {
			return nil, errors.New(`"tcp_flags" needs the lists flags and flags_set`)
		}
		w.Words = append(w.Words, "--tcp-flags", strings.Join(examined, ","), strings.Join(set, ","))
	}
	w.test("multiport", "--dports", strings.Join(a.Ports, ","))
	w.test("", "--source-port", a.SourcePort)
	w.test("", "--destination-port", a.Port)
	w.If(a.SYN == "negate", "!")
	w.If(a.SYN != "ignore", "--syn")
	if slices.Contains(a.Match, "state") && !slices.Contains(a.Match, "conntrack") {
		w.test("state", "--state", strings.Join(a.States, ","))
	} else {
		w.test("conntrack", "--ctstate", strings.Join(a.States, ","))
	}
	w.test("iprange", "--src-range", a.SourceRange)
	w.test("iprange", "--dst-range", a.Range)
	if (a.Set == "") != (a.SetFlags == "") {
		return nil, errors.New(`"match_set" and "match_set_flags" go together`)
	}
	w.test("set", "--match-set", a.Set)
	w.If(a.Set != "", a.SetFlags)
	w.test("limit", "--limit", a.Limit)
	w.test("limit", "--limit-burst", a.Burst)
	w.test("owner", "--uid-owner", a.User)
	w.test("owner", "--gid-owner", a.Group)
	w.test("", map[bool]string{false: "--icmp-type", true: "--icmpv6-type"}[ipv6], a.ICMPType)
	if a.Comment != "" {
		w.load("comment")
		w.text("--comment", a.Comment)
	}
	a.addTarget(&w)
	return w.Words, nil
}

func (a *ruleArgs) addTarget(w *ruleWords) {
	implied := ""
	if a.RejectWith != "" {
		implied = "REJECT"
	} else if a.LogPrefix != "" || a.LogLevel != "" {
		implied = "LOG"
	}
	w.text("-j", cmp.Or(a.Jump, implied))
	w.text("-g", a.Goto)
	w.text("--reject-with", a.RejectWith)
	w.text("--log-prefix", a.LogPrefix)
	w.text("--log-level", a.LogLevel)
	w.text("--to-source", a.ToSource)
	w.text("--to-destination", a.ToDestination)
	w.text("--to-ports", a.ToPorts)
	w.text("--gateway", a.Gateway)
	w.text("--set-dscp", a.DSCP)
	w.text("--set-dscp-class", a.DSCPClass)
}
