package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// KKMachine is one host of a cluster: what is wanted of it, and what was last seen. Its KKCluster writes it, or Cluster API.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=kkm,categories=kk
// +kubebuilder:metadata:labels={"cluster.x-k8s.io/v1beta2=v1alpha1","clusterctl.cluster.x-k8s.io="}
// +kubebuilder:printcolumn:name="Cluster",type=string,JSONPath=`.metadata.labels.kk\.dev/cluster`
// +kubebuilder:printcolumn:name="Address",type=string,JSONPath=".spec.host.address"
// +kubebuilder:printcolumn:name="Role",type=string,JSONPath=".spec.host.role"
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=".status.phase"
// +kubebuilder:printcolumn:name="Version",type=string,JSONPath=".status.host.version"
// +kubebuilder:printcolumn:name="Certificates-Expire",type=string,JSONPath=".status.certificatesExpire"
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=".metadata.creationTimestamp"
// +kubebuilder:printcolumn:name="OS",type=string,JSONPath=".status.host.os",priority=1
// +kubebuilder:printcolumn:name="Arch",type=string,JSONPath=".status.host.arch",priority=1
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=".status.message",priority=1
type KKMachine struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec names the host, and what is asked of it.
	// +kubebuilder:validation:XValidation:rule="has(self.clusterName) == has(oldSelf.clusterName)",fieldPath=".clusterName",message="a machine is a standalone cluster's or Cluster API's for good"
	// +kubebuilder:validation:XValidation:rule="!has(self.clusterName) || has(self.host) && !(has(self.hostSelector) || has(self.claim) || has(self.providerID))",message="beside clusterName, give host, and no hostSelector, claim or providerID"
	// +kubebuilder:validation:XValidation:rule="has(self.clusterName) || !has(self.work) && has(self.host) == has(self.claim) && (has(self.claim) || !has(self.providerID))",message="without clusterName, give only hostSelector; kk claims a host and fills in the rest"
	// +kubebuilder:validation:XValidation:rule="!has(oldSelf.claim) || has(self.claim) && self.claim == oldSelf.claim",fieldPath=".claim",message="it cannot change; delete the Machine to free the host"
	// +kubebuilder:validation:XValidation:rule="!has(oldSelf.providerID) || has(self.providerID) && self.providerID == oldSelf.providerID",fieldPath=".providerID",message="it cannot change"
	Spec KKMachineSpec `json:"spec"`
	// Status is what was last seen and done.
	Status KKMachineStatus `json:"status,omitzero"`
}

// KKMachineSpec names a host, and what is asked of it.
type KKMachineSpec struct {
	// ClusterName names the KKCluster, if that is standalone. Without it, the machine is Cluster API's.
	// +kubebuilder:validation:MinLength=1
	ClusterName string `json:"clusterName,omitempty"`
	// HostSelector picks, by their labels, the Inventory's hosts that Cluster API's machine may claim. The default is all.
	HostSelector *metav1.LabelSelector `json:"hostSelector,omitempty"`
	// Claim is written by kk, with host, before that is changed.
	Claim *HostClaim `json:"claim,omitempty"`
	// ProviderID is the Node's. kk writes it once the cloud-config has run.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=512
	ProviderID string `json:"providerID,omitempty"`
	// Host is the cluster's or the Inventory's entry, with its defaults. It outlives the entry, so that the host can be reset.
	Host ClusterHost `json:"host,omitzero"`
	// HostKeys are the only SSH keys that the host may show. They are pinned when it is first seen.
	// +listType=atomic
	HostKeys []string `json:"hostKeys,omitempty"`
	// Work is the step that the cluster asks for now.
	Work *MachineWork `json:"work,omitempty"`
}

// MachineWork asks for one step on a host.
type MachineWork struct {
	// ID differs for each request, which is acted on once.
	ID string `json:"id"`
	// Action is the kind of step.
	Action Action `json:"action"`
	// ClusterID is the cluster that the host is to belong to, or that a Reset erases.
	ClusterID string `json:"clusterID,omitempty"`
	// Manager is the name under which the host is changed. The default is cli.
	Manager string `json:"manager,omitempty"`
	// Term is the manager's. The host refuses any other, but for a higher one in a HandOver.
	Term int32 `json:"term,omitempty"`
	// Blobs are the digests of all that the host is to keep, for a Stock.
	// +listType=atomic
	Blobs []string `json:"blobs,omitempty"`
	// Mend narrows an Update to the API's backends and stopped units, on a node that awaits an upgrade.
	Mend bool `json:"mend,omitempty"`
	// Pool is the one whose revision a Configure gives the host.
	Pool string `json:"pool,omitempty"`
	// ClusterGeneration is that of the KKCluster which the step was planned from. Any other fails the step.
	ClusterGeneration int64 `json:"clusterGeneration,omitempty"`
	// Through is the HOST:PORT of an API server that answers, for a join.
	Through string `json:"through,omitempty"`
	// Servers are where kk itself reaches the API, to make a join's token.
	// +listType=atomic
	Servers []string `json:"servers,omitempty"`
}

// MachinePhase is how far a host has come.
//
// +kubebuilder:validation:Enum=New;Waiting;Provisioning;Ready;NotReady;Unreachable;Removing;Failed
type MachinePhase string

// The phases of a KKMachine.
const (
	MachineNew          MachinePhase = "New"
	MachineWaiting      MachinePhase = "Waiting"
	MachineProvisioning MachinePhase = "Provisioning"
	MachineReady        MachinePhase = "Ready"
	MachineNotReady     MachinePhase = "NotReady"
	MachineUnreachable  MachinePhase = "Unreachable"
	MachineRemoving     MachinePhase = "Removing"
	MachineFailed       MachinePhase = "Failed"
)

// KKMachineStatus is what was last seen of a host, and done to it.
type KKMachineStatus struct {
	// Phase sums up the conditions.
	Phase MachinePhase `json:"phase,omitempty"`
	// Message explains the phase.
	Message string `json:"message,omitempty"`
	// ObservedGeneration is the generation of the spec that this status answers.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Conditions are Ready, Reconciling and Stalled; for Cluster API, Ready, Reachable and Paused.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// Joined is true once the host has been seen as a node.
	Joined bool `json:"joined,omitempty"`
	// Host is kept from the last time that the host answered.
	Host HostInfo `json:"host,omitzero"`
	// CertificatesExpire is when the first of a control plane's certificates ends.
	CertificatesExpire *metav1.Time `json:"certificatesExpire,omitempty"`
	// Work answers spec.work.
	Work *MachineWorkStatus `json:"work,omitempty"`
	// Initialization is for Cluster API.
	Initialization Initialization `json:"initialization,omitzero"`
	// Addresses are the claimed host's.
	// +listType=atomic
	Addresses []MachineAddress `json:"addresses,omitempty"`
	// FailureDomain is the claimed host's.
	FailureDomain string `json:"failureDomain,omitempty"`
}

// MachineWorkStatus is how far a step on a host has come.
type MachineWorkStatus struct {
	// ID is that of the request.
	ID string `json:"id"`
	// State is Running, Done or Failed.
	State StepState `json:"state"`
	// Pipeline names the run that does the work.
	Pipeline string `json:"pipeline,omitempty"`
	// Message says why it failed.
	Message string `json:"message,omitempty"`
}

// HostInfo is what a host's configuration depends on, and what people ask about it.
type HostInfo struct {
	// Arch is the processor, in Go's spelling.
	Arch string `json:"arch,omitempty"`
	// OS is the distribution and its release.
	OS string `json:"os,omitempty"`
	// Kernel is the kernel's release.
	Kernel string `json:"kernel,omitempty"`
	// PackageFormat is deb or rpm, if the host can install either.
	PackageFormat string `json:"packageFormat,omitempty"`
	// ResolvConf is a file whose nameservers pods can reach. It is empty if the host has none, or only a local stub.
	ResolvConf string `json:"resolvConf,omitempty"`
	// Version is the Kubernetes release that is installed.
	Version string `json:"version,omitempty"`
}

// KKMachineList is a list of KKMachines.
//
// +kubebuilder:object:root=true
type KKMachineList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []KKMachine `json:"items"`
}
