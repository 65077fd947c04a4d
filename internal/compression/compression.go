// Package compression tells from a file's first bytes how it is compressed, and reads it.
package compression

import (
	"bufio"
	"bytes"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
)

const (
	magicLength = 6
	// maxWindow bounds the memory that a zstd file can ask for, as the zstd program does.
	maxWindow = 128 << 20
)

func byMagic(start []byte) string {
	switch {
	case bytes.HasPrefix(start, []byte("\x1f\x8b\x08")):
		return "gzip"
	case bytes.HasPrefix(start, []byte("\x28\xb5\x2f\xfd")):
		return "zstd"
	case bytes.HasPrefix(start, []byte("\xfd7zXZ\x00")):
		return "xz"
	}
	return ""
}

// Of returns "gzip", "zstd" or "xz", or "" for a file that is none of those.
func Of(r io.ReaderAt) string {
	start := make([]byte, magicLength)
	n, _ := r.ReadAt(start, 0)
	return byMagic(start[:n])
}

// NewReader passes through what is not compressed.
func NewReader(r io.Reader) (io.ReadCloser, error) {
	buffered := bufio.NewReaderSize(r, 64<<10)
	start, _ := buffered.Peek(magicLength)
	switch byMagic(start) {
	case "gzip":
		return gzip.NewReader(buffered)
	case "zstd":
		plain, err := zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
		if err != nil {
			return nil, err
		}
		return plain.IOReadCloser(), nil
	case "xz":
		plain, err := xz.NewReader(buffered)
		return io.NopCloser(plain), err
	}
	return io.NopCloser(buffered), nil
}
