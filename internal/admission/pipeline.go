package admission

import (
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	"kk.dev/kk/internal/kube"
	"kk.dev/kk/pkg/apis/v1alpha1"
	consts "kk.dev/kk/pkg/const"
)

func defaultCreated(object, old *unstructured.Unstructured) {
	annotations := object.GetAnnotations()
	if old != nil || annotations[consts.CreatedAnnotation] != "" {
		return
	}
	if annotations == nil {
		annotations = map[string]string{}
	}
	annotations[consts.CreatedAnnotation] = time.Now().UTC().Format(time.RFC3339Nano)
	object.SetAnnotations(annotations)
}

func checkPipeline(r *report, p, old *v1alpha1.Pipeline) {
	if old == nil {
		r.pipeline("spec", &p.Spec, p.Namespace)
	}
	if retry := p.Spec.Retry; retry != nil && retry.PasswordsRef != nil {
		r.name("spec.retry.passwordsRef.name", "a Secret in the same namespace", retry.PasswordsRef.Name)
	}
}

func (r *report) pipeline(at string, spec *v1alpha1.PipelineSpec, namespace string) {
	if len(spec.Playbooks) == 0 && strings.TrimSpace(spec.Inline) == "" {
		r.refuse(at, "a Pipeline needs playbooks or inline")
	}
	fetched := r.source(at+".source", spec.Source) && spec.Source.Upload == nil
	for i, playbook := range spec.Playbooks {
		if playbook == "" {
			r.refuse(kube.Item(at+".playbooks", i), "give the path of a playbook")
		} else if fetched && !filepath.IsLocal(playbook) {
			r.refuse(kube.Item(at+".playbooks", i), "%q is outside the source; give a path from its top", playbook)
		}
	}
	if spec.InventoryRef != nil {
		r.name(at+".inventoryRef.name", "an Inventory in the same namespace", spec.InventoryRef.Name)
	}
	for i, ref := range spec.VarsFrom {
		r.secretKey(kube.Item(at+".varsFrom", i), ref)
	}
	r.name(at+".serviceAccountName", "a ServiceAccount in the same namespace", spec.ServiceAccountName)
	if spec.NodeName != "" {
		r.node(at, spec, namespace)
	}
}

func (r *report) node(at string, spec *v1alpha1.PipelineSpec, namespace string) {
	r.name(at+".nodeName", "a Node", spec.NodeName)
	if namespace != r.ownNamespace {
		r.refuse(at+".nodeName", "a run on a node is root there, so it must be in kk's own namespace, %s", r.ownNamespace)
	}
	if spec.ServiceAccountName != "" {
		r.refuse(at+".serviceAccountName", "a node's agent runs under its own account; give this or nodeName, not both")
	}
	if spec.Source.Upload == nil {
		for _, secret := range pipelineSecrets(at, spec) {
			r.refuse(secret.Field, "a node's agent can read no Secret; use `kk apply` or `kk run`, which upload what the run needs")
		}
	}
}

// source reports whether there is an origin.
func (r *report) source(at string, source v1alpha1.Source) bool {
	var origins []string
	if git := source.Git; git != nil {
		origins = append(origins, "git")
		if strings.HasPrefix(git.URL, "-") {
			r.refuse(at+".git.url", "a URL cannot start with a dash")
		}
		if strings.HasPrefix(git.Revision, "-") {
			r.refuse(at+".git.revision", "%q is not a branch, tag or commit", git.Revision)
		}
		if git.SecretRef != nil {
			r.name(at+".git.secretRef.name", "a Secret in the same namespace", git.SecretRef.Name)
		}
	}
	if files := source.ConfigMap; files != nil {
		origins = append(origins, "configMap")
		r.name(at+".configMap.name", "a ConfigMap in the same namespace", files.Name)
		r.paths(at+".configMap.paths", files.Paths)
	}
	if source.OCI != nil {
		origins = append(origins, "oci")
		r.oci(at+".oci", source.OCI)
	}
	if len(origins) > 1 {
		r.refuse(at, "the files have one origin, and this gives %s", strings.Join(origins, " and "))
	}
	if upload := source.Upload; upload != nil {
		r.name(at+".upload.name", "an upload", upload.Name)
		if upload.Pieces > consts.MaxRunPieces {
			r.refuse(at+".upload.pieces", "an upload has at most %d pieces", consts.MaxRunPieces)
		}
	}
	return len(origins) > 0
}

func (r *report) oci(at string, source *v1alpha1.OCISource) {
	// The reference is not quoted, as a password may be what is wrong with it.
	if _, err := name.ParseReference(strings.TrimPrefix(source.Reference, "oci://")); err != nil {
		r.refuse(at+".reference", "give REGISTRY/REPOSITORY, perhaps with :TAG or @DIGEST, and credentials in secretRef")
	}
	if source.SecretRef != nil {
		r.name(at+".secretRef.name", "a Secret in the same namespace", source.SecretRef.Name)
	}
}

func (r *report) paths(at string, paths map[string]string) {
	keys, keyOf := slices.Sorted(maps.Keys(paths)), map[string]string{}
	for _, key := range keys {
		switch file := path.Clean(paths[key]); {
		case validation.IsConfigMapKey(key) != nil:
			r.refuse(at, "%q cannot be a key of a ConfigMap; write KEY: PATH", key)
		case !filepath.IsLocal(file) || file == "." || strings.HasSuffix(paths[key], "/") || strings.ContainsRune(file, 0):
			r.refuse(at+"["+key+"]", "%q is not a file inside the source; give a path such as roles/web/tasks/main.yaml", paths[key])
		case keyOf[file] != "":
			r.refuse(at+"["+key+"]", "%q is the path of the key %s too", paths[key], keyOf[file])
		default:
			keyOf[file] = key
		}
	}
	for _, file := range slices.Sorted(maps.Keys(keyOf)) {
		for dir := path.Dir(file); dir != "."; dir = path.Dir(dir) {
			if keyOf[dir] != "" {
				r.refuse(at+"["+keyOf[file]+"]", "%q needs a folder where the key %s is a file", file, keyOf[dir])
			}
		}
	}
}
