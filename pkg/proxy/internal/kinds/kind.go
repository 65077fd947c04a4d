// Package kinds describes what the embedded API serves: each kind's names, encodings, rules and schema.
package kinds

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/kube-openapi/pkg/validation/spec"
)

// Kind is what can be known about a kind without work. The rest waits in Load until a request needs it.
type Kind struct {
	schema.GroupVersionKind
	Plural, Singular       string
	ShortNames, Categories []string
	Namespaced             bool
	HasStatus              bool
	// Custom is true for a kind that a CRD defines.
	Custom bool
	// ViewOf is set when this kind shows the stored objects of another in a different shape.
	ViewOf *Kind
	// Load does its work once, however often it is called.
	Load func() (*Rules, error)
}

// Rules say how a kind's objects are encoded, checked and shown.
type Rules struct {
	New, NewList func() runtime.Object
	// Wire encodes for clients, and Stored for the store.
	Wire   runtime.NegotiatedSerializer
	Stored runtime.Codec
	// ObjectMedia are the encodings that whole objects have. Metadata alone can always travel as protobuf.
	ObjectMedia []runtime.SerializerInfo

	Typer     runtime.ObjectTyper
	Creator   runtime.ObjectCreater
	Defaulter runtime.ObjectDefaulter
	// UnsafeConvertor may return the object that it was given; Convertor returns a copy.
	Convertor, UnsafeConvertor runtime.ObjectConvertor

	Strategy Strategy
	// Status is nil unless the Kind HasStatus.
	Status rest.UpdateResetFieldsStrategy
	// Fields gives the values that field selectors can test.
	Fields func(runtime.Object) (fields.Set, error)
	Table  rest.TableConvertor
	// TTL is how many seconds an object lasts after its latest write, or zero for ever.
	TTL uint64
	// Describe adds the kind's OpenAPI schema, and those it refers to.
	Describe func(*Models)
	// Warm does ahead of time the slow work that the first write would do. It may be nil.
	Warm func()
}

// Strategy is what Kubernetes' generic registry needs to write a kind.
type Strategy interface {
	rest.RESTCreateUpdateStrategy
	rest.ResetFieldsStrategy
}

// Resource is the kind's place in the API.
func (k *Kind) Resource() schema.GroupVersionResource {
	return k.GroupVersion().WithResource(k.Plural)
}

// Path is the URL path of the kind's group and version.
func (k *Kind) Path() string {
	if k.Group == "" {
		return "/api/" + k.Version
	}
	return "/apis/" + k.Group + "/" + k.Version
}

// PatchTypes lists the patches that the kind takes. A strategic merge needs Go struct tags, which custom kinds lack.
func (k *Kind) PatchTypes() []string {
	patches := []string{string(types.JSONPatchType), string(types.MergePatchType), string(types.ApplyYAMLPatchType)}
	if k.Custom {
		return patches
	}
	return append(patches, string(types.StrategicMergePatchType))
}

// selectable refuses field selectors that would silently match nothing.
type selectable struct {
	runtime.ObjectConvertor
	known fields.Set
}

func (s selectable) ConvertFieldLabel(_ schema.GroupVersionKind, label, value string) (string, string, error) {
	if !s.known.Has(label) {
		return "", "", fmt.Errorf("field label not supported: %s", label)
	}
	return label, value, nil
}

func nameFields(object metav1.Object, namespaced bool) fields.Set {
	set := fields.Set{"metadata.name": object.GetName()}
	if namespaced {
		set["metadata.namespace"] = object.GetNamespace()
	}
	return set
}

// markKind says which kind a schema is of, for kubectl and for server-side apply.
func markKind(model *spec.Schema, kind schema.GroupVersionKind) {
	model.AddExtension("x-kubernetes-group-version-kind", []any{
		map[string]any{"group": kind.Group, "version": kind.Version, "kind": kind.Kind},
	})
}
