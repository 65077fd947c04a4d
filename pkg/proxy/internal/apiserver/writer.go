package apiserver

import (
	"context"
	"hash/crc32"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/storage"
)

// keyLocks let one write at a time at each object, which is what makes a receipt conclusive.
type keyLocks [256]sync.Mutex

func (k *keyLocks) of(key string) *sync.Mutex {
	return &k[crc32.ChecksumIEEE([]byte(key))%uint32(len(k))]
}

// writer is the storage under every endpoint. It prepares for a crash before each write.
type writer struct {
	storage.Interface
	resource *resource
}

// announce is told of a change just before it is stored. before is nil for a creation, and after for a deletion.
type announce func(before, after object) error

func (w writer) write(ctx context.Context, key string, store func(announce) error) (err error) {
	s := w.resource.server
	lock := s.keys.of(key)
	lock.Lock()
	defer lock.Unlock()
	release := func() {}
	defer func() { release() }()
	return s.withReceipt(ctx, w.resource, key, func() error {
		return store(func(before, after object) (err error) {
			release()
			release, err = s.collector.prepare(ctx, w.resource, before, after)
			if err == nil && before == nil {
				// The namespace may have begun to go since the request was admitted.
				err = w.resource.admitToNamespace(ctx, after.GetNamespace(), after.GetName())
			}
			return err
		})
	})
}

func (w writer) Create(ctx context.Context, key string, o, out runtime.Object, ttl uint64) error {
	return w.write(ctx, key, func(announce announce) error {
		if err := announce(nil, o.(object)); err != nil {
			return err
		}
		return w.Interface.Create(ctx, key, withOwnerLabels{o.(object), w.resource.server}, out, ttl)
	})
}

func (w writer) GuaranteedUpdate(ctx context.Context, key string, out runtime.Object, mayBeMissing bool,
	preconditions *storage.Preconditions, update storage.UpdateFunc, cached runtime.Object) error {
	return w.write(ctx, key, func(announce announce) error {
		return w.Interface.GuaranteedUpdate(ctx, key, out, mayBeMissing, preconditions,
			func(current runtime.Object, state storage.ResponseMeta) (runtime.Object, *uint64, error) {
				var before object
				if state.ResourceVersion != 0 {
					before = current.(object)
				}
				next, ttl, err := update(current, state)
				if err != nil {
					return nil, nil, err
				}
				return withOwnerLabels{next.(object), w.resource.server}, ttl, announce(before, next.(object))
			}, cached)
	})
}

func (w writer) Delete(ctx context.Context, key string, out runtime.Object, preconditions *storage.Preconditions,
	validate storage.ValidateObjectFunc, cached runtime.Object, options storage.DeleteOptions) error {
	return w.write(ctx, key, func(announce announce) error {
		return w.Interface.Delete(ctx, key, out, preconditions, func(ctx context.Context, current runtime.Object) error {
			if err := validate(ctx, current); err != nil {
				return err
			}
			return announce(current.(object), nil)
		}, cached, options)
	})
}
