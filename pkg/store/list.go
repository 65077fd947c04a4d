package store

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/storage"
)

func (r *resource) GetList(ctx context.Context, key string, options storage.ListOptions, list runtime.Object) error {
	path, err := r.path(key, options.Recursive)
	if err != nil {
		return err
	}
	revision, from, err := storage.ValidateListOptions(path, versioner, options)
	if err != nil {
		return err
	}
	if revision < 0 {
		return apierrors.NewBadRequest("invalid resource version: " + options.ResourceVersion + " is out of range")
	}
	items, err := meta.GetItemsPtr(list)
	if err != nil {
		return err
	}
	p := &page{resource: r, predicate: options.Predicate, items: reflect.ValueOf(items).Elem()}
	p.items.Set(reflect.MakeSlice(p.items.Type(), 0, 0))
	s := &scan{within: span{path, options.Recursive}, from: from, revision: uint64(revision), needsData: p.needsData}
	err = s.run(r.store, func(path string, stored *record) (bool, error) { return p.visit(ctx, path, stored) })
	if err == nil {
		err = notOlderThan(options.ResourceVersion, s.revision)
	}
	if errors.Is(err, errCompacted) {
		return listExpired(path, from)
	} else if err != nil {
		return err
	}
	token, remaining, err := storage.PrepareContinueToken(
		p.last, path, int64(s.revision), int64(p.items.Len())+p.remaining, p.remaining > 0, options)
	if err != nil {
		return err
	}
	return versioner.UpdateList(list, s.revision, token, remaining)
}

// page collects one response to a list.
type page struct {
	resource  *resource
	predicate storage.SelectionPredicate
	items     reflect.Value
	last      string
	remaining int64
}

func (p *page) isFull() bool {
	return p.predicate.Limit > 0 && int64(p.items.Len()) >= p.predicate.Limit
}

func (p *page) needsData(stored *record) bool {
	return !p.isFull() && stored.mayMatch(p.predicate.Label)
}

func (p *page) visit(ctx context.Context, path string, stored *record) (more bool, err error) {
	if p.isFull() {
		p.remaining++
		// The count is reported only where there is no selector.
		return p.predicate.Empty(), nil
	}
	if ctx.Err() != nil {
		return false, storage.NewTimeoutError(path, "the request ended before the list did")
	}
	p.last = path
	object, err := p.resource.selected(ctx, path, stored, p.predicate)
	if object != nil {
		p.items.Set(reflect.Append(p.items, reflect.ValueOf(object).Elem()))
	}
	return true, err
}

// selected returns a record's object if it matches, and otherwise nil.
func (r *resource) selected(ctx context.Context, path string, stored *record, predicate storage.SelectionPredicate) (runtime.Object, error) {
	if stored == nil || !stored.mayMatch(predicate.Label) {
		return nil, nil
	}
	object := r.New()
	if err := r.read(ctx, path, stored, object); err != nil {
		return nil, err
	}
	if matches, err := predicate.Matches(object); !matches || err != nil {
		return nil, err
	}
	return object, nil
}

// listExpired offers a client that was paging a token to go on with, at the latest revision.
func listExpired(path, from string) error {
	if from == "" {
		return apierrors.NewResourceExpired("The resourceVersion for the provided list is too old.")
	}
	token, err := storage.EncodeContinue(from, path, -1)
	if err != nil {
		return fmt.Errorf("the continue token is too old, and cannot be renewed: %w", err)
	}
	expired := apierrors.NewResourceExpired("The provided continue parameter is too old to display a consistent list result. " +
		"List again, or go on with the token in this response and accept that objects may have changed meanwhile.")
	expired.ErrStatus.Continue = token
	return expired
}

// EnableResourceSizeEstimation has nothing to do: Stats always knows the sizes.
func (*resource) EnableResourceSizeEstimation(storage.KeysFunc) error { return nil }

func (r *resource) Stats(context.Context) (storage.Stats, error) {
	var count, size int64
	s := &scan{within: span{r.Prefix, true}, needsData: func(*record) bool { return false }}
	err := s.run(r.store, func(_ string, stored *record) (bool, error) {
		count, size = count+1, size+int64(stored.size)
		return true, nil
	})
	return storage.Stats{ObjectCount: count, EstimatedAverageObjectSizeBytes: size / max(count, 1)}, err
}
