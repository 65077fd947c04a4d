package bundle

import (
	"io"
	"sync/atomic"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// pushedManifest is a remote.Taggable whose bytes, and so digest, stay as they are.
type pushedManifest struct{ it *item }

func (m pushedManifest) RawManifest() ([]byte, error) { return m.it.text, nil }
func (m pushedManifest) MediaType() (types.MediaType, error) {
	return types.MediaType(m.it.MediaType), nil
}

// pushedBlob is a partial.CompressedLayer. It is opened anew for each try.
type pushedBlob struct {
	it   *item
	open func() (io.ReadCloser, error)
	// progress may be nil. counted is what it has been told.
	progress *meter
	counted  atomic.Int64
}

func (b *pushedBlob) Digest() (v1.Hash, error) { return v1.NewHash(string(b.it.Digest)) }
func (b *pushedBlob) Size() (int64, error)     { return b.it.Size, nil }
func (b *pushedBlob) MediaType() (types.MediaType, error) {
	return types.MediaType(b.it.MediaType), nil
}

func (b *pushedBlob) Compressed() (io.ReadCloser, error) {
	content, err := b.open()
	if err != nil {
		return nil, err
	}
	return &countingReader{ReadCloser: content, reach: b.reach}, nil
}

func (b *pushedBlob) reach(offset int64) {
	if before := b.counted.Load(); b.progress != nil && offset > before && b.counted.CompareAndSwap(before, offset) {
		b.progress.add(offset - before)
	}
}

type countingReader struct {
	io.ReadCloser
	offset int64
	reach  func(offset int64)
}

func (r *countingReader) Read(data []byte) (int, error) {
	n, err := r.ReadCloser.Read(data)
	r.offset += int64(n)
	r.reach(r.offset)
	return n, err
}
