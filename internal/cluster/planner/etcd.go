package planner

import (
	"fmt"
	"slices"

	"kk.dev/kk/internal/cluster/facts"
	"kk.dev/kk/internal/suggest"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

// tally is etcd as it will be after the steps planned so far.
type tally struct {
	voters, healthy int
	// serving counts the spec's working control planes: the live ones among the nodes' backends.
	serving int
	// last is the latest change of members. Each waits for the one before.
	last steps
	// ailing are the voters that are down and stay members.
	ailing []ailing
	// refused is set once a change is, as those after it would only be refused for the same cause.
	refused bool
}

type ailing struct {
	facts.Member
	// host is nil if the member belongs to none.
	host *host
}

// votes reports whether a member has finished joining.
func votes(m facts.Member) bool { return !m.Learner && m.Name != "" }
func works(m facts.Member) bool { return votes(m) && m.Healthy }

func quorum(voters int) int { return voters/2 + 1 }

func (p *planner) etcdKnown() bool { return answers(p.Cluster) && p.Cluster.EtcdUnknown == "" }

// serves reports whether the host is a working control plane. One whose join did not finish is not relied on.
func (h *host) serves() bool {
	return slices.ContainsFunc(h.members, works) && !h.at(facts.Joining)
}

// serving is what the host adds to tally.serving.
func (h *host) serving() int {
	if h.wanted && h.controlPlane() && h.serves() {
		return 1
	}
	return 0
}

// changesEtcd reports whether the host is to become a member, or may be one and is to stop.
func (h *host) changesEtcd() bool {
	return h.departing() && (h.controlPlane() || len(h.members) > 0 ||
		h.node != nil && h.node.Role == v1alpha1.RoleControlPlane ||
		h.state != blank && h.state != foreign && h.facts.Record != nil && h.facts.Record.Role == v1alpha1.RoleControlPlane)
}

// countEtcd takes the tally, and reports whether planning can go on.
func (p *planner) countEtcd() bool {
	if !p.etcdKnown() {
		return p.withoutEtcd()
	}
	for _, m := range p.Cluster.Members {
		if !m.Learner {
			p.etcd.voters++
		}
		if works(m) {
			p.etcd.healthy++
		}
	}
	note := func(h *host, members []facts.Member) {
		for _, m := range members {
			if votes(m) && !m.Healthy {
				p.etcd.ailing = append(p.etcd.ailing, ailing{m, h})
			}
		}
	}
	note(nil, p.unowned)
	sound := true
	for _, h := range p.hosts {
		p.etcd.serving += h.serving()
		if !h.departing() {
			note(h, h.members)
		}
		if h.arriving() {
			sound = p.checkVacant(h) && sound
		}
	}
	for _, a := range p.etcd.ailing {
		// An unreachable host has its warning already.
		if a.host == nil || a.host.state != absent {
			p.warn(a.hostName(), "EtcdMemberDown", fmt.Sprintf("the etcd member %s is down", a.Member), a.remedy())
		}
	}
	return sound
}

// checkVacant refuses a new host whose name or address is that of a working member that does not run there.
func (p *planner) checkVacant(h *host) bool {
	for _, m := range p.Cluster.Members {
		own := m.Address == h.Address && (h.at(facts.Joining) || h.at(facts.Joined))
		if works(m) && !own && (m.Name == h.Name || m.Address == h.Address) {
			p.refuse(h.Name, "MemberInUse", fmt.Sprintf("the etcd member %s works, and is another machine", m),
				"give the new host a name and an address of its own; if the old one has only just stopped, try again")
			return false
		}
	}
	return true
}

// withoutEtcd allows all that leaves the members as they are.
func (p *planner) withoutEtcd() bool {
	message := "etcd's members could not be listed: " + p.Cluster.EtcdUnknown
	const remedy = "look at the etcd pods in kube-system, and apply again"
	if hosts := p.filter((*host).changesEtcd); len(hosts) > 0 {
		p.refuse("", "EtcdUnknown", message+"; so these control planes cannot join or leave: "+suggest.List(names(hosts)), remedy)
		return false
	}
	p.warn("", "EtcdUnknown", message, remedy)
	p.etcd.serving = len(p.filter(func(h *host) bool { return h.staying() && h.controlPlane() && h.node != nil && h.node.Ready }))
	return true
}

// leave removes a member, unless that would cost the quorum.
func (p *planner) leave(name string, m facts.Member, after ...steps) steps {
	t := &p.etcd
	voters, healthy := t.voters, t.healthy
	kind := "learner"
	if !m.Learner {
		voters, kind = voters-1, "dead member"
	}
	if works(m) {
		healthy, kind = healthy-1, "member"
	}
	switch {
	case t.refused:
	case t.healthy < quorum(t.voters):
		t.refused = true
		p.refuse(name, "QuorumLoss", fmt.Sprintf("the member %s cannot leave etcd: only %d of %d are healthy, which is no quorum", m, t.healthy, t.voters),
			"bring the other control planes back first")
	case healthy < quorum(voters):
		t.refused = true
		p.refuse(name, "QuorumLoss", fmt.Sprintf("removing the member %s would leave etcd without a quorum: %d healthy of %d", m, healthy, voters),
			"first bring back or remove the control planes that are down")
	}
	t.voters, t.healthy = voters, healthy
	t.last = p.add(v1alpha1.ActionLeaveEtcd, name, fmt.Sprintf("remove the %s %s from etcd", kind, m), merge(after...), t.last)
	p.steps[t.last[0]].MemberID = m.ID
	return t.last
}

// admit counts a new member, and returns the steps that bring back members which are down.
// kubeadm adds none until all are healthy.
func (p *planner) admit(h *host) steps {
	var revived steps
	for _, a := range p.etcd.ailing {
		if a.host != nil && a.host.revivable() {
			revived = append(revived, a.host.updated...)
			continue
		}
		p.etcd.refused = true
		p.refuse(h.Name, "EtcdUnhealthy", fmt.Sprintf("it cannot join as a control plane while the etcd member %s is down", a.Member), a.remedy())
	}
	p.etcd.ailing = nil
	p.etcd.voters++
	p.etcd.healthy = p.etcd.voters
	return revived
}

// needBackend refuses to point nodes at control planes of which none works.
func (p *planner) needBackend() {
	if p.etcd.serving == 0 && !p.etcd.refused {
		p.etcd.refused = true
		p.refuse("", "NoLiveControlPlane", "none of the control planes in the file is working, so nodes would lose the API",
			"keep a working one in spec.hosts until another is back")
	}
}

func (a ailing) hostName() string {
	if a.host == nil {
		return ""
	}
	return a.host.Name
}

func (a ailing) remedy() string {
	if a.host == nil {
		return "bring it back; or, to remove it, apply a file that lists it and no new control plane, and then one without it"
	}
	return "bring it back, or take " + a.host.Name + " out of spec.hosts"
}
