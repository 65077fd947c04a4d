package store

import (
	"errors"
	"maps"
	"slices"
	"strings"

	bolt "go.etcd.io/bbolt"
	"k8s.io/apiserver/pkg/storage"
)

// errCompacted means that a revision is older than the history.
var errCompacted = errors.New("the revision is no longer held")

// span is one path, or all the paths that start with it.
type span struct {
	path      string
	recursive bool
}

func (s span) contains(path string) bool {
	return path == s.path || s.recursive && strings.HasPrefix(path, s.path)
}

// snapshot is the store at one revision: the file, with later changes undone.
type snapshot struct {
	store    *Store
	tx       *bolt.Tx
	revision uint64
	// undone holds what each path that has changed since then held, which may be nil.
	undone map[string]*record
}

// view calls read with the store at a revision, or with 0 at the latest. read
// must not wait for a writer, which may itself be waiting to map a longer file.
func (s *Store) view(revision uint64, read func(*snapshot) error) error {
	if stopped := s.history.position().stopped; stopped != nil {
		return stopped
	}
	view := &snapshot{store: s}
	defer func() {
		if view.tx != nil {
			_ = view.tx.Rollback()
		}
	}()
	err := s.guard(func() (err error) {
		if view.tx, err = s.db.Begin(false); err == nil {
			view.revision, err = s.revision(view.tx)
		}
		return err
	})
	if err != nil {
		return err
	}
	if err := s.history.await(view.revision); err != nil {
		return err
	}
	if revision != 0 {
		if err := view.rewind(revision); err != nil {
			return err
		}
	}
	return read(view)
}

func (v *snapshot) rewind(revision uint64) error {
	if revision > v.revision {
		return storage.NewTooLargeResourceVersionError(revision, v.revision, 0)
	}
	later, ok := v.store.history.between(revision, v.revision)
	if !ok {
		return errCompacted
	}
	v.revision, v.undone = revision, map[string]*record{}
	for _, c := range slices.Backward(later) {
		v.undone[c.path] = c.before
	}
	return nil
}

// walk visits a span's records in order, starting at from, until visit returns false or an error.
func (v *snapshot) walk(within span, from string, visit func(path string, r *record) (bool, error)) error {
	undone := slices.DeleteFunc(slices.Sorted(maps.Keys(v.undone)), func(path string) bool {
		return path < from || !within.contains(path)
	})
	file := &cursor{snapshot: v, within: within}
	if err := file.seek(max(from, within.path)); err != nil {
		return err
	}
	for file.record != nil || len(undone) > 0 {
		path, r := file.path, file.record
		if len(undone) > 0 && (r == nil || undone[0] <= path) {
			path, r, undone = undone[0], v.undone[undone[0]], undone[1:]
		}
		if r != nil {
			if more, err := visit(path, r); !more || err != nil {
				return err
			}
		}
		if file.record != nil && file.path == path {
			if err := file.move(file.bolt.Next); err != nil {
				return err
			}
		}
	}
	return nil
}

// cursor walks the file's records within a span. record is nil at the end.
type cursor struct {
	snapshot *snapshot
	within   span
	bolt     *bolt.Cursor
	path     string
	record   *record
}

func (c *cursor) seek(path string) error {
	return c.move(func() (key, value []byte) {
		c.bolt = c.snapshot.tx.Bucket(objectsBucket).Cursor()
		return c.bolt.Seek([]byte(path))
	})
}

func (c *cursor) move(step func() (key, value []byte)) error {
	return c.snapshot.store.guard(func() (err error) {
		key, stored := step()
		if c.path, c.record = string(key), nil; key != nil && c.within.contains(c.path) {
			c.record, err = c.snapshot.store.parseRecord(key, stored)
		}
		return err
	})
}

// get returns the record at path, which may be nil, and the store's revision.
func (s *Store) get(path string) (r *record, revision uint64, err error) {
	err = s.view(0, func(v *snapshot) error {
		revision = v.revision
		return s.guard(func() (err error) { r, err = s.getRecord(v.tx, []byte(path)); return err })
	})
	return r, revision, err
}
