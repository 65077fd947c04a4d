package apiserver

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/storage"

	"kk.dev/kk/pkg/store"
)

// identity is one incarnation of an object, which may be gone or may never have been.
type identity struct {
	resource        *resource
	namespace, name string
	uid             types.UID
}

func (r *resource) identify(o object) identity {
	return identity{r, o.GetNamespace(), o.GetName(), o.GetUID()}
}

// resolve finds whom a reference means. As in a cluster, a reference to a kind that is not served, or from outside any
// namespace to a namespaced kind, means nobody, and keeps its dependent for ever.
func (s *Server) resolve(namespace string, reference metav1.OwnerReference) (identity, bool) {
	kind := schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind)
	for _, r := range s.resources {
		if r.kind.GroupVersionKind != kind || r.kind.ViewOf != nil {
			continue
		}
		if !r.kind.Namespaced {
			return identity{r, "", reference.Name, reference.UID}, true
		}
		return identity{r, namespace, reference.Name, reference.UID}, namespace != ""
	}
	return identity{}, false
}

func (s *Server) ownersOf(o object) (owners []identity) {
	if o == nil {
		return nil
	}
	for _, reference := range o.GetOwnerReferences() {
		if owner, ok := s.resolve(o.GetNamespace(), reference); ok {
			owners = append(owners, owner)
		}
	}
	return owners
}

// digest is stored, so it must never change. A reference can hold any text, and a digest is safe in a key.
func (i identity) digest() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q", i.resource.prefix, i.namespace, i.name, i.uid))
	return hex.EncodeToString(sum[:12])
}

// get returns nil if this incarnation is not stored.
func (i identity) get(ctx context.Context) (object, error) {
	key := i.resource.key(i.namespace, "") + "/" + i.name
	if _, err := storage.PrepareKey(i.resource.prefix+"/", key, false); err != nil || len(i.name) > 253 {
		return nil, nil
	}
	o, err := i.resource.get(ctx, key)
	if o == nil || o.GetUID() != i.uid {
		return nil, err
	}
	return o, nil
}

// ownerLabel has a space, so no client can set it or select by it.
func (i identity) ownerLabel() string { return "owner " + i.digest() }

// withOwnerLabels is how an object is handed to the store. The store keeps an object's labels beside it, to test
// selectors without decoding, so a label for each owner is an index that costs no write of its own. The labels are not
// encoded with the object, and no client sees them.
type withOwnerLabels struct {
	object
	server *Server
}

func (w withOwnerLabels) GetLabels() map[string]string {
	all := map[string]string{}
	maps.Copy(all, w.object.GetLabels())
	for _, owner := range w.server.ownersOf(w.object) {
		all[owner.ownerLabel()] = ""
	}
	return all
}

// eachDependent calls visit for several dependents at once.
func (i identity) eachDependent(ctx context.Context, visit func(*resource, object) error) error {
	return i.resource.server.eachObject(ctx, i.namespace, labels.SelectorFromValidatedSet(labels.Set{i.ownerLabel(): ""}), visit)
}

// identitySet is a set of identities kept in the store, out of clients' sight.
type identitySet struct {
	prefix string
	stored storage.Interface
}

func newIdentitySet(db *store.Store, prefix string) identitySet {
	return identitySet{prefix, db.Storage(store.Resource{
		Prefix: prefix, Codec: plainJSON{}, New: func() runtime.Object { return &metav1.PartialObjectMetadata{} },
	})}
}

func (s identitySet) key(i identity) string { return s.prefix + "/" + i.digest() }

func (s identitySet) has(ctx context.Context, i identity) (bool, error) {
	err := s.stored.Get(ctx, s.key(i), storage.GetOptions{}, &metav1.PartialObjectMetadata{})
	return err == nil, ignoreNotFound(err)
}

func (s identitySet) add(ctx context.Context, i identity) error {
	entry := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: i.namespace, Name: i.name, UID: i.uid}}
	entry.SetGroupVersionKind(i.resource.kind.GroupVersionKind)
	if err := s.stored.Create(ctx, s.key(i), entry, nil, 0); !storage.IsExist(err) {
		return err
	}
	return nil
}

func (s identitySet) remove(ctx context.Context, i identity) error {
	return ignoreNotFound(s.stored.Delete(ctx, s.key(i), &metav1.PartialObjectMetadata{}, nil,
		storage.ValidateAllObjectFunc, nil, storage.DeleteOptions{}))
}

// list passes over kinds that only another version of kk serves.
func (s identitySet) list(ctx context.Context, server *Server) (all []identity, err error) {
	var entries metav1.PartialObjectMetadataList
	err = s.stored.GetList(ctx, s.prefix, storage.ListOptions{Predicate: storage.Everything, Recursive: true}, &entries)
	for _, e := range entries.Items {
		if i, ok := server.resolve(e.Namespace, metav1.OwnerReference{APIVersion: e.APIVersion, Kind: e.Kind, Name: e.Name, UID: e.UID}); ok {
			all = append(all, i)
		}
	}
	return all, err
}

type plainJSON struct{}

func (plainJSON) Identifier() runtime.Identifier             { return "plainJSON" }
func (plainJSON) Encode(o runtime.Object, w io.Writer) error { return json.NewEncoder(w).Encode(o) }

func (plainJSON) Decode(data []byte, _ *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	return into, nil, json.Unmarshal(data, into)
}
