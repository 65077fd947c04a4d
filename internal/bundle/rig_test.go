package bundle_test

import (
	"archive/tar"
	"bytes"
	"crypto/ed25519"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"

	"kk.dev/kk/internal/blob"
	"kk.dev/kk/internal/bundle"
	"kk.dev/kk/internal/bundle/bundletest"
)

type entries = []bundletest.Entry

var text = bundletest.Text

const busybox = "docker.io/library/busybox:1.35"

// small has one of each thing, in a few kilobytes.
func small(m *bundletest.Maker) *bundle.Manifest {
	return &bundle.Manifest{
		Kubernetes: "1.33.4", Architectures: []string{"amd64"},
		Files:  []bundle.File{m.File(bundle.Program, bundle.Kubeadm, "kubeadm's bytes"), m.File(bundle.Chart, "web", "a chart")},
		Images: []bundle.Image{m.Image(busybox, "amd64", entries{text("bin/sh", "shell")})},
	}
}

// rich adds a second architecture, a shared layer, a pinned name, an image with two uses and an empty file.
func rich(m *bundletest.Maker) *bundle.Manifest {
	manifest, shared := small(m), entries{text("bin/sh", "shell")}
	proxy := m.Image("Registry.Example:5000/team/proxy:2.6", "amd64", shared, entries{text("proxy", "proxy")})
	endpoint := proxy
	endpoint.Use = bundle.Endpoint
	manifest.Architectures = []string{"amd64", "arm64"}
	manifest.Images = append(manifest.Images, m.Image(busybox, "arm64", entries{text("bin/sh", "arm shell")}), proxy, endpoint)
	manifest.Images = append(manifest.Images, m.Pin([]bundle.Image{m.Image("quay.io/app:v1", "amd64", shared), m.Image("quay.io/app:v1", "arm64", shared)})...)
	manifest.Files = append(manifest.Files, m.File(bundle.Resources, "jobs", "kind: Job"), m.File(bundle.Resources, "jobs", ""))
	return manifest
}

func newStore(t *testing.T) blob.Store { return blob.Store{Dir: t.TempDir()} }

func open(t *testing.T, paths ...string) *bundle.Bundle {
	t.Helper()
	bundles, err := bundle.OpenAll(paths)
	require.NoError(t, err)
	t.Cleanup(func() { bundle.CloseAll(bundles) })
	return bundles[0]
}

func read(t *testing.T, path string) []byte {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}

func save(t *testing.T, data []byte) string {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, data, 0o600))
	return path
}

func unpack(t *testing.T, data []byte) entries {
	var all entries
	for archive := tar.NewReader(bytes.NewReader(data)); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return all
		}
		require.NoError(t, err)
		content, err := io.ReadAll(archive)
		require.NoError(t, err)
		header.Format = tar.FormatUnknown
		all = append(all, bundletest.Entry{Header: *header, Content: string(content)})
	}
}

// fixedKey is the same key for the same seed.
func fixedKey(t *testing.T, seed byte) ssh.Signer {
	signer, err := ssh.NewSignerFromKey(ed25519.NewKeyFromSeed(bytes.Repeat([]byte{seed}, ed25519.SeedSize)))
	require.NoError(t, err)
	return signer
}

// requireSound checks that a store holds only whole blobs, and returns them.
func requireSound(t *testing.T, store blob.Store) []blob.Digest {
	t.Helper()
	var digests []blob.Digest
	require.NoError(t, filepath.WalkDir(store.Dir, func(path string, entry os.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			digests = append(digests, blob.Of(read(t, path)))
			require.Equal(t, filepath.Join(store.Dir, "sha256", digests[len(digests)-1].Hex()), path)
		}
		return err
	}))
	return digests
}

func overwrite(t *testing.T, store blob.Store, digest blob.Digest, content string) {
	path, err := store.Path(digest)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
}
