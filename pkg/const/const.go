// Package consts holds the labels, annotations, finalizers and default paths that other programs may rely on.
package consts

// Labels.
const (
	// PipelineLabel is on every object that a Pipeline owns, and holds the Pipeline's UID.
	PipelineLabel = "kk.dev/pipeline-uid"
	// PartLabel says which part of a run an object holds: input, journal, log, passwords or results.
	PartLabel = "kk.dev/part"
	// PruneLabel is "true" on the Pipelines that `kk run` named itself, which are deleted when old.
	PruneLabel = "kk.dev/prune"
	// ClusterLabel is on the objects that are made for a KKCluster, and holds its name.
	ClusterLabel = "kk.dev/cluster"
	// HostLabel is on a KKMachine and its Pipelines, and holds the host's name, shortened if need be.
	HostLabel = "kk.dev/host"
	// ExecutorLabel hands a KKMachine or a cluster's Pipeline to one Manager. What a dead Manager left is
	// not taken up as it stands, since the hosts may have changed: they are observed again.
	ExecutorLabel = "kk.dev/executor"
)

// Annotations.
const (
	// CreatedAnnotation holds a Pipeline's creation time in RFC 3339, to the
	// nanosecond: creationTimestamp cannot order two runs of one second.
	CreatedAnnotation = "kk.dev/created"
	// ProcessAnnotation is on a Lease, and identifies the holder's process well enough to prove it dead.
	ProcessAnnotation = "kk.dev/process"
	// RequestAnnotation asks for a KKCluster to be reconciled, whenever it changes. If it names a Plan,
	// the steps that erase something must be among that Plan's.
	RequestAnnotation = "kk.dev/request"
	// AddonAnnotation is on the objects that an add-on made in a cluster, and holds its name. No others are pruned.
	AddonAnnotation = "kk.dev/addon"
	// AddonRevisionAnnotation is on the versions of a Helm release that kk made, and holds the add-on's revision.
	AddonRevisionAnnotation = "kk.dev/addon-revision"
	// LabelledAnnotation is on a managed cluster's Node, and lists in JSON the labels and taints that kk set.
	LabelledAnnotation = "kk.dev/labelled"
	// CordonedAnnotation is on a Node that kk cordoned. kk lifts no other cordon.
	CordonedAnnotation = "kk.dev/cordoned"
)

// ReceiptsFinalizer keeps a Pipeline until an executor has tried to remove its receipts from the hosts.
const ReceiptsFinalizer = "kk.dev/receipts"

// HostsFinalizer keeps a KKCluster until its hosts are reset.
const HostsFinalizer = "kk.dev/hosts"

// FieldManager is the name under which kk writes objects.
const FieldManager = "kk"

// DefaultNamespace holds the objects that name no other.
const DefaultNamespace = "default"

// HomeEnv names the variable that holds kk's state folder. The default is kk under $XDG_STATE_HOME.
const HomeEnv = "KK_HOME"

// ReceiptsEnv names the variable that holds the folder for the local connection's receipts.
const ReceiptsEnv = "KK_RECEIPTS"

// DefaultReceipts is outside the state folder, since a receipt holds its command's output in the clear.
const DefaultReceipts = "/var/tmp"
