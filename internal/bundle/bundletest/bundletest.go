// Package bundletest makes the content of bundles, and a registry to push them to, for tests.
package bundletest

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/stretchr/testify/require"

	"kk.dev/kk/internal/blob"
	"kk.dev/kk/internal/bundle"
)

// Maker puts files and images in a store of its own.
type Maker struct {
	t     testing.TB
	Store blob.Store
}

// New returns a Maker with an empty store.
func New(t testing.TB) *Maker { return &Maker{t, blob.Store{Dir: t.TempDir()}} }

// Blob stores what r holds.
func (m *Maker) Blob(mediaType types.MediaType, r io.Reader) v1.Descriptor {
	digest, size, err := m.Store.PutUnsynced(r, "")
	require.NoError(m.t, err)
	return v1.Descriptor{MediaType: mediaType, Digest: hash(digest), Size: size}
}

func hash(d blob.Digest) v1.Hash { return v1.Hash{Algorithm: "sha256", Hex: d.Hex()} }

// Digest returns a descriptor's.
func Digest(d v1.Descriptor) blob.Digest { return blob.Digest(d.Digest.String()) }

func (m *Maker) document(mediaType types.MediaType, document any) v1.Descriptor {
	text, err := json.Marshal(document)
	require.NoError(m.t, err)
	return m.Blob(mediaType, bytes.NewReader(text))
}

// File returns a file for all architectures.
func (m *Maker) File(kind bundle.FileKind, name, content string) bundle.File {
	d := m.Blob("", strings.NewReader(content))
	return bundle.File{Kind: kind, Name: name, Version: "1.0.0", Source: "https://example.com/" + name, Digest: Digest(d), Size: d.Size}
}

// Entry is one of a tar. A zero Typeflag is a file, and a zero Mode is 0755.
type Entry struct {
	tar.Header
	Content string
}

// Text returns the entry of a file.
func Text(name, content string) Entry { return Entry{tar.Header{Name: name}, content} }

// Tar packs entries as they are.
func Tar(t testing.TB, entries ...Entry) []byte {
	var data bytes.Buffer
	archive := tar.NewWriter(&data)
	for _, e := range entries {
		if e.Size = int64(len(e.Content)); e.Mode == 0 {
			e.Mode = 0o755
		}
		require.NoError(t, archive.WriteHeader(&e.Header))
		_, err := io.WriteString(archive, e.Content)
		require.NoError(t, err)
	}
	require.NoError(t, archive.Close())
	return data.Bytes()
}

// Image returns an image with a gzipped layer for each list of entries.
func (m *Maker) Image(name, arch string, layers ...[]Entry) bundle.Image {
	var descriptors []v1.Descriptor
	var diffIDs []v1.Hash
	for _, entries := range layers {
		plain := Tar(m.t, entries...)
		var packed bytes.Buffer
		packer := gzip.NewWriter(&packed)
		_, err := packer.Write(plain)
		require.NoError(m.t, err)
		require.NoError(m.t, packer.Close())
		descriptors, diffIDs = append(descriptors, m.Blob(types.OCILayer, &packed)), append(diffIDs, hash(blob.Of(plain)))
	}
	return m.ImageOf(name, arch, descriptors, diffIDs)
}

// ImageOf returns an image of stored layers.
func (m *Maker) ImageOf(name, arch string, layers []v1.Descriptor, diffIDs []v1.Hash) bundle.Image {
	config := m.document(types.OCIConfigJSON, v1.ConfigFile{Architecture: arch, OS: "linux", RootFS: v1.RootFS{Type: "layers", DiffIDs: diffIDs}})
	manifest := m.document(types.OCIManifestSchema1, v1.Manifest{SchemaVersion: 2, MediaType: types.OCIManifestSchema1, Config: config, Layers: layers})
	image := bundle.Image{
		Name: name, Arch: arch, Use: bundle.Workload, Source: "test",
		Digest: Digest(manifest), MediaType: string(manifest.MediaType), Size: manifest.Size + config.Size,
	}
	for _, layer := range layers {
		image.Size += layer.Size
	}
	return image
}

// Pin returns the images with the digest of an index in their names. That also lists the absent architectures.
func (m *Maker) Pin(images []bundle.Image, absent ...string) []bundle.Image {
	index := v1.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex}
	list := func(arch string, text []byte) {
		index.Manifests = append(index.Manifests, v1.Descriptor{
			MediaType: types.OCIManifestSchema1, Digest: hash(blob.Of(text)), Size: int64(len(text)), Platform: &v1.Platform{OS: "linux", Architecture: arch},
		})
	}
	for _, arch := range absent {
		list(arch, []byte(arch))
	}
	for _, image := range images {
		text, err := m.Store.Read(image.Digest)
		require.NoError(m.t, err)
		list(image.Arch, text)
	}
	digest := Digest(m.document(types.OCIImageIndex, index))
	var pinned []bundle.Image
	for _, image := range images {
		image.Name, image.Index = image.Name+"@"+string(digest), digest
		pinned = append(pinned, image)
	}
	return pinned
}

// Write writes a bundle, and returns its path.
func (m *Maker) Write(manifest *bundle.Manifest, options bundle.WriteOptions) string {
	file, err := os.Create(filepath.Join(m.t.TempDir(), "bundle.tar"))
	require.NoError(m.t, err)
	require.NoError(m.t, bundle.Write(m.t.Context(), file, manifest, m.Store, options))
	require.NoError(m.t, file.Close())
	return file.Name()
}
