package planner

import (
	"maps"
	"slices"

	"kk.dev/kk/pkg/apis/v1alpha1"
)

// installNetwork applies the pod network as soon as the API answers, so that nodes are Ready as they join.
func (p *planner) installNetwork(installed map[string]string) steps {
	var last steps
	for _, addon := range p.Addons {
		if addon.Network {
			// Nodes may need a new release's image first.
			last = p.install(addon, installed, last, p.api, p.gather(func(h *host) steps { return h.updated }))
		}
	}
	return last
}

// installOthers applies the other add-ons in order, once the nodes have joined and have their images.
// None waits for a node to be Ready, as one of them may be the pod network.
func (p *planner) installOthers(installed map[string]string, network, labelled steps) {
	if p.Artifacts == nil {
		return
	}
	// A dead node goes first, or its DaemonSet pods would be waited for.
	nodes := merge(network, labelled, p.gather(func(h *host) steps { return slices.Concat(h.joined, h.updated, h.forgotten) }))

	// What is unwanted goes first: an add-on that was renamed has the same objects.
	var last steps
	for _, name := range slices.Sorted(maps.Keys(installed)) {
		if !slices.ContainsFunc(p.Addons, func(a Addon) bool { return a.Name == name }) {
			last = p.append(Step{Step: v1alpha1.Step{Action: v1alpha1.ActionUninstall, Addon: name, Detail: "it is no longer in the file"}, After: last})
		}
	}
	for _, addon := range p.Addons {
		if !addon.Network {
			last = p.install(addon, installed, last, nodes)
		}
	}
}

// install returns the add-on's step, or previous if it needs none.
func (p *planner) install(addon Addon, installed map[string]string, previous steps, after ...steps) steps {
	var detail string
	switch revision, begun := installed[addon.Name]; {
	case !begun:
		detail = "install it"
	case revision == "":
		detail = "finish installing it"
	case revision != addon.Revision:
		detail = "it has changed"
	default:
		return previous
	}
	return p.append(Step{Step: v1alpha1.Step{Action: v1alpha1.ActionInstall, Addon: addon.Name, Detail: detail}, After: merge(previous, merge(after...))})
}
