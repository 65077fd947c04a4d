package planner

import (
	"cmp"
	"slices"

	"kk.dev/kk/internal/cluster/facts"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

// mayRunPods reports whether the host's Node may have pods that deserve a drain.
func (h *host) mayRunPods() bool {
	if h.node == nil || h.nodeElsewhere() {
		return false
	}
	return h.state == absent || h.state == settled || h.state == spent && (h.at(facts.Joined) || h.at(facts.Joining))
}

// lingers reports whether a departing host is still of use, and so goes only once the new ones are in.
func (h *host) lingers() bool {
	return h.serves() || h.leaving() && h.mayRunPods() && (h.reachable() || h.node.Ready)
}

// removeDead clears away what the cluster knows of hosts that are dead, wiped or half joined, and all that would block a join.
func (p *planner) removeDead() {
	dead := p.filter(func(h *host) bool { return h.departing() && !h.lingers() })
	for _, h := range dead {
		if h.mayRunPods() {
			h.drained = p.drain(h, nil)
		}
	}

	type removal struct {
		facts.Member
		host *host
	}
	var removals []removal
	changes := slices.ContainsFunc(p.hosts, (*host).changesEtcd)
	consider := func(h *host, m facts.Member) {
		switch {
		case h != nil && h.departing() && (!works(m) || !h.serves()):
			removals = append(removals, removal{m, h})
		case votes(m):
		case changes:
			removals = append(removals, removal{m, &host{}})
		default:
			p.warn("", "StrayEtcdMember", "the etcd member "+m.String()+" has not finished joining", "leave it: kk removes it when the control planes next change")
		}
	}
	for _, m := range p.unowned {
		consider(nil, m)
	}
	for _, h := range p.hosts {
		for _, m := range h.members {
			consider(h, m)
		}
	}
	// Removing a member that is down can only help the quorum.
	slices.SortStableFunc(removals, func(a, b removal) int { return cmp.Compare(worth(a.Member), worth(b.Member)) })
	for _, r := range removals {
		r.host.left = p.leave(r.host.Name, r.Member, r.host.drained)
		// A half-joined member may be kk's only way to the API.
		if works(r.Member) && !slices.ContainsFunc(p.hosts, (*host).serves) {
			p.needBackend()
		}
	}

	for _, h := range dead {
		p.erase(h)
		p.forget(h)
	}
}

func worth(m facts.Member) int {
	if works(m) {
		return 1
	}
	return 0
}

// removeLive drains and removes the working nodes that have left the spec, once all that replaces them is in place.
func (p *planner) removeLive(network, labelled steps) {
	hosts := p.filter(func(h *host) bool { return h.leaving() && h.lingers() })
	if len(hosts) == 0 {
		return
	}
	// The drains share one list, which keeps the plan linear in size. Those that leave may have the only stock.
	ready := merge(network, labelled, p.gather(func(h *host) steps { return slices.Concat(h.joined, h.updated, h.stocked) }))
	var drains steps
	for _, h := range hosts {
		if h.mayRunPods() {
			h.drained = p.drain(h, ready)
			drains = append(drains, h.drained...)
		}
	}
	for _, h := range hosts {
		if h.serves() {
			// A node that is leaving gets no new backends, and needs the API until it is drained.
			p.leaveLive(h, ready, drains)
			p.needBackend()
		}
		p.erase(h)
		p.forget(h)
	}
}

func (p *planner) leaveLive(h *host, after ...steps) {
	for _, m := range h.members {
		if works(m) {
			h.left = p.leave(h.Name, m, after...)
		}
	}
}

func (p *planner) drain(h *host, after steps) steps {
	step := Step{Step: v1alpha1.Step{Action: v1alpha1.ActionDrain, Host: h.Name, Detail: "move its pods to other nodes"}, After: after}
	// A budget must not keep a dead node in the cluster: its pods are gone already.
	if !h.reachable() && !h.node.Ready {
		step.Detail, step.Optional = "it is down: evict what pods it had", true
	}
	return p.append(step)
}

// erase resets a host that is spent, or that leaves.
func (p *planner) erase(h *host) {
	switch {
	case h.leaving() && (h.state == spent || h.state == settled):
		h.erased = p.add(v1alpha1.ActionReset, h.Name, "erase the cluster from it: it is no longer in the file", h.drained, h.left)
	case h.state == spent:
		h.erased = p.add(v1alpha1.ActionReset, h.Name, "start afresh: "+h.why, h.drained, h.left)
	}
}

// forget comes last, so that a removal which is cut off is found again by its KKMachine.
func (p *planner) forget(h *host) {
	var detail string
	switch {
	case h.leaving() && h.node != nil:
		detail = "delete its Node and its KKMachine"
	case h.leaving():
		detail = "delete its KKMachine"
	case h.node != nil:
		detail = "delete its old Node, so that it can join again"
	default:
		return
	}
	h.forgotten = p.add(v1alpha1.ActionForget, h.Name, detail, h.drained, h.left, h.erased, p.api)
}
