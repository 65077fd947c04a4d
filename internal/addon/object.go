package addon

import (
	"cmp"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// object is one resource of an add-on.
type object struct {
	*unstructured.Unstructured
	// origin is its file and line.
	origin string
	// shared marks a CRD from a chart's crds folder, which may be there already for another chart.
	shared bool
}

func (o object) same(other object) bool { return reflect.DeepEqual(o.Object, other.Object) }

// ref names o. Until its kind is served, a custom resource has to be taken for a namespaced one.
func (o object) ref(namespace string) ref {
	kind := o.GroupVersionKind()
	r := ref{Group: kind.Group, Version: kind.Version, Kind: kind.Kind, Name: o.GetName()}
	if !r.clusterWide() {
		r.Namespace = cmp.Or(o.GetNamespace(), namespace)
	}
	return r
}

// ref names an object. It is stored in records.
type ref struct {
	Group     string `json:"group,omitempty"`
	Version   string `json:"version"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

func (r ref) String() string {
	if r.Namespace == "" {
		return r.Kind + " " + r.Name
	}
	return r.Kind + " " + r.Namespace + "/" + r.Name
}

// key is the same for every version of an object.
func (r ref) key() ref {
	r.Version = ""
	return r
}

// The kinds that are treated specially, as groupKind spells them.
const (
	kindNamespace   = "Namespace"
	kindCRD         = "CustomResourceDefinition.apiextensions.k8s.io"
	kindPod         = "Pod"
	kindJob         = "Job.batch"
	kindDeployment  = "Deployment.apps"
	kindDaemonSet   = "DaemonSet.apps"
	kindStatefulSet = "StatefulSet.apps"
)

func (r ref) groupKind() string { return schema.GroupKind{Group: r.Group, Kind: r.Kind}.String() }

// foundation reports whether other objects need this one to exist.
func (r ref) foundation() bool { return r.groupKind() == kindNamespace || r.groupKind() == kindCRD }

// holdsData reports whether deleting the object would destroy what the add-on did not make.
func (r ref) holdsData() bool {
	return r.foundation() || r.groupKind() == "PersistentVolumeClaim" || r.groupKind() == "PersistentVolume"
}

// runsOnce reports whether the object has to be made anew to run again.
func (r ref) runsOnce() bool { return r.groupKind() == kindJob || r.groupKind() == kindPod }

func (r ref) builtIn() bool {
	return !strings.Contains(r.Group, ".") || strings.HasSuffix(r.Group, ".k8s.io")
}

// clusterWide knows the usual kinds that have no namespace. The server is asked before anything is written.
func (r ref) clusterWide() bool {
	switch r.Kind {
	case "Namespace", "Node", "PersistentVolume", "CustomResourceDefinition", "ClusterRole", "ClusterRoleBinding",
		"StorageClass", "CSIDriver", "PriorityClass", "IngressClass", "RuntimeClass", "APIService",
		"MutatingWebhookConfiguration", "ValidatingWebhookConfiguration",
		"ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding":
		return r.builtIn()
	}
	return false
}

func refs(objects []object, namespace string) []ref {
	all := make([]ref, len(objects))
	for i, o := range objects {
		all[i] = o.ref(namespace)
	}
	return all
}

// without returns those of all that are not among others.
func without(all, others []ref) []ref {
	seen := map[ref]bool{}
	for _, r := range others {
		seen[r.key()] = true
	}
	var rest []ref
	for _, r := range all {
		if !seen[r.key()] {
			seen[r.key()] = true
			rest = append(rest, r)
		}
	}
	return rest
}

// nested returns a field of an object, or the zero value if it is missing or of another type.
func nested[T any](content map[string]any, path ...string) T {
	value, _, _ := unstructured.NestedFieldNoCopy(content, path...)
	typed, _ := value.(T)
	return typed
}
