package bundle_test

import (
	"bytes"
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/google/go-containerregistry/pkg/v1/validate"
	"github.com/stretchr/testify/require"

	"kk.dev/kk/internal/blob"
	"kk.dev/kk/internal/bundle"
	"kk.dev/kk/internal/bundle/bundletest"
)

// extract returns a tar's layout as go-containerregistry reads it, and its descriptors by name.
func extract(t *testing.T, data []byte) (v1.ImageIndex, map[string]v1.Descriptor) {
	dir := t.TempDir()
	require.NoError(t, os.MkdirAll(filepath.Join(dir, "blobs/sha256"), 0o700))
	for _, e := range unpack(t, data) {
		require.NoError(t, os.WriteFile(filepath.Join(dir, e.Name), []byte(e.Content), 0o600))
	}
	index, err := layout.ImageIndexFromPath(dir)
	require.NoError(t, err)
	manifest, err := index.IndexManifest()
	require.NoError(t, err)
	named := map[string]v1.Descriptor{}
	for _, d := range manifest.Manifests {
		require.NotContains(t, named, d.Annotations["org.opencontainers.image.ref.name"])
		named[d.Annotations["org.opencontainers.image.ref.name"]] = d
	}
	return index, named
}

func TestOtherToolsReadTheLayout(t *testing.T) {
	m := bundletest.New(t)
	manifest := rich(m)
	path := m.Write(manifest, bundle.WriteOptions{Signer: fixedKey(t, 1)})
	index, named := extract(t, read(t, path))
	for _, image := range manifest.Images {
		if d := named[image.Name]; d.MediaType.IsIndex() {
			child, err := index.ImageIndex(d.Digest)
			require.NoError(t, err)
			require.NoError(t, validate.Index(child))
			_, err = child.Image(v1.Hash{Algorithm: "sha256", Hex: image.Digest.Hex()})
			require.NoError(t, err)
		} else {
			child, err := index.Image(d.Digest)
			require.NoError(t, err)
			require.NoError(t, validate.Image(child))
		}
	}

	artifact, err := index.Image(named["kk-bundle"].Digest)
	require.NoError(t, err)
	config, err := artifact.RawConfigFile()
	require.NoError(t, err)
	require.Equal(t, open(t, path).Digest, blob.Of(config))
	listed, err := artifact.Manifest()
	require.NoError(t, err)
	files := map[string]string{}
	for _, d := range listed.Layers {
		layer, err := artifact.LayerByDigest(d.Digest)
		require.NoError(t, err)
		content, err := layer.Compressed()
		require.NoError(t, err)
		data, err := io.ReadAll(content)
		require.NoError(t, err)
		require.NoError(t, content.Close())
		files[d.Annotations["org.opencontainers.image.title"]] = string(data)
	}
	require.Equal(t, map[string]string{"program/kubeadm": "kubeadm's bytes", "chart/web": "a chart", "manifest/jobs": "kind: Job", "manifest/jobs~2": ""}, files)
}

// Readers derive entries anew and compare them, so bundles in the field break if these bytes change.
func TestFormatOneKeepsItsBytes(t *testing.T) {
	m := bundletest.New(t)
	layer := m.Blob(types.OCIUncompressedLayer, strings.NewReader("layer"))
	image := func(name, arch string) bundle.Image {
		return m.ImageOf(name, arch, []v1.Descriptor{layer}, []v1.Hash{layer.Digest})
	}
	manifest := &bundle.Manifest{
		Kubernetes: "1.33.4", Architectures: []string{"amd64", "arm64"},
		Files:  []bundle.File{m.File(bundle.Resources, "jobs", "a"), m.File(bundle.Resources, "jobs", "b")},
		Images: append(m.Pin([]bundle.Image{image("quay.io/app:v1", "amd64")}, "s390x"), image(busybox, "arm64"), image(busybox, "amd64")),
	}
	data := read(t, m.Write(manifest, bundle.WriteOptions{Signer: fixedKey(t, 1)}))
	require.EqualValues(t, "sha256:d5d41ad0100b01a4ec9904b1f503c341c84ae6dd155dc81adfe7eb6fa6b37e08", blob.Of(data))
	require.Equal(t, "kk-bundle.json", unpack(t, data)[1].Name)
}

func TestSaveAndLoad(t *testing.T) {
	m := bundletest.New(t)
	manifest := rich(m)
	digest, err := manifest.Save(m.Store)
	require.NoError(t, err)
	require.Equal(t, open(t, m.Write(manifest, bundle.WriteOptions{})).Digest, digest)
	loaded, err := bundle.LoadManifest(m.Store, digest)
	require.NoError(t, err)
	manifest.Format = bundle.Format
	require.Equal(t, manifest, loaded)

	manifest.Files[0].Name, manifest.Files[1].Digest = "../x", "sha256:../x"
	manifest.Images[0].Name, manifest.Images[2].Digest = "busybox", manifest.Images[1].Digest
	manifest.Images[4].Index = ""
	_, err = manifest.Save(m.Store)
	for _, problem := range []string{"plain file name", "not a SHA-256 digest", "not a full name", "listed twice", "not the one in its name"} {
		require.ErrorContains(t, err, problem)
	}
}

func TestWriteFails(t *testing.T) {
	m := bundletest.New(t)
	manifest := small(m)
	stopped, stop := context.WithCancel(t.Context())
	stop()
	require.ErrorIs(t, bundle.Write(stopped, io.Discard, manifest, m.Store, bundle.WriteOptions{}), context.Canceled)
	for _, rot := range []string{"short", "KUBEADM'S BYTES", "longer than it should be"} {
		overwrite(t, m.Store, manifest.Files[0].Digest, rot)
		require.ErrorContains(t, bundle.Write(t.Context(), io.Discard, manifest, m.Store, bundle.WriteOptions{}), "was damaged")
	}
	var written bytes.Buffer
	require.ErrorContains(t, bundle.Write(t.Context(), &written, manifest, m.Store, bundle.WriteOptions{}), "program kubeadm")
	require.Zero(t, written.Len())
}

func TestWriteImages(t *testing.T) {
	m := bundletest.New(t)
	shared := entries{text("bin/sh", "shell")}
	images := append(m.Pin([]bundle.Image{m.Image("quay.io/app:v1", "amd64", shared)}, "arm64"), m.Image(busybox, "amd64", shared, entries{text("more", "")}))
	for _, some := range [][]bundle.Image{nil, images[:1], append(images, images...)} {
		var data bytes.Buffer
		require.NoError(t, bundle.WriteImages(&data, m.Store, some))
		size, err := bundle.ImagesSize(m.Store, some)
		require.NoError(t, err)
		require.EqualValues(t, data.Len(), size)
		if len(some) < 2 {
			continue
		}
		require.Len(t, unpack(t, data.Bytes()), 2+1+2+2+2, "two fixed entries, the index, manifests, configs and layers")
		_, named := extract(t, data.Bytes())
		known := map[string]blob.Digest{}
		for _, d := range named {
			known[d.Annotations["io.containerd.image.name"]] = bundletest.Digest(d)
		}
		pin := images[0].Index
		require.Equal(t, map[string]blob.Digest{busybox: images[1].Digest, images[0].Name: pin, "quay.io/app@" + string(pin): pin}, known)
	}
}
