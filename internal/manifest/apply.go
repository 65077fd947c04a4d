package manifest

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kk.dev/kk/internal/kube"
	"kk.dev/kk/internal/value"
)

// Result is what applying did to an object.
type Result string

// The results.
const (
	Created    Result = "created"
	Configured Result = "configured"
	Unchanged  Result = "unchanged"
)

// Place puts the objects that name no namespace in this one. If it was asked for, they may name no other.
func Place(documents []*Document, namespace string, askedFor bool) error {
	var errs []error
	for _, d := range documents {
		switch written := d.Object.GetNamespace(); {
		case d.Kind.ClusterWide:
		case written == "":
			d.Object.SetNamespace(namespace)
		case askedFor && written != namespace:
			errs = append(errs, value.Errorf(d.PosOf("metadata.namespace"), "the namespace is %q here and %q on the command line", written, namespace))
		}
	}
	return errors.Join(errs...)
}

// Validate returns all that the API would refuse in the objects, and stores nothing.
func Validate(ctx context.Context, c client.Client, documents []*Document) error {
	var errs []error
	coming := map[string]bool{}
	for _, d := range documents {
		if d.Kind.ClusterWide {
			coming[d.Object.GetName()] = true
		}
		if _, err := d.apply(ctx, c, client.DryRunAll); !apierrors.IsNotFound(err) || !coming[d.Object.GetNamespace()] {
			errs = append(errs, d.Explain(err))
		}
	}
	return errors.Join(errs...)
}

// Apply makes the stored object say what the document does, with server-side apply.
func (d *Document) Apply(ctx context.Context, c client.Client) (Result, error) {
	return d.compare(ctx, c)
}

// Preview returns what Apply would, and stores nothing.
func (d *Document) Preview(ctx context.Context, c client.Client) (Result, error) {
	result, err := d.compare(ctx, c, client.DryRunAll)
	if apierrors.IsNotFound(err) {
		// Its namespace is yet to come. Validate says if it never will.
		return Created, nil
	}
	return result, err
}

func (d *Document) compare(ctx context.Context, c client.Client, options ...client.ApplyOption) (Result, error) {
	before := &unstructured.Unstructured{}
	before.SetGroupVersionKind(d.Kind.GroupVersionKind)
	if err := c.Get(ctx, client.ObjectKeyFromObject(d.Object), before); client.IgnoreNotFound(err) != nil {
		return "", d.Explain(err)
	}
	switch after, err := d.apply(ctx, c, options...); {
	case err != nil:
		return "", d.Explain(err)
	case before.GetResourceVersion() == "":
		return Created, nil
	case equality.Semantic.DeepEqual(content(before), content(after)):
		return Unchanged, nil
	}
	return Configured, nil
}

func (d *Document) apply(ctx context.Context, c client.Client, options ...client.ApplyOption) (*unstructured.Unstructured, error) {
	if d.Object.GetName() == "" {
		return nil, value.Errorf(d.PosOf("metadata"), "the %s needs a metadata.name", d.Kind.Kind)
	}
	object := &unstructured.Unstructured{}
	if err := object.UnmarshalJSON(d.written); err != nil {
		return nil, err
	}
	object.SetNamespace(d.Object.GetNamespace())
	// What `kk get -o yaml` printed can be applied again, here or elsewhere.
	for _, field := range []string{"resourceVersion", "uid", "creationTimestamp", "generation", "managedFields"} {
		unstructured.RemoveNestedField(object.Object, "metadata", field)
	}
	err := kube.Retry(ctx, func() error {
		return c.Apply(ctx, client.ApplyConfigurationFromUnstructured(object), append(options, client.ForceOwnership)...)
	})
	return object, kube.Explain(err)
}

// content leaves out what changes with every write, and with no dry run.
func content(object *unstructured.Unstructured) *unstructured.Unstructured {
	object.SetManagedFields(nil)
	object.SetResourceVersion("")
	return object
}
