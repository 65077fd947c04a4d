package facts

import "kk.dev/kk/pkg/apis/v1alpha1"

// Cluster is what a cluster's own API said.
type Cluster struct {
	// Unreachable says why no API server answered. Nothing else is then known.
	Unreachable string
	Nodes       []Node
	// EtcdUnknown says why Members could not be listed.
	EtcdUnknown string
	Members     []Member
	// Addons maps each add-on that kk has begun to install to its revision, which is empty until it has been ready.
	Addons map[string]string
}

// Node is a Kubernetes Node.
type Node struct {
	Name, Address, Version string
	Role                   v1alpha1.Role
	Ready, Cordoned        bool
	// Labels and Taints are those that kk set and that are still as it set them. Taints are spelled as in a spec.
	Labels map[string]string
	Taints []string
}

// Member is a member of etcd.
type Member struct {
	ID uint64
	// Name is empty for a member that was added and has not started.
	Name string
	// Address is the IP address in its peer URL.
	Address          string
	Learner, Healthy bool
}
