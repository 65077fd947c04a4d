package files

import (
	"archive/tar"
	"archive/zip"
	"bufio"
	"bytes"
	"compress/bzip2"
	"crypto/sha1"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"

	"kk.dev/kk/internal/module/remote"
)

const (
	maxMembers = 500_000
	// maxWindow is the most memory that a zstd stream may ask for.
	maxWindow = 512 << 20
)

// member is an entry of an archive, under the name that the archive gives it.
type member struct {
	node
	// hardLink is the name of the member that this one shares its content with.
	hardLink string
	// hasMode is false for an entry of a zip file that was not made on Unix.
	hasMode bool
}

// archive is an open tar or zip file. Its content is read again, in order, when it is sent.
type archive struct {
	data    *io.SectionReader
	handler string
	members []member

	mu sync.Mutex
	// idle is where the last read of a tar stream stopped.
	idle *tarCursor
}

func (a *archive) isZip() bool { return a.handler == "ZipArchive" }

// seekingReaderAt adapts a file that can only seek.
type seekingReaderAt struct {
	mu   sync.Mutex
	file io.ReadSeeker
}

func (r *seekingReaderAt) ReadAt(p []byte, offset int64) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, err := r.file.Seek(offset, io.SeekStart); err != nil {
		return 0, err
	}
	n, err := io.ReadFull(r.file, p)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = io.EOF
	}
	return n, err
}

// readArchive reads all of an archive, so that damage shows before anything is written.
func readArchive(file io.ReadSeeker) (*archive, error) {
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, err
	}
	a := &archive{data: io.NewSectionReader(&seekingReaderAt{file: file}, 0, size), handler: "TarArchive"}
	head := make([]byte, 6)
	_, _ = a.data.ReadAt(head, 0) // A shorter file fails as a tar file.
	for magic, handler := range map[string]string{
		"PK\x03\x04": "ZipArchive", "\x1f\x8b": "TgzArchive", "BZh": "TarBzipArchive", "\xfd7zXZ\x00": "TarXzArchive", "\x28\xb5\x2f\xfd": "TarZstdArchive",
	} {
		if bytes.HasPrefix(head, []byte(magic)) {
			a.handler = handler
		}
	}
	if a.isZip() {
		err = a.indexZip()
	} else {
		err = a.indexTar()
	}
	if err == nil && len(a.members) == 0 {
		err = errors.New("it is empty")
	}
	return a, err
}

func (a *archive) add(m member, content io.Reader) error {
	if len(a.members) == maxMembers {
		return fmt.Errorf("it has more than %d entries", maxMembers)
	}
	hash := sha1.New()
	if _, err := io.Copy(hash, content); err != nil {
		return err
	}
	m.sum = fmt.Sprintf("%x", hash.Sum(nil))
	a.members = append(a.members, m)
	return nil
}

func (a *archive) indexZip() error {
	reader, err := zip.NewReader(a.data, a.data.Size())
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) {
		return err
	}
	for _, file := range reader.File {
		const madeOnUnix, madeOnMac = 3, 19
		maker, size := file.CreatorVersion>>8, int64(file.UncompressedSize64)
		m := member{hasMode: (maker == madeOnUnix || maker == madeOnMac) && file.ExternalAttrs>>16 != 0, node: node{
			name: file.Name, kind: remote.Regular, perm: uint32(file.Mode().Perm()), mtime: file.Modified,
			size: size, content: remote.Stream(size, file.Open), uid: anyID, gid: anyID,
		}}
		switch {
		case file.Flags&1 != 0:
			return errors.New("it is encrypted")
		case file.Mode().IsDir():
			m.kind = remote.Directory
		case file.Mode()&fs.ModeSymlink != 0:
			m.kind = remote.Symlink
			if m.target, err = m.content.Prefix(4096); err != nil {
				return err
			}
		}
		content, err := file.Open()
		if err != nil {
			return err
		}
		if err := errors.Join(a.add(m, content), content.Close()); err != nil {
			return err
		}
	}
	return nil
}

var tarKinds = map[byte]remote.Kind{
	tar.TypeReg: remote.Regular, tar.TypeCont: remote.Regular, tar.TypeGNUSparse: remote.Regular, tar.TypeLink: remote.Regular,
	tar.TypeDir: remote.Directory, tar.TypeSymlink: remote.Symlink,
}

func (a *archive) indexTar() error {
	cursor, err := a.newCursor()
	if err != nil {
		return err
	}
	for {
		position := cursor.next
		header, err := cursor.advance()
		if errors.Is(err, io.EOF) {
			// A compressed stream's checksum comes after the end of the tar data.
			_, err = io.Copy(io.Discard, cursor.stream)
			return err
		}
		if err != nil {
			return err
		}
		if header.Typeflag == tar.TypeXGlobalHeader {
			continue
		}
		m := member{hasMode: true, node: node{
			name: header.Name, kind: tarKinds[header.Typeflag], perm: uint32(header.Mode & 0o7777), mtime: header.ModTime.Truncate(time.Second),
			uid: int64(header.Uid), gid: int64(header.Gid), user: header.Uname, group: header.Gname, size: header.Size, target: header.Linkname,
			content: remote.Stream(header.Size, func() (io.ReadCloser, error) { return a.openAt(position) }),
		}}
		if header.Typeflag == tar.TypeLink {
			m.hardLink = header.Linkname
		}
		if err := a.add(m, cursor); err != nil {
			return err
		}
	}
}

// tarCursor is a place in a tar stream. Closing it offers it to the next reader.
type tarCursor struct {
	*tar.Reader
	archive *archive
	stream  io.Reader
	next    int
}

func (a *archive) newCursor() (*tarCursor, error) {
	var stream io.Reader = bufio.NewReaderSize(io.NewSectionReader(a.data, 0, a.data.Size()), 256<<10)
	var err error
	switch a.handler {
	case "TgzArchive":
		stream, err = gzip.NewReader(stream)
	case "TarBzipArchive":
		stream = bzip2.NewReader(stream)
	case "TarXzArchive":
		stream, err = xz.NewReader(stream)
	case "TarZstdArchive":
		// With one thread the decoder starts no goroutine, and needs no closing.
		stream, err = zstd.NewReader(stream, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
	}
	return &tarCursor{Reader: tar.NewReader(stream), archive: a, stream: stream}, err
}

func (c *tarCursor) advance() (*tar.Header, error) {
	c.next++
	header, err := c.Next()
	if errors.Is(err, tar.ErrInsecurePath) {
		err = nil
	}
	return header, err
}

func (c *tarCursor) Close() error {
	c.archive.mu.Lock()
	defer c.archive.mu.Unlock()
	c.archive.idle = c
	return nil
}

func (a *archive) openAt(position int) (io.ReadCloser, error) {
	a.mu.Lock()
	cursor := a.idle
	a.idle = nil
	a.mu.Unlock()
	var err error
	if cursor == nil || cursor.next > position {
		cursor, err = a.newCursor()
	}
	for err == nil && cursor.next <= position {
		_, err = cursor.advance()
	}
	return cursor, err
}
