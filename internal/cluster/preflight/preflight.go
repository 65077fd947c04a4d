// Package preflight finds, from what was observed, all that would keep hosts from becoming nodes. It touches nothing.
package preflight

import (
	"fmt"
	"strings"

	"kk.dev/kk/internal/bundle"
	"kk.dev/kk/internal/cluster/facts"
	"kk.dev/kk/internal/cluster/nodeconfig"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

// Input is what is checked.
type Input struct {
	// Spec is resolved.
	Spec *v1alpha1.KKClusterSpec
	// Artifacts may be nil, which leaves out the checks that need it.
	Artifacts *bundle.Manifest
	// Hosts are those of the spec that answered, and that belong to no other cluster.
	Hosts []Host
	// Running is true if the cluster exists.
	Running bool
}

// Host is an entry of the spec, and what was seen of it.
type Host struct {
	v1alpha1.ClusterHost
	Facts *facts.Host
	// Config is nil if none could be worked out.
	Config *nodeconfig.Config
	// New is true unless the host is a node and stays one. What is wrong with a node is at most a warning.
	New bool
}

// Check returns every problem, those of single hosts first.
func Check(in Input) []v1alpha1.Problem {
	c := &checker{Input: in, needsCgroupV2: needsCgroupV2(in.Spec), ranges: ranges(in.Spec)}
	for _, h := range in.Hosts {
		c.anyNew = c.anyNew || h.New
		c.architecture(h)
		c.disk(h)
		if h.New {
			c.system(h)
			c.resources(h)
			c.software(h)
			c.glibc(h)
			c.address(h)
			c.ports(h)
			c.api(h)
			c.networks(h)
			c.resolver(h)
		}
	}
	c.clocks()
	c.twins()
	c.productUUIDs()
	c.artifacts()
	return c.problems
}

type checker struct {
	Input
	needsCgroupV2, anyNew bool
	ranges                []clusterRange
	problems              []v1alpha1.Problem
}

type severity bool

const (
	refusal severity = false
	warning severity = true
)

func refusalIf(condition bool) severity { return severity(!condition) }

func (c *checker) report(s severity, host, reason, message, remedy string) {
	c.problems = append(c.problems, v1alpha1.Problem{Host: host, Reason: reason, Message: message, Remedy: remedy, Warning: bool(s)})
}

// List joins names for a message, and cuts a long list short.
func List(names []string) string {
	const most = 5
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most-1], ", "), len(names)-most+1)
	}
	return strings.Join(names, ", ")
}
