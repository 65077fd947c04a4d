// Package blob keeps large files by their digest, so that objects can name them.
package blob

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// Digest is "sha256:" and 64 hexadecimal digits.
type Digest string

var digestForm = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)

// Of returns the digest of data.
func Of(data []byte) Digest {
	sum := sha256.Sum256(data)
	return fromSum(sum[:])
}

func fromSum(sum []byte) Digest { return Digest("sha256:" + hex.EncodeToString(sum)) }

// Check refuses anything but a digest, which keeps a bundle's text out of paths.
func (d Digest) Check() error {
	if !digestForm.MatchString(string(d)) {
		return fmt.Errorf("%q is not a SHA-256 digest", string(d))
	}
	return nil
}

// Hex returns the digits.
func (d Digest) Hex() string { return strings.TrimPrefix(string(d), "sha256:") }

// ErrMissing is wrapped by the error for a blob that a Store lacks.
var ErrMissing = errors.New("not in the blob store")

// MismatchError reports content that does not have the digest it should.
type MismatchError struct{ Want, Got Digest }

func (e *MismatchError) Error() string {
	return fmt.Sprintf("its digest is %s, and should be %s", e.Got, e.Want)
}

// Store is a private folder of blobs, which is made when first written. Several processes may share it.
type Store struct{ Dir string }

// Path returns where a blob is, or would be.
func (s Store) Path(d Digest) (string, error) {
	if err := d.Check(); err != nil {
		return "", err
	}
	return filepath.Join(s.Dir, "sha256", d.Hex()), nil
}

// Open returns a blob to read.
func (s Store) Open(d Digest) (*os.File, error) {
	path, err := s.Path(d)
	if err != nil {
		return nil, err
	}
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s is %w", d, ErrMissing)
	}
	return file, err
}

// Has reports whether a blob is there, without reading it.
func (s Store) Has(d Digest) bool {
	path, err := s.Path(d)
	if err == nil {
		_, err = os.Stat(path)
	}
	return err == nil
}

// Read returns a small blob, checked.
func (s Store) Read(d Digest) ([]byte, error) {
	file, err := s.Open(d)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(file)
	if got := Of(data); err == nil && got != d {
		return nil, fmt.Errorf("%s is damaged: %w", file.Name(), &MismatchError{d, got})
	}
	return data, err
}

// Put stores what r holds, whole or not at all. If want is not empty, other content is refused.
func (s Store) Put(r io.Reader, want Digest) (Digest, int64, error) {
	if err := os.MkdirAll(filepath.Join(s.Dir, "sha256"), 0o700); err != nil {
		return "", 0, err
	}
	file, err := os.CreateTemp(s.Dir, "incoming-")
	if err != nil {
		return "", 0, err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	hash := sha256.New()
	size, err := io.Copy(io.MultiWriter(file, hash), r)
	if err != nil {
		return "", 0, err
	}
	got := fromSum(hash.Sum(nil))
	if want != "" && got != want {
		return "", 0, &MismatchError{want, got}
	}
	if err := file.Sync(); err != nil {
		return "", 0, err
	}
	return got, size, os.Rename(file.Name(), filepath.Join(s.Dir, "sha256", got.Hex()))
}
