package facts

import (
	"cmp"
	"fmt"

	"kk.dev/kk/pkg/apis/v1alpha1"
)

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
	// Ready is false also while the kubelet's lease does not bear the condition out, as after a power cut.
	Ready    bool
	Cordoned bool
	// Labelled is true if a Label step has run, and needs no repeat but for a change in the three fields below.
	// A cordon left by a Drain step makes it false, as does a change to the role's label or taint.
	Labelled bool
	// Schedulable is what the Label step was told, for a control plane. For a worker it is true.
	Schedulable bool
	// Labels and Taints are those of the spec that kk set and that are still as it set them.
	// Taints are sorted, and spelled as corev1.Taint.ToString does.
	Labels map[string]string
	Taints []string
}

// Member is a member of etcd.
type Member struct {
	ID uint64
	// Name is empty for a member that was added and has not started.
	Name string
	// Address is the IP address in its peer URL.
	Address string
	Learner bool
	// Healthy is true if a voter served a read through the quorum, or a learner knows its leader.
	// While its pod is not yet in the API, it is true if a healthy member is in touch with it.
	Healthy bool
}

func (m Member) String() string {
	return fmt.Sprintf("%s (%s)", cmp.Or(m.Name, fmt.Sprintf("%x", m.ID)), m.Address)
}
