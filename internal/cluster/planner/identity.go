package planner

import (
	"cmp"
	"maps"
	"slices"

	"kk.dev/kk/internal/cluster/facts"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

// Identify returns the cluster's ID, from the hosts' records and the store. It is empty if a new cluster is to be made.
// It may be called before the API is asked; Make has the last word.
func Identify(in Input) string {
	if in.ID == "" {
		if ids := recordedIDs(in); len(ids) > 0 {
			return ids[0]
		}
		return ""
	}
	// A load balancer may lead to control planes that kk does not know.
	if in.Delete || answers(in.Cluster) || in.Cluster == nil && in.Spec.Endpoint.LoadBalancer != "" {
		return in.ID
	}
	var claimed, ended bool
	for _, h := range listHosts(in) {
		if !h.reachable() || h.moved() {
			return in.ID
		}
		ended = ended || h.machine != nil && h.machine.Status.Joined
		switch r := h.facts.Record; {
		case r == nil || r.ClusterID != in.ID:
		case r.Stage == facts.Resetting:
			ended = true
		case r.Stage == facts.Initializing || holdsCluster(h.facts):
			return in.ID
		default:
			claimed = true
		}
	}
	// The keys of a cluster that has ended are not used again: a node that was never reset would trust the new one.
	if claimed && !ended {
		return in.ID
	}
	return ""
}

// recordedIDs returns the clusters of this name of which a host holds a part or the keys, the most common first.
func recordedIDs(in Input) []string {
	hosts := map[string]int{}
	for _, h := range listHosts(in) {
		if r := h.facts.Record; r != nil && r.ClusterName == in.Name && r.Stage != facts.Resetting && (holdsCluster(h.facts) || len(h.facts.Keys) > 0) {
			hosts[r.ClusterID]++
		}
	}
	return slices.SortedFunc(maps.Keys(hosts), func(a, b string) int {
		return cmp.Or(hosts[b]-hosts[a], cmp.Compare(a, b))
	})
}

// holdsCluster reports whether a host with a record shows that its cluster has run.
func holdsCluster(h *facts.Host) bool {
	switch h.Record.Stage {
	case facts.Claimed, facts.Prepared, facts.Initializing:
		return h.EtcdData
	case facts.Resetting:
		return false
	}
	return true
}

func answers(c *facts.Cluster) bool { return c != nil && c.Unreachable == "" }

// lives reports whether the cluster is seen to have got past its first control plane's initialisation.
func (p *planner) lives() bool {
	founders := map[string]bool{}
	for _, h := range p.hosts {
		switch r := h.facts.Record; {
		case r == nil || r.ClusterID != p.id:
		case r.Stage == facts.Initializing:
			founders[r.Node] = true
		case holdsCluster(h.facts):
			return true
		}
	}
	return answers(p.Cluster) && (len(founders) == 0 || slices.ContainsFunc(p.Cluster.Nodes, func(n facts.Node) bool { return !founders[n.Name] }))
}

// witnesses returns the hosts that could not be seen, and may hold the cluster.
// A control plane counts even if it is not known to have joined: kk may have been killed as it did.
func (p *planner) witnesses() []*host {
	return p.filter(func(h *host) bool {
		if h.reachable() && !h.moved() {
			return false
		}
		return !h.reachable() && h.controlPlane() ||
			h.machine != nil && (h.machine.Status.Joined || h.machine.Spec.Host.Role == v1alpha1.RoleControlPlane)
	})
}
