package blob

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

const incomingPrefix = "incoming-"

// Put stores what r holds, whole or not at all. If want is not empty, other content is refused.
func (s Store) Put(r io.Reader, want Digest) (Digest, int64, error) { return s.put(r, want, true) }

// PutUnsynced is Put without the wait for the disk, for content that can be had again.
// A power cut may leave the blob damaged, which CopyTo, Read and Verify notice.
func (s Store) PutUnsynced(r io.Reader, want Digest) (Digest, int64, error) {
	return s.put(r, want, false)
}

func (s Store) put(r io.Reader, want Digest, sync bool) (_ Digest, _ int64, err error) {
	defer func() {
		if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
			err = fmt.Errorf("the disk that holds %s is full; free some space, or set KK_HOME to a folder on a larger disk: %w", s.Dir, err)
		}
	}()
	if err := os.MkdirAll(filepath.Join(s.Dir, "sha256"), 0o700); err != nil {
		return "", 0, err
	}
	s.sweep()
	file, err := s.createIncoming()
	if err != nil {
		return "", 0, err
	}
	defer file.Close()
	defer removeIfSame(file)
	got, size, err := Copy(file, r, want)
	if err == nil && sync {
		err = file.Sync()
	}
	if err == nil {
		err = os.Rename(file.Name(), filepath.Join(s.Dir, "sha256", got.Hex()))
	}
	if err != nil {
		return "", 0, err
	}
	return got, size, nil
}

// createIncoming returns a new file, whose lock tells sweep that its writer is alive.
func (s Store) createIncoming() (*os.File, error) {
	for {
		file, err := os.CreateTemp(s.Dir, incomingPrefix)
		if err != nil {
			return nil, err
		}
		// Where locks do not work, sweep gets none either, and removes nothing.
		err = unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		if !errors.Is(err, unix.EWOULDBLOCK) && StillNamed(file) {
			return file, nil
		}
		// A sweep came between the creation and the lock.
		_ = file.Close()
	}
}

// sweep removes what killed writers left.
func (s Store) sweep() {
	entries, _ := os.ReadDir(s.Dir)
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), incomingPrefix) {
			continue
		}
		file, err := os.OpenFile(filepath.Join(s.Dir, entry.Name()), os.O_WRONLY, 0)
		if err != nil {
			continue
		}
		if unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB) == nil {
			removeIfSame(file)
		}
		_ = file.Close()
	}
}

// StillNamed is false if a file has been moved, removed or replaced since it was opened, as by the last holder of its lock.
func StillNamed(file *os.File) bool {
	open, openErr := file.Stat()
	named, namedErr := os.Stat(file.Name())
	return openErr == nil && namedErr == nil && os.SameFile(open, named)
}

// removeIfSame spares a file that another process has put under the name since.
func removeIfSame(file *os.File) {
	if StillNamed(file) {
		_ = os.Remove(file.Name())
	}
}
