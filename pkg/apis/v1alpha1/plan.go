package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Plan is a proposed spec, and in its status what applying it would do. It changes nothing, and is short-lived.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=kk
// +kubebuilder:printcolumn:name="Cluster",type=string,JSONPath=".spec.clusterName"
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=".status.conditions[?(@.type==\"Ready\")].status"
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=".metadata.creationTimestamp"
type Plan struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is the proposal.
	Spec PlanSpec `json:"spec"`
	// Status is what would follow from it.
	Status PlanStatus `json:"status,omitzero"`
}

// PlanSpec is a proposal.
type PlanSpec struct {
	// ClusterName names the KKCluster, which need not exist.
	// +kubebuilder:validation:MinLength=1
	ClusterName string `json:"clusterName"`
	// Cluster is the spec that it would have.
	Cluster KKClusterSpec `json:"cluster"`
	// Delete proposes to reset all of the cluster's hosts.
	Delete bool `json:"delete,omitempty"`
	// SkipUnreachable lets a deletion leave out the hosts that do not answer.
	SkipUnreachable bool `json:"skipUnreachable,omitempty"`
	// AcceptHostKeys names hosts whose changed key replaces the pinned one.
	// +listType=atomic
	AcceptHostKeys []string `json:"acceptHostKeys,omitempty"`
}

// PlanStatus is what applying a proposal would do.
type PlanStatus struct {
	// ObservedGeneration is the generation of the spec that this status answers.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Conditions are Ready and, if no plan could be worked out, Stalled.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// BaseGeneration is that of the KKCluster when the plan was made, or 0 if there was none. The plan is current while it stays so.
	BaseGeneration int64 `json:"baseGeneration,omitempty"`
	// Steps are the changes, in an order in which they can be made.
	// +listType=atomic
	Steps []Step `json:"steps,omitempty"`
	// Problems that are not warnings forbid every step.
	// +listType=atomic
	Problems []Problem `json:"problems,omitempty"`
	// HostKeys are the keys that each host showed, by its name.
	HostKeys map[string][]string `json:"hostKeys,omitempty"`
}

// PlanList is a list of Plans.
//
// +kubebuilder:object:root=true
type PlanList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Plan `json:"items"`
}
