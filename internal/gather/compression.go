package gather

import (
	"bufio"
	"bytes"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
)

const magicLength = 6

// compressionOf names the compression of a file that starts so, or returns "".
func compressionOf(start []byte) string {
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

func compressionAt(r io.ReaderAt) string {
	start := make([]byte, magicLength)
	n, _ := r.ReadAt(start, 0)
	return compressionOf(start[:n])
}

// decompress passes through what is not compressed.
func decompress(r io.Reader) (io.ReadCloser, error) {
	buffered := bufio.NewReader(r)
	start, _ := buffered.Peek(magicLength)
	switch compressionOf(start) {
	case "gzip":
		return gzip.NewReader(buffered)
	case "zstd":
		plain, err := zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1))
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
