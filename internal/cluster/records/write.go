package records

import (
	"context"
	"fmt"
	"maps"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kk.dev/kk/internal/kube"
	consts "kk.dev/kk/pkg/const"
)

// Object is a pointer to a T that the API stores.
type Object[T any] interface {
	*T
	client.Object
}

// Update changes a stored object, and leaves its new state in object. After a conflict, change is given a fresh copy.
// Nothing is written if nothing changes. A namesake with another UID counts as not found.
func Update[T any, P Object[T]](ctx context.Context, c client.Client, object P, change func(P)) error {
	return write(ctx, c, object, change, func(next P) error { return c.Update(ctx, next) })
}

// UpdateStatus is Update for the status.
func UpdateStatus[T any, P Object[T]](ctx context.Context, c client.Client, object P, change func(P)) error {
	return write(ctx, c, object, change, func(next P) error { return c.Status().Update(ctx, next) })
}

func write[T any, P Object[T]](ctx context.Context, c client.Client, object P, change func(P), store func(P) error) error {
	for {
		next := object.DeepCopyObject().(P)
		if change(next); equality.Semantic.DeepEqual(object, next) {
			return nil
		}
		err := kube.Retry(ctx, func() error { return store(next) })
		if err == nil {
			*object = *next
		}
		if !apierrors.IsConflict(err) {
			return err
		}
		fresh := P(new(T))
		if err := kube.Get(ctx, c, client.ObjectKeyFromObject(object), fresh); err != nil {
			return err
		}
		if fresh.GetUID() != object.GetUID() {
			return apierrors.NewNotFound(schema.GroupResource{Resource: "object"}, object.GetName())
		}
		*object = *fresh
	}
}

// Put creates or changes one of a cluster's objects, whose labels and owner meta gives.
// It takes over what a deleted cluster of the same name left, and nobody else's object.
func Put[T any, P Object[T]](ctx context.Context, c client.Client, meta metav1.ObjectMeta, change func(P)) (P, error) {
	claim := func(object P) {
		labels := map[string]string{}
		maps.Copy(labels, object.GetLabels())
		maps.Copy(labels, meta.Labels)
		object.SetLabels(labels)
		object.SetOwnerReferences(meta.OwnerReferences)
		change(object)
	}
	for {
		object := P(new(T))
		err := kube.Get(ctx, c, client.ObjectKey{Namespace: meta.Namespace, Name: meta.Name}, object)
		switch {
		case apierrors.IsNotFound(err):
			object.SetNamespace(meta.Namespace)
			object.SetName(meta.Name)
			claim(object)
			if err = kube.Retry(ctx, func() error { return c.Create(ctx, object) }); !apierrors.IsAlreadyExists(err) {
				return object, err
			}
		case err != nil:
			return nil, err
		case object.GetLabels()[consts.ClusterLabel] != meta.Labels[consts.ClusterLabel]:
			return nil, fmt.Errorf("the name %q is taken by an object that is not this cluster's; give that one another name", meta.Name)
		default:
			if err = Update(ctx, c, object, claim); !apierrors.IsNotFound(err) {
				return object, err
			}
		}
	}
}
