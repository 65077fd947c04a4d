package store

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	bolt "go.etcd.io/bbolt"
)

const (
	maxCommitCount = 256
	maxCommitBytes = 4 << 20
	// expiryRecheck is the longest sleep before an expiry. Timers stand still while a laptop sleeps.
	expiryRecheck = time.Minute
)

// errStale means that the object changed after it was read.
var errStale = errors.New("the object has changed")

// write is a compare-and-swap of one path.
type write struct {
	path string
	// expected is the revision that must be there, or 0 for none.
	expected uint64
	// next is nil to delete.
	next *record

	revision uint64
	done     chan error
}

// swap returns the revision of the write once it is synced, or errStale.
func (s *Store) swap(ctx context.Context, path string, expected uint64, next *record) (uint64, error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	w := &write{path: path, expected: expected, next: next, done: make(chan error, 1)}
	select {
	case s.writes <- w:
		err := <-w.done
		return w.revision, err
	case <-s.closing:
		return 0, errClosed
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

// commitLoop is the only writer. A commit takes whoever is waiting and waits for
// nobody, so writers that arrive during one sync share the next.
func (s *Store) commitLoop() {
	defer close(s.stopped)
	expiry := time.NewTimer(0)
	defer expiry.Stop()
	for {
		var writes []*write
		select {
		case <-s.closing:
			return
		case <-expiry.C:
		case first := <-s.writes:
			writes = s.gather(first)
		}
		untilExpiry, err := s.commit(writes)
		expiry.Reset(untilExpiry)
		for _, w := range writes {
			if err == nil && w.revision == 0 {
				w.done <- errStale
			} else {
				w.done <- err
			}
		}
	}
}

func (s *Store) gather(w *write) []*write {
	var writes []*write
	for size := 0; ; {
		writes = append(writes, w)
		if w.next != nil {
			size += w.next.size
		}
		if len(writes) == maxCommitCount || size >= maxCommitBytes {
			return writes
		}
		select {
		case w = <-s.writes:
		default:
			return writes
		}
	}
}

// commit applies writes, or with none removes expired objects, in one synced transaction.
func (s *Store) commit(writes []*write) (untilExpiry time.Duration, err error) {
	start := s.history.position()
	if start.stopped != nil {
		return expiryRecheck, start.stopped
	}
	if s.damaged.Load() {
		return expiryRecheck, s.damage(errors.New("an earlier read found it so"))
	}
	t := &transaction{store: s, revision: start.head}
	if err := s.guard(func() error { return t.run(writes) }); err != nil {
		if !errors.Is(err, ErrDamaged) {
			err = fmt.Errorf("writing to the store: %w", explainFull(s.path, err))
		}
		if !s.isAt(start.head) {
			// The last sync failed: the commit shows, but may not last.
			_ = s.history.stop(err)
		}
		return expiryRecheck, err
	}
	if len(t.changes) > 0 {
		s.history.add(t.changes)
	}
	return t.untilExpiry, nil
}

func (s *Store) isAt(revision uint64) bool {
	var found uint64
	err := s.guard(func() error {
		return s.db.View(func(tx *bolt.Tx) (err error) { found, err = s.revision(tx); return err })
	})
	return err == nil && found == revision
}

type transaction struct {
	store       *Store
	tx          *bolt.Tx
	revision    uint64
	changes     []change
	untilExpiry time.Duration
}

func (t *transaction) run(writes []*write) (err error) {
	if t.tx, err = t.store.db.Begin(true); err != nil {
		return err
	}
	// Update is no use here: after a panic it rereads the freelist, and if that panics too it keeps its lock.
	defer func() { _ = t.tx.Rollback() }()
	for _, w := range writes {
		if err := t.apply(w); err != nil {
			return err
		}
	}
	if len(writes) == 0 {
		if err := t.expire(); err != nil {
			return err
		}
	}
	t.untilExpiry = expiryRecheck
	if key, _ := t.tx.Bucket(expiryBucket).Cursor().First(); key != nil {
		t.untilExpiry = min(expiryRecheck, timeLeft(key))
	}
	if len(t.changes) == 0 {
		return nil
	}
	if err := putRevision(t.tx, t.revision); err != nil {
		return err
	}
	return t.tx.Commit()
}

func (t *transaction) apply(w *write) error {
	current, err := t.store.getRecord(t.tx, []byte(w.path))
	if err != nil || current == nil && w.expected != 0 || current != nil && current.revision != w.expected {
		return err
	}
	err = t.replace([]byte(w.path), current, w.next)
	w.revision = t.revision
	return err
}

func (t *transaction) replace(path []byte, before, after *record) error {
	t.revision++
	t.changes = append(t.changes, change{path: string(path), revision: t.revision, before: before, after: after})
	if before != nil {
		if err := deleteRecord(t.tx, path, before); err != nil {
			return err
		}
	}
	if after == nil {
		return nil
	}
	after.revision = t.revision
	return putRecord(t.tx, path, after)
}

func (t *transaction) expire() error {
	for size := 0; len(t.changes) < maxCommitCount && size < maxCommitBytes; {
		key, _ := t.tx.Bucket(expiryBucket).Cursor().First()
		if key == nil || timeLeft(key) > 0 {
			break
		}
		r, err := t.store.expiring(t.tx, key)
		if err != nil {
			return err
		}
		if err := t.replace(bytes.Clone(key[8:]), r, nil); err != nil {
			return err
		}
		size += r.size
	}
	return nil
}

func timeLeft(expiryKey []byte) time.Duration {
	return time.Until(time.Unix(0, int64(binary.BigEndian.Uint64(expiryKey))))
}
