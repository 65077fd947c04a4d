package kube

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kk.dev/kk/internal/clock"
)

// Await shows see the state of one object, then each later one, until see is done or fails.
// It shows nil for an object that does not exist. After a break in the watch it starts
// again from the present, so a state may be shown twice, or passed over for a later one.
// list is an empty list of the object's kind.
func Await[P client.Object](ctx context.Context, c client.WithWatch, list client.ObjectList, key client.ObjectKey, see func(P) (done bool, err error)) error {
	only := []client.ListOption{client.InNamespace(key.Namespace), client.MatchingFields{"metadata.name": key.Name}}
	for pause := time.Duration(0); clock.Sleep(ctx, pause) == nil; pause = min(2*pause+time.Millisecond, time.Second) {
		// A watch that is to start with the present can wait seconds for a cluster's cache, and says nothing of what is absent.
		present := list.DeepCopyObject().(client.ObjectList)
		if err := Retry(ctx, func() error { return c.List(ctx, present, only...) }); err != nil {
			return err
		}
		items, err := meta.ExtractList(present)
		if err != nil {
			return err
		}
		var object P
		if len(items) > 0 {
			object = items[0].(P)
		}
		if done, err := see(object); done || err != nil {
			return err
		}

		since := &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: present.GetResourceVersion()}}
		stream, err := c.Watch(ctx, list, append(only, since)...)
		if Transient(err) || apierrors.IsResourceExpired(err) {
			continue
		}
		if err != nil {
			return err
		}
		if done, err := follow(stream, see); done || err != nil {
			return err
		}
	}
	return ctx.Err()
}

func follow[P client.Object](stream watch.Interface, see func(P) (bool, error)) (bool, error) {
	defer stream.Stop()
	for change := range stream.ResultChan() {
		var object P
		switch change.Type {
		case watch.Error:
			return false, nil
		case watch.Bookmark:
			continue
		case watch.Added, watch.Modified:
			object = change.Object.(P)
		}
		if done, err := see(object); done || err != nil {
			return done, err
		}
	}
	return false, nil
}
