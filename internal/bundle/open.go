package bundle

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"kk.dev/kk/internal/blob"
	"kk.dev/kk/internal/compression"
)

const maxManifest = 16 << 20

// Bundle is an open archive. Its structure has been checked, but not yet its large blobs.
type Bundle struct {
	Manifest *Manifest
	// Digest is the Manifest's, by which deltas name this bundle.
	Digest blob.Digest
	// Path is as given to Open, and Size is the file's.
	Path string
	Size int64

	file    *os.File
	entries map[string]entry
	layout  *layout
	// signer is the key whose valid signature the bundle holds. That says nothing of trust.
	signer ssh.PublicKey
	// peers may hold what a delta leaves out.
	peers []*Bundle
}

// Open reads a bundle's headers and manifests, which is enough to notice truncation.
func Open(path string) (*Bundle, error) {
	// Opening a pipe would wait for its writer.
	info, err := os.Stat(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the bundle: %w", err)
	}
	b := &Bundle{Path: path, Size: info.Size(), entries: map[string]entry{}}
	if !info.Mode().IsRegular() {
		return nil, b.fault(errors.New("it is not a regular file; name the tar that `kk bundle create` wrote"))
	}
	if b.file, err = os.Open(path); err != nil {
		return nil, fmt.Errorf("cannot read the bundle: %w", err)
	}
	if err := b.load(); err != nil {
		_ = b.Close()
		return nil, b.fault(err)
	}
	return b, nil
}

// OpenAll opens bundles so that each delta can take what it leaves out from the others, whatever their order.
func OpenAll(paths []string) ([]*Bundle, error) {
	var bundles []*Bundle
	var problems []error
	for _, path := range paths {
		if b, err := Open(path); err != nil {
			problems = append(problems, err)
		} else {
			bundles = append(bundles, b)
		}
	}
	if len(problems) > 0 {
		CloseAll(bundles)
		return nil, errors.Join(problems...)
	}
	for _, b := range bundles {
		b.peers = bundles
	}
	return bundles, nil
}

// Close releases the file.
func (b *Bundle) Close() error { return b.file.Close() }

// CloseAll closes bundles. They were only read, so nothing can be lost.
func CloseAll(bundles []*Bundle) {
	for _, b := range bundles {
		_ = b.Close()
	}
}

// BaseFirst orders bundles so that each delta follows those it builds on.
func BaseFirst(a, b *Bundle) int { return len(a.Manifest.bases()) - len(b.Manifest.bases()) }

// fault names the bundle in an error.
func (b *Bundle) fault(err error) error {
	if _, ok := errors.AsType[damage](err); ok {
		return fmt.Errorf("bundle %s: %w\n  Copy it again from where it was made, or make it anew", b.Path, err)
	}
	return fmt.Errorf("bundle %s: %w", b.Path, err)
}

func (b *Bundle) load() error {
	s := &scanner{file: b.file, size: b.Size}
	// The format is learnt first, since a newer one may have entries that this kk would refuse.
	text, err := b.loadManifest(s)
	if err != nil {
		return err
	}
	for {
		if _, err := b.scan(s); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
	}
	if b.layout, err = layoutOf(b.Manifest, text, b.readDocument); err != nil {
		return err
	}
	if err := b.checkEntries(); err != nil {
		return err
	}
	if _, signed := b.entries[signatureEntry]; !signed {
		return nil
	}
	signature, err := b.readEntry(signatureEntry, maxSignature)
	if err != nil {
		return err
	}
	if b.signer, err = signerOf(signature, text); err != nil {
		return damaged("it was altered after it was signed, or its signature is damaged: %w", err)
	}
	return nil
}

func (b *Bundle) scan(s *scanner) (entry, error) {
	e, err := s.next()
	if err != nil {
		return e, err
	}
	if _, twice := b.entries[e.name]; twice {
		return e, damaged("it holds %q twice", e.name)
	}
	if b.entries[e.name] = e; len(b.entries) > maxEntries {
		return e, damaged("it has more than %d entries", maxEntries)
	}
	return e, nil
}

func (b *Bundle) loadManifest(s *scanner) ([]byte, error) {
	start := make([]byte, min(b.Size, int64(len(layoutEntry))))
	if _, err := b.file.ReadAt(start, 0); err != nil && len(start) > 0 {
		return nil, unexpected(err)
	}
	notOurs := errors.New("it is not a kk bundle, or was packed anew; `kk bundle create` makes one, and takes other archives as --image-archive")
	if compression.Of(b.file) != "" {
		return nil, errors.New("it is compressed, and kk reads a bundle in place; decompress it first")
	} else if !strings.HasPrefix(layoutEntry, string(start)) {
		return nil, notOurs
	}
	for _, name := range []string{layoutEntry, manifestEntry} {
		e, err := b.scan(s)
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		if e.name != name {
			return nil, notOurs
		}
	}
	text, err := b.readEntry(manifestEntry, maxManifest)
	if err != nil {
		return nil, err
	}
	b.Digest = blob.Of(text)
	b.Manifest, err = decodeManifest(text)
	return text, err
}

// checkEntries holds the archive to what its Manifest implies, so that a signature of that covers every entry.
func (b *Bundle) checkEntries() error {
	unexplained := maps.Clone(b.entries)
	delete(unexplained, manifestEntry)
	delete(unexplained, signatureEntry)
	for _, p := range append([]part{textPart(layoutEntry, []byte(layoutText))}, b.layout.parts(nil)...) {
		e, carried := b.entries[p.name]
		delete(unexplained, p.name)
		if p.text != nil {
			if text, err := b.readEntry(p.name, p.Size); err != nil && carried && e.size == p.Size {
				return err
			} else if !bytes.Equal(text, p.text) {
				return damaged("it was altered: %s is missing, or does not agree with %s", p.name, manifestEntry)
			}
		} else if !carried && b.Manifest.Base == "" {
			return damaged("it lacks %s, of %s", p.Digest, p.of)
		} else if carried && e.size != p.Size {
			return damaged("it was altered: %s, of %s, has %d bytes and should have %d", p.Digest, p.of, e.size, p.Size)
		}
	}
	if len(unexplained) > 0 {
		return damaged("it holds %q, which its manifest does not account for", slices.Min(slices.Collect(maps.Keys(unexplained))))
	}
	return nil
}

func (b *Bundle) readEntry(name string, limit int64) ([]byte, error) {
	e, ok := b.entries[name]
	if !ok {
		return nil, damaged("it lacks %s", name)
	}
	if e.size > limit {
		return nil, damaged("%s has %d bytes, and may have %d", name, e.size, limit)
	}
	text := make([]byte, e.size)
	if _, err := b.file.ReadAt(text, e.offset); err != nil {
		return nil, unexpected(err)
	}
	return text, nil
}

func (b *Bundle) readDocument(digest blob.Digest) ([]byte, error) {
	text, err := b.readEntry(blobFolder+digest.Hex(), maxDocument)
	if got := blob.Of(text); err == nil && got != digest {
		return nil, damaged("its manifest was altered: %w", &blob.MismatchError{Want: digest, Got: got})
	}
	return text, err
}

// carries reports whether the archive itself holds all of a file or image, given its Digest. A delta may not.
func (b *Bundle) carries(digest blob.Digest) bool {
	it := b.layout.byDigest[digest]
	if it == nil || !b.holds(digest) {
		return false
	}
	manifest, err := decodeImage(it.text)
	return err != nil || b.holds(manifest.Config.Digest) && !slices.ContainsFunc(manifest.Layers, func(d descriptor) bool { return !b.holds(d.Digest) })
}

func (b *Bundle) holds(digest blob.Digest) bool {
	_, ok := b.entries[blobFolder+digest.Hex()]
	return ok
}

// section returns the unchecked bytes of a blob that the archive holds.
func (b *Bundle) section(digest blob.Digest) *io.SectionReader {
	e := b.entries[blobFolder+digest.Hex()]
	return io.NewSectionReader(b.file, e.offset, e.size)
}
