package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"slices"
)

// bbolt's own Check cannot be given a damaged file: it runs on a goroutine where
// a fault kills the process, and a page that points at itself overflows the
// stack. So this file reads bbolt's format (version 2) with every bound checked.
const (
	boltMagic   = 0xED0CDAED
	boltVersion = 2

	pageHeaderSize   = 16
	elementSize      = 16
	bucketHeaderSize = 16
	metaSize         = 64

	branchPage   = 0x01
	leafPage     = 0x02
	metaPage     = 0x04
	freelistPage = 0x10
	bucketEntry  = 0x01

	maxTreeDepth = 64
)

var native = binary.NativeEndian

type boltMeta struct{ pageSize, root, freelist, pageCount, transaction uint64 }

type pageFile struct {
	file io.ReaderAt
	boltMeta
	claimed []bool
}

// readPages checks what bbolt reads as it opens a file: the meta pages, the length and the freelist.
func readPages(file io.ReaderAt, size int64) (*pageFile, error) {
	meta, err := readMeta(file, 0, 0)
	if err != nil {
		return nil, err
	}
	// bbolt would fall back on the older meta page, and so lose an acknowledged write.
	second, err := readMeta(file, 1, meta.pageSize)
	if err != nil {
		return nil, err
	}
	if second.transaction > meta.transaction {
		meta = second
	}
	if meta.pageCount < 4 || meta.pageCount > uint64(size)/meta.pageSize {
		return nil, fmt.Errorf("it is cut short: %d bytes of %d", size, meta.pageCount*meta.pageSize)
	}
	p := &pageFile{file: file, boltMeta: meta, claimed: make([]bool, meta.pageCount)}
	p.claimed[0], p.claimed[1] = true, true
	return p, p.checkFreelist()
}

func readMeta(file io.ReaderAt, id, offset uint64) (boltMeta, error) {
	page := make([]byte, pageHeaderSize+metaSize)
	if _, err := file.ReadAt(page, int64(offset)); errors.Is(err, io.EOF) {
		return boltMeta{}, errors.New("it is cut short, within its header")
	} else if err != nil {
		return boltMeta{}, err
	}
	m := page[pageHeaderSize:]
	sum := fnv.New64a()
	sum.Write(m[:56])
	meta := boltMeta{
		pageSize: uint64(native.Uint32(m[8:])), root: native.Uint64(m[16:]), freelist: native.Uint64(m[32:]),
		pageCount: native.Uint64(m[40:]), transaction: native.Uint64(m[48:]),
	}
	if native.Uint64(page) != id || native.Uint16(page[8:]) != metaPage || native.Uint32(m) != boltMagic ||
		native.Uint32(m[4:]) != boltVersion || native.Uint64(m[56:]) != sum.Sum64() || meta.pageSize < 512 {
		return meta, fmt.Errorf("page %d is not a valid header", id)
	}
	return meta, nil
}

// claim gives a page to its one user, which also rules out cycles.
func (p *pageFile) claim(id uint64) error {
	if id >= p.pageCount || p.claimed[id] {
		return fmt.Errorf("page %d is out of range or used twice", id)
	}
	p.claimed[id] = true
	return nil
}

// read claims and returns a page with its overflow pages.
func (p *pageFile) read(id uint64) ([]byte, error) {
	if err := p.claim(id); err != nil {
		return nil, err
	}
	page := make([]byte, p.pageSize)
	if _, err := p.file.ReadAt(page, int64(id*p.pageSize)); err != nil {
		return nil, err
	}
	if native.Uint64(page) != id {
		return nil, fmt.Errorf("page %d has been overwritten", id)
	}
	overflow := uint64(native.Uint32(page[12:]))
	for i := range overflow {
		if err := p.claim(id + 1 + i); err != nil {
			return nil, err
		}
	}
	page = append(page, make([]byte, overflow*p.pageSize)...)
	_, err := p.file.ReadAt(page[p.pageSize:], int64((id+1)*p.pageSize))
	return page, err
}

func (p *pageFile) checkFreelist() error {
	page, err := p.read(p.freelist)
	if err != nil {
		return err
	}
	count, ids := uint64(native.Uint16(page[10:])), page[pageHeaderSize:]
	if count == 0xFFFF {
		count, ids = native.Uint64(ids), ids[8:]
	}
	if native.Uint16(page[8:]) != freelistPage || count > uint64(len(ids)/8) {
		return fmt.Errorf("page %d is not a valid list of free pages", p.freelist)
	}
	for i := range count {
		if err := p.claim(native.Uint64(ids[i*8:])); err != nil {
			return err
		}
	}
	return nil
}

// checkTree reads every page in use.
func (p *pageFile) checkTree() error {
	if err := p.checkPage(p.root, nil, nil, 0); err != nil {
		return err
	}
	if id := slices.Index(p.claimed, false); id >= 0 {
		return fmt.Errorf("page %d is neither used nor free", id)
	}
	return nil
}

func (p *pageFile) checkPage(id uint64, first, limit []byte, depth int) error {
	page, err := p.read(id)
	if err != nil {
		return err
	}
	return p.checkNode(id, page, first, limit, depth)
}

// checkNode checks a branch or leaf, which must start at the key first and stay below limit. nil is no bound.
func (p *pageFile) checkNode(id uint64, page, first, limit []byte, depth int) error {
	elements, ok := parseNode(page)
	if !ok || depth > maxTreeDepth || first != nil && (len(elements) == 0 || !bytes.Equal(elements[0].key, first)) {
		return fmt.Errorf("page %d is malformed", id)
	}
	for i, e := range elements {
		next := limit
		if i+1 < len(elements) {
			next = elements[i+1].key
		}
		var err error
		switch {
		case next != nil && bytes.Compare(e.key, next) >= 0:
			err = fmt.Errorf("page %d has keys out of order", id)
		case e.isBranch:
			err = p.checkPage(e.child, e.key, next, depth+1)
		case e.bucket == nil:
		case native.Uint64(e.bucket) == 0:
			err = p.checkNode(id, e.bucket[bucketHeaderSize:], nil, nil, depth+1)
		default:
			err = p.checkPage(native.Uint64(e.bucket), nil, nil, depth+1)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

type element struct {
	key      []byte
	isBranch bool
	child    uint64
	// bucket is a nested bucket's header, then its page if that is inline.
	bucket []byte
}

func parseNode(page []byte) (elements []element, ok bool) {
	if len(page) < pageHeaderSize {
		return nil, false
	}
	kind, count := native.Uint16(page[8:]), int(native.Uint16(page[10:]))
	if kind != leafPage && (kind != branchPage || count == 0) || pageHeaderSize+count*elementSize > len(page) {
		return nil, false
	}
	// Keys follow the table without a gap, so a count that is too low shows as well.
	next := uint64(pageHeaderSize + count*elementSize)
	for i := range count {
		at := pageHeaderSize + i*elementSize
		field := func(n int) uint64 { return uint64(native.Uint32(page[at+4*n:])) }
		flags, offset, keySize, valueSize := field(0), field(1), field(2), field(3)
		e := element{isBranch: kind == branchPage}
		if e.isBranch {
			flags, offset, keySize, valueSize, e.child = 0, field(0), field(1), 0, native.Uint64(page[at+8:])
		}
		start := uint64(at) + offset
		end := start + keySize + valueSize
		if start != next || end > uint64(len(page)) || keySize == 0 || flags&bucketEntry != 0 && valueSize < bucketHeaderSize {
			return nil, false
		}
		e.key, next = page[start:start+keySize], end
		if flags&bucketEntry != 0 {
			e.bucket = page[start+keySize : end]
		}
		elements = append(elements, e)
	}
	return elements, true
}
