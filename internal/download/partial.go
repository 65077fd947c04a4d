package download

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"kk.dev/kk/internal/blob"
	"kk.dev/kk/internal/clock"
)

const lockPoll = 50 * time.Millisecond

// partial is a download's bytes so far. Its lock keeps other goroutines and processes from fetching the same.
type partial struct {
	file *os.File
	hash hash.Hash
	size int64
}

func lockPartial(ctx context.Context, blobs blob.Store, key blob.Digest) (*partial, error) {
	path := filepath.Join(blobs.Dir, "partial", key.Hex())
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	for {
		file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
		if err != nil {
			return nil, err
		}
		err = unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		if err == nil && blob.StillNamed(file) {
			p := &partial{file: file, hash: sha256.New()}
			if p.size, err = io.Copy(p.hash, Interruptible(ctx, file)); err == nil {
				return p, nil
			}
		}
		_ = file.Close()
		if err != nil && !errors.Is(err, unix.EWOULDBLOCK) {
			return nil, fmt.Errorf("cannot use %s: %w", path, err)
		}
		if err := clock.Sleep(ctx, lockPoll); err != nil {
			return nil, err
		}
	}
}

func (p *partial) Write(data []byte) (int, error) {
	n, err := p.file.Write(data)
	p.hash.Write(data[:n])
	p.size += int64(n)
	return n, err
}

func (p *partial) digest() blob.Digest { return blob.Digest(fmt.Sprintf("sha256:%x", p.hash.Sum(nil))) }

func (p *partial) reset() error {
	p.hash.Reset()
	p.size = 0
	return p.file.Truncate(0)
}

func (p *partial) validatorFile() string { return p.file.Name() + ".validator" }

// validator names the version of the file that the bytes so far belong to.
func (p *partial) validator() string {
	text, _ := os.ReadFile(p.validatorFile())
	return string(text)
}

func (p *partial) setValidator(text string) error {
	return os.WriteFile(p.validatorFile(), []byte(text), 0o600)
}

// keep moves the finished file into the store.
func (p *partial) keep(blobs blob.Store) error {
	path, err := blobs.Path(p.digest())
	if err != nil {
		return err
	}
	if err := errors.Join(p.file.Sync(), os.MkdirAll(filepath.Dir(path), 0o700)); err != nil {
		return err
	}
	_ = os.Remove(p.validatorFile())
	return os.Rename(p.file.Name(), path)
}

func (p *partial) close() {
	if p.size == 0 && blob.StillNamed(p.file) {
		_ = os.Remove(p.validatorFile())
		_ = os.Remove(p.file.Name())
	}
	_ = p.file.Close()
}
