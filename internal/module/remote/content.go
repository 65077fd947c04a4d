package remote

import (
	"crypto/sha1"
	"encoding/hex"
	"fmt"
	"hash"
	"io"
	"strings"
	"sync/atomic"

	"kk.dev/kk/internal/host"
	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/source"
)

const (
	// SmallFile is the size up to which sending a file costs less than asking whether it is needed.
	SmallFile = 256 << 10
	// DiffLimit is the size up to which a file's text is shown in a diff.
	DiffLimit = 104448
)

// Content is what a file should hold.
type Content struct {
	size int64
	open func() (io.ReadCloser, error)
	// onHost is the path of a file that is already on the host.
	onHost string
	sum    atomic.Pointer[string]
}

// Text is content held in memory.
func Text(text string) *Content {
	return Stream(int64(len(text)), func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(text)), nil })
}

// Stream is content that open gives afresh each time.
func Stream(size int64, open func() (io.ReadCloser, error)) *Content {
	return &Content{size: size, open: open}
}

// LocalFile is the content of one of the author's files.
func LocalFile(files source.FS, path string) (*Content, error) {
	// The size is measured, since that of a vault file's text is not the size on disk.
	file, err := files.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	size, err := file.Seek(0, io.SeekEnd)
	return Stream(size, func() (io.ReadCloser, error) { return files.Open(path) }), err
}

// HostFile is the content of a file on the host. Only WriteFile can use it.
func HostFile(path string) *Content { return &Content{onHost: path} }

// Size is the content's length.
func (c *Content) Size() int64 { return c.size }

// Open reads the content. Reading all of it makes Checksum free.
func (c *Content) Open() (io.ReadCloser, error) {
	reader, err := c.open()
	if err != nil || c.sum.Load() != nil {
		return reader, err
	}
	return &summingReader{ReadCloser: reader, content: c, hash: sha1.New()}, nil
}

// OpenUnsummed reads the content where no checksum will be wanted.
func (c *Content) OpenUnsummed() (io.ReadCloser, error) { return c.open() }

// Input sends the content with a call.
func (c *Content) Input(near string) *host.Input {
	return &host.Input{Open: c.Open, Size: c.size, Near: near}
}

// Checksum returns the content's SHA-1, which is what Ansible reports.
func (c *Content) Checksum() (string, error) {
	if c.sum.Load() == nil {
		reader, err := c.Open()
		if err != nil {
			return "", err
		}
		defer reader.Close()
		if _, err := io.Copy(io.Discard, reader); err != nil {
			return "", err
		}
	}
	if sum := c.sum.Load(); sum != nil {
		return *sum, nil
	}
	return "", fmt.Errorf("the source changed while it was read: it no longer has %d bytes", c.size)
}

// Prefix returns up to limit bytes of the content.
func (c *Content) Prefix(limit int64) (string, error) {
	reader, err := c.Open()
	if err != nil {
		return "", err
	}
	defer reader.Close()
	data, err := io.ReadAll(io.LimitReader(reader, limit))
	return string(data), err
}

type summingReader struct {
	io.ReadCloser
	content *Content
	hash    hash.Hash
	read    int64
}

func (r *summingReader) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	r.hash.Write(p[:n])
	if r.read += int64(n); r.read == r.content.size {
		sum := hex.EncodeToString(r.hash.Sum(nil))
		r.content.sum.Store(&sum)
	}
	return n, err
}

// textDiff describes a change of content, without showing what is binary or large.
func textDiff(path, before, after string) module.Diff {
	switch {
	case max(len(before), len(after)) > DiffLimit:
		return module.Diff{Path: path, Note: fmt.Sprintf("the file is larger than %d bytes", DiffLimit)}
	case strings.Contains(before, "\x00") || strings.Contains(after, "\x00"):
		return module.Diff{Path: path, Note: "the file is binary"}
	}
	return module.Diff{Path: path, Before: before, After: after}
}
