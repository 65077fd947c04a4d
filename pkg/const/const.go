// Package consts holds the labels, annotations, finalizers and default paths that other programs may rely on.
package consts

// Labels.
const (
	// PipelineLabel is on every object that a Pipeline owns, and holds the Pipeline's UID.
	PipelineLabel = "kk.dev/pipeline-uid"
	// PartLabel says which part of a run an object holds: input, journal, log or passwords.
	PartLabel = "kk.dev/part"
	// PruneLabel is "true" on the Pipelines that `kk run` named itself, which are deleted when old.
	PruneLabel = "kk.dev/prune"
)

// Annotations.
const (
	// CreatedAnnotation holds a Pipeline's creation time in RFC 3339, to the
	// nanosecond: creationTimestamp cannot order two runs of one second.
	CreatedAnnotation = "kk.dev/created"
	// ProcessAnnotation is on a Lease, and identifies the holder's process well enough to prove it dead.
	ProcessAnnotation = "kk.dev/process"
)

// ReceiptsFinalizer keeps a Pipeline until an executor has tried to remove its receipts from the hosts.
const ReceiptsFinalizer = "kk.dev/receipts"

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
