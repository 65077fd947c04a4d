package store

import (
	"bytes"
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/storage"
)

// maxTTL, a century in seconds, keeps an expiry within an int64 of nanoseconds.
const maxTTL = 100 * 365 * 24 * 3600

func expiryAfter(ttl uint64) int64 {
	if ttl == 0 {
		return 0
	}
	return time.Now().Add(time.Duration(min(ttl, maxTTL)) * time.Second).UnixNano()
}

func (r *resource) Create(ctx context.Context, key string, object, out runtime.Object, ttl uint64) error {
	path, err := r.path(key, false)
	if err != nil {
		return err
	}
	if revision, err := versioner.ObjectResourceVersion(object); err == nil && revision != 0 {
		return storage.ErrResourceVersionSetOnCreate
	}
	encoded, err := r.encode(object)
	if err != nil {
		return err
	}
	next, err := r.newRecord(ctx, path, object, encoded, expiryAfter(ttl))
	if err != nil {
		return err
	}
	revision, err := r.store.swap(ctx, path, 0, next)
	if errors.Is(err, errStale) {
		return storage.NewKeyExistsError(path, 0)
	}
	if err != nil || out == nil {
		return err
	}
	return r.decode(encoded, revision, out)
}

// version is what an update or a deletion starts from. Its revision is 0 if nothing is stored.
type version struct {
	object   runtime.Object
	revision uint64
	expires  int64
	encoded  []byte
	rewrite  bool
	// unreadable is why a stored object could not be decoded.
	unreadable error
}

func (r *resource) current(ctx context.Context, path string, mayBeMissing bool) (*version, error) {
	stored, _, err := r.store.get(path)
	switch {
	case err != nil:
		return nil, err
	case stored == nil && !mayBeMissing:
		return nil, storage.NewKeyNotFoundError(path, 0)
	case stored == nil:
		return &version{object: r.New()}, nil
	}
	v := &version{object: r.New(), revision: stored.revision, expires: stored.expires}
	if v.encoded, v.rewrite, v.unreadable = r.unwrap(ctx, path, stored); v.unreadable == nil {
		v.unreadable = r.decode(v.encoded, v.revision, v.object)
	}
	return v, nil
}

// GuaranteedUpdate ignores the caller's cached object: it exists to save a trip to etcd, and here a read is as cheap.
func (r *resource) GuaranteedUpdate(ctx context.Context, key string, out runtime.Object, ignoreNotFound bool,
	preconditions *storage.Preconditions, update storage.UpdateFunc, _ runtime.Object) error {
	path, err := r.path(key, false)
	if err != nil {
		return err
	}
	for {
		from, err := r.current(ctx, path, ignoreNotFound)
		if err != nil {
			return err
		}
		if from.unreadable != nil {
			return from.unreadable
		}
		if err := preconditions.Check(path, from.object); err != nil {
			return err
		}
		if err := r.tryUpdate(ctx, path, from, update, out); !errors.Is(err, errStale) {
			return err
		}
	}
}

func (r *resource) tryUpdate(ctx context.Context, path string, from *version, update storage.UpdateFunc, out runtime.Object) error {
	state := storage.ResponseMeta{ResourceVersion: from.revision}
	if from.expires != 0 {
		// Never 0, which a caller would hand back to mean "forever".
		state.TTL = max(1, int64(time.Until(time.Unix(0, from.expires))/time.Second))
	}
	object, ttl, err := update(from.object, state)
	if err != nil {
		return err
	}
	encoded, err := r.encode(object)
	if err != nil {
		return err
	}
	if bytes.Equal(encoded, from.encoded) && !from.rewrite {
		return r.decode(encoded, from.revision, out)
	}
	expires := from.expires
	if ttl != nil {
		expires = expiryAfter(*ttl)
	}
	next, err := r.newRecord(ctx, path, object, encoded, expires)
	if err != nil {
		return err
	}
	revision, err := r.store.swap(ctx, path, from.revision, next)
	if err != nil {
		return err
	}
	return r.decode(encoded, revision, out)
}

func (r *resource) Delete(ctx context.Context, key string, out runtime.Object, preconditions *storage.Preconditions,
	validate storage.ValidateObjectFunc, _ runtime.Object, options storage.DeleteOptions) error {
	path, err := r.path(key, false)
	if err != nil {
		return err
	}
	for {
		from, err := r.current(ctx, path, false)
		if err != nil {
			return err
		}
		switch onlyUnreadable := options.ExpectTransformOrDecodeError; {
		case onlyUnreadable && from.unreadable == nil:
			return storage.NewInvalidObjError(path, "unsafe deletion is not allowed because the object can be read")
		case onlyUnreadable:
			from.object = nil
		case from.unreadable != nil:
			return from.unreadable
		}
		if err := preconditions.Check(path, from.object); err != nil {
			return err
		}
		if err := validate(ctx, from.object); err != nil {
			return err
		}
		revision, err := r.store.swap(ctx, path, from.revision, nil)
		if errors.Is(err, errStale) {
			continue
		}
		if err != nil || from.object == nil {
			return err
		}
		return r.decode(from.encoded, revision, out)
	}
}
