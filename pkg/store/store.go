// Package store keeps Kubernetes objects in one bbolt file, behind the API server's storage.Interface.
//
// Current values are on disk, under one revision counter. Recent changes are in
// memory, for watches and paging. One process holds the file at a time.
package store

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	bolt "go.etcd.io/bbolt"
)

// Open's errors wrap these.
var (
	// ErrLocked means that another process holds the store, or is creating it.
	ErrLocked = errors.New("is in use by another process")
	// ErrDamaged means that the file is not as kk left it. Reads and writes can return it too.
	ErrDamaged = errors.New("is damaged")
	// ErrNewerFormat means that a later kk wrote the file.
	ErrNewerFormat = errors.New("was written by a newer kk")
	// ErrKey means that the encryption key is missing, malformed or not this store's.
	ErrKey = errors.New("cannot unlock the store")
)

var errClosed = errors.New("the store is closed")

// Options tune a Store. A zero field takes its default.
type Options struct {
	// HistoryCount and HistoryBytes bound the changes kept for watches and paging: 10,000 and 32 MiB.
	HistoryCount, HistoryBytes int
	// BookmarkInterval is how often a watch that allows bookmarks gets one: a minute.
	BookmarkInterval time.Duration
}

// Store is an open store file. It is safe for concurrent use.
type Store struct {
	path             string
	db               *bolt.DB
	key              storeKey
	history          *history
	bookmarkInterval time.Duration

	writes  chan *write
	closing chan struct{}
	stopped chan struct{}
	close   func() error
	damaged atomic.Bool
}

// Open opens the store in dir, creating both if need be. It never waits for
// another process, and changes no byte of a file that it refuses.
func Open(dir string, options Options) (*Store, error) {
	s := &Store{
		path:             filepath.Join(dir, fileName),
		bookmarkInterval: cmp.Or(options.BookmarkInterval, time.Minute),
		writes:           make(chan *write),
		closing:          make(chan struct{}),
		stopped:          make(chan struct{}),
	}
	if err := createIfMissing(s.path); err != nil {
		return nil, err
	}
	file, err := lock(s.path, 0)
	if err != nil {
		return nil, err
	}
	revision, err := s.load(file)
	if err != nil {
		if s.db != nil {
			s.db.Close()
		}
		unlock(file)
		return nil, err
	}
	s.history = newHistory(revision, cmp.Or(options.HistoryCount, 10_000), cmp.Or(options.HistoryBytes, 32<<20))
	s.close = sync.OnceValue(s.shutDown)
	go s.commitLoop()
	return s, nil
}

// load checks the locked file before bbolt sees it, since bbolt trusts every page.
func (s *Store) load(file *os.File) (revision uint64, err error) {
	info, err := file.Stat()
	if err != nil {
		return 0, err
	}
	trusted := isSealed(info)
	pages, err := readPages(file, info.Size())
	if err == nil && !trusted {
		err = pages.checkTree()
	}
	if err != nil {
		return 0, s.damage(err)
	}
	if err := s.guard(func() (err error) { s.db, err = openBolt(file); return err }); err != nil {
		return 0, fmt.Errorf("opening %s: %w", s.path, err)
	}
	err = s.guard(func() error {
		return s.db.View(func(tx *bolt.Tx) (err error) {
			if revision, err = s.readHeader(tx); err != nil || trusted {
				return err
			}
			return s.checkRecords(tx)
		})
	})
	if err == nil && info.Mode().Perm() != fileMode {
		err = file.Chmod(fileMode)
	}
	return revision, err
}

// Close finishes the writes in hand, ends every watch and releases the file.
func (s *Store) Close() error { return s.close() }

func (s *Store) shutDown() error {
	close(s.closing)
	<-s.stopped
	if s.history.stop(errClosed) == nil && !s.damaged.Load() {
		seal(s.path)
	}
	return s.db.Close()
}

// damage reports a fault in the file, and keeps this process from writing to it again.
func (s *Store) damage(cause error) error {
	if !s.damaged.Swap(true) {
		unseal(s.path)
	}
	return fmt.Errorf("%s %w (%w); kk has left it as it is: restore it from a backup, or move it away to start an empty store",
		s.path, ErrDamaged, cause)
}

// guard runs calls into bbolt, which panics or faults on a bad page.
func (s *Store) guard(call func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = s.damage(fmt.Errorf("%v", cause))
		}
	}()
	return call()
}
