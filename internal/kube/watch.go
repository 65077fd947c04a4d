package kube

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Await shows see the state of one object, then each later one, until see is done or fails.
// It shows nil for an object that does not exist. After a break in the watch it starts
// again from the present, so a state may be shown twice, or passed over for a later one.
func Await[T any, P interface {
	*T
	client.Object
}](ctx context.Context, c client.WithWatch, kind client.ObjectList, key client.ObjectKey, see func(P) (done bool, err error)) error {
	for pause := time.Duration(0); sleep(ctx, pause); pause = min(2*pause+time.Millisecond, time.Second) {
		var stream watch.Interface
		err := Retry(ctx, func() (err error) {
			stream, err = c.Watch(ctx, kind, client.InNamespace(key.Namespace), client.MatchingFields{"metadata.name": key.Name})
			return err
		})
		if err != nil {
			return err
		}
		if done, err := follow(ctx, c, key, stream, see); done || err != nil {
			return err
		}
	}
	return ctx.Err()
}

func follow[T any, P interface {
	*T
	client.Object
}](ctx context.Context, c client.Reader, key client.ObjectKey, stream watch.Interface, see func(P) (bool, error)) (bool, error) {
	defer stream.Stop()
	// A watch starts with what exists, and says nothing of what does not.
	if err := Get(ctx, c, key, P(new(T))); apierrors.IsNotFound(err) {
		if done, err := see(nil); done || err != nil {
			return done, err
		}
	} else if err != nil {
		return false, err
	}
	for change := range stream.ResultChan() {
		object, _ := change.Object.(P)
		switch change.Type {
		case watch.Error:
			return false, nil
		case watch.Bookmark:
			continue
		case watch.Deleted:
			object = nil
		}
		if done, err := see(object); done || err != nil {
			return done, err
		}
	}
	return false, nil
}
