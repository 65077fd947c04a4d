package bundle

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
)

const (
	maxEntries = 100_000
	// maxTrailer allows for the zeros with which tar and dd fill a last record.
	maxTrailer = 1 << 20
)

// damage is a fault in the archive's bytes, which another copy may not have.
type damage struct{ error }

func damaged(format string, args ...any) error { return damage{fmt.Errorf(format, args...)} }

func (d damage) Unwrap() error { return d.error }

// entry is where a file lies in the archive.
type entry struct {
	name         string
	offset, size int64
}

// scanner walks a tar's headers, and skips the content. It takes nothing but plain files with one block of header,
// so no header can make it read or allocate much, and no other tar reader sees different entries.
type scanner struct {
	file         io.ReaderAt
	size, offset int64
}

// next returns io.EOF at the archive's proper end.
func (s *scanner) next() (entry, error) {
	if s.size-s.offset < 2*blockSize {
		return entry{}, damaged("it is truncated: it stops at byte %d, before the end of the archive", s.size)
	}
	block := make([]byte, blockSize)
	if _, err := s.file.ReadAt(block, s.offset); err != nil {
		return entry{}, unexpected(err)
	}
	if isZero(block) {
		return entry{}, s.end()
	}
	const typeOffset = 156
	header, err := tar.NewReader(bytes.NewReader(block)).Next()
	switch {
	case errors.Is(err, tar.ErrHeader):
		return entry{}, damaged("the tar header at byte %d is damaged", s.offset)
	case block[typeOffset] != tar.TypeReg:
		name, _, _ := bytes.Cut(block[:100], []byte{0})
		return entry{}, damaged("its entry %q is a link, folder, device or extended header, and a bundle has only plain files", name)
	case err != nil:
		return entry{}, damaged("the tar header at byte %d: %w", s.offset, err)
	}
	e := entry{header.Name, s.offset + blockSize, header.Size}
	if e.size > s.size || e.offset+padded(e.size) > s.size {
		return entry{}, damaged("it is truncated: it stops at byte %d, within %q", s.size, e.name)
	}
	s.offset = e.offset + padded(e.size)
	return e, s.expectZeros(e.offset+e.size, s.offset)
}

func (s *scanner) end() error {
	if s.size-s.offset > maxTrailer {
		return damaged("it has %d bytes after an end of archive at byte %d", s.size-s.offset, s.offset)
	}
	if err := s.expectZeros(s.offset, s.size); err != nil {
		return err
	}
	return io.EOF
}

func (s *scanner) expectZeros(from, to int64) error {
	data := make([]byte, to-from)
	if _, err := s.file.ReadAt(data, from); err != nil && len(data) > 0 {
		return unexpected(err)
	}
	if !isZero(data) {
		return damaged("it has stray data between bytes %d and %d", from, to)
	}
	return nil
}

func isZero(data []byte) bool { return !slices.ContainsFunc(data, func(b byte) bool { return b != 0 }) }

// unexpected keeps a file that shrinks while it is read from passing for one that ended well.
func unexpected(err error) error {
	if errors.Is(err, io.EOF) {
		return damaged("it was truncated while it was read")
	}
	return err
}
