package inventory

import (
	"cmp"
	"slices"

	"kk.dev/kk/internal/value"
)

// derived is what is worked out on demand, and forgotten at each change.
type derived struct {
	members map[*group][]string
	depths  map[*group]int
	groups  *value.Map
	vars    map[string]mergedVars
}

// Has reports whether name is a host of the inventory, or stands for the implicit localhost.
func (inv *Inventory) Has(name string) bool {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	_, known := inv.find(name)
	return known
}

// Hosts returns the hosts of the group "all", which does not hold the implicit localhost.
func (inv *Inventory) Hosts() []string {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	return slices.Clone(inv.members(inv.groups[All]))
}

// Groups returns the variable `groups`: the list of hosts for each group.
func (inv *Inventory) Groups() *value.Map {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	if inv.derived.groups == nil {
		inv.derived.groups = &value.Map{}
		for _, g := range inv.groupOrder {
			inv.derived.groups.Set(g.name, inv.members(g))
		}
	}
	return inv.derived.groups
}

// GroupNames returns the variable `group_names`: a host's groups but "all", sorted.
func (inv *Inventory) GroupNames(name string) []string {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	h, _ := inv.find(name)
	return sortedNames(inv.groupsOf(h))
}

func sortedNames(groups []*group) []string {
	names := make([]string, len(groups))
	for i, g := range groups {
		names[i] = g.name
	}
	slices.Sort(names)
	return names
}

// walk returns start and every group that next leads to, once each, nearest first.
func walk(start []*group, next func(*group) []*group) []*group {
	found := slices.Clone(start)
	seen := map[*group]bool{}
	for _, g := range start {
		seen[g] = true
	}
	for i := 0; i < len(found); i++ {
		for _, g := range next(found[i]) {
			if !seen[g] {
				seen[g] = true
				found = append(found, g)
			}
		}
	}
	return found
}

func lineage(groups []*group) []*group {
	return walk(groups, func(g *group) []*group { return g.parents })
}

func (g *group) isBuiltin() bool { return g.name == All || g.name == Ungrouped }

func (h *host) isUngrouped() bool {
	return !h.implicit && !slices.ContainsFunc(h.groups, func(g *group) bool { return !g.isBuiltin() })
}

// groupsOf returns a host's groups but "all", each before those whose variables outrank its own.
func (inv *Inventory) groupsOf(h *host) []*group {
	direct := slices.DeleteFunc(slices.Clone(h.groups), (*group).isBuiltin)
	if h.isUngrouped() && inv.hosts[h.name] == h {
		direct = append(direct, inv.groups[Ungrouped])
	}
	groups := slices.DeleteFunc(lineage(direct), func(g *group) bool { return g.name == All })
	slices.SortFunc(groups, func(a, b *group) int {
		return cmp.Or(cmp.Compare(inv.depth(a), inv.depth(b)), cmp.Compare(a.priority, b.priority), cmp.Compare(a.name, b.name))
	})
	return groups
}

// depth is the length of the longest way down from "all".
func (inv *Inventory) depth(g *group) int {
	depth, known := inv.derived.depths[g]
	if known || g.name == All {
		return depth
	}
	for _, parent := range g.parents {
		depth = max(depth, inv.depth(parent))
	}
	if inv.derived.depths == nil {
		inv.derived.depths = map[*group]int{}
	}
	inv.derived.depths[g] = depth + 1
	return depth + 1
}

// members returns a group's own hosts, then its children's, then their children's.
func (inv *Inventory) members(g *group) []string {
	names, known := inv.derived.members[g]
	if known {
		return names
	}
	seen := map[*host]bool{}
	for _, part := range walk([]*group{g}, inv.childrenOf) {
		for _, h := range inv.ownHosts(part) {
			if !seen[h] && (!h.implicit || g.name != All) {
				seen[h] = true
				names = append(names, h.name)
			}
		}
	}
	if inv.derived.members == nil {
		inv.derived.members = map[*group][]string{}
	}
	inv.derived.members[g] = names
	return names
}

// childrenOf gives "all" the groups that have no parent.
func (inv *Inventory) childrenOf(g *group) []*group {
	if g.name != All {
		return g.children
	}
	orphans := slices.DeleteFunc(slices.Clone(inv.groupOrder), func(g *group) bool { return len(g.parents) > 0 })
	return slices.Concat(g.children, orphans)
}

// ownHosts gives "ungrouped" exactly the hosts that have no other group. It may repeat one.
func (inv *Inventory) ownHosts(g *group) []*host {
	if g.name != Ungrouped {
		return g.hosts
	}
	return slices.DeleteFunc(slices.Concat(g.hosts, inv.hostOrder), func(h *host) bool { return !h.isUngrouped() })
}
