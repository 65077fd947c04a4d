package bundle_test

import (
	"io"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"kk.dev/kk/internal/blob"
	"kk.dev/kk/internal/bundle"
	"kk.dev/kk/internal/bundle/bundletest"
)

// requireComplete checks that a store has all that a bundle lists.
func requireComplete(t *testing.T, store blob.Store, b *bundle.Bundle) {
	t.Helper()
	requireSound(t, store)
	manifest, err := bundle.LoadManifest(store, b.Digest)
	require.NoError(t, err)
	require.NoError(t, bundle.Write(t.Context(), io.Discard, manifest, store, bundle.WriteOptions{}))
}

func TestImportCopiesOnlyWhatIsMissingOrRotten(t *testing.T) {
	m, store := bundletest.New(t), newStore(t)
	b := open(t, m.Write(rich(m), bundle.WriteOptions{}))
	require.NoError(t, b.Verify(t.Context(), store, nil))
	require.Empty(t, requireSound(t, store))
	require.NoError(t, b.ImportSmall(store))
	files := b.Manifest.Files
	require.ElementsMatch(t, []blob.Digest{files[1].Digest, files[2].Digest, files[3].Digest}, requireSound(t, store))
	chart, err := store.Path(files[1].Digest)
	require.NoError(t, err)
	before, err := os.Stat(chart)
	require.NoError(t, err)

	for _, rot := range []string{"", "KUBEADM'S BYTES", "kubeadm's bytes and more"} {
		overwrite(t, store, files[0].Digest, rot)
		var done, total int64
		require.NoError(t, b.Import(t.Context(), store, func(d, t int64) { done, total = d, t }))
		require.Positive(t, total)
		require.Equal(t, total, done)
		requireComplete(t, store, b)
	}
	after, err := os.Stat(chart)
	require.NoError(t, err)
	require.True(t, os.SameFile(before, after))
}

func TestABundleThatShrinksWhileOpen(t *testing.T) {
	m, store := bundletest.New(t), newStore(t)
	b := open(t, m.Write(small(m), bundle.WriteOptions{}))
	require.NoError(t, os.Truncate(b.Path, b.Size-3*512+3))
	require.ErrorContains(t, b.Import(t.Context(), store, nil), "chart web was altered")
	requireSound(t, store)
}

// chain returns a bundle, a delta that adds a program, and a delta of that which adds an image on an old layer.
func chain(t *testing.T) (first, second, third string) {
	m := bundletest.New(t)
	manifest := small(m)
	first = m.Write(manifest, bundle.WriteOptions{})
	manifest.Files = append(manifest.Files, m.File(bundle.Program, bundle.Runc, "runc's bytes"))
	second = m.Write(manifest, bundle.WriteOptions{Since: open(t, first)})
	manifest.Images = []bundle.Image{m.Image("quay.io/app:v2", "amd64", entries{text("bin/sh", "shell")}, entries{text("app", "new")})}
	return first, second, m.Write(manifest, bundle.WriteOptions{Since: open(t, second)})
}

func TestADeltaNeedsItsBases(t *testing.T) {
	first, second, third := chain(t)
	require.False(t, slices.ContainsFunc(unpack(t, read(t, third)), func(e bundletest.Entry) bool {
		return e.Content == "kubeadm's bytes" || e.Content == "runc's bytes"
	}))
	store, delta := newStore(t), open(t, third)
	for _, err := range []error{delta.Import(t.Context(), store, nil), delta.Verify(t.Context(), store, nil), delta.CheckBase(store), delta.ImportSmall(store)} {
		require.ErrorContains(t, err, "Its base is the bundle "+string(open(t, second).Digest))
		require.ErrorContains(t, err, "a delta of "+string(open(t, first).Digest))
		require.ErrorContains(t, err, "chart web")
	}
	err := open(t, third, second).Import(t.Context(), store, nil)
	require.ErrorContains(t, err, "(given, as "+second+")")
	require.NotContains(t, err.Error(), "runc")
	require.Empty(t, requireSound(t, store))

	t.Run("from the bundles given", func(t *testing.T) {
		store, delta := newStore(t), open(t, third, first, second)
		require.NoError(t, delta.Verify(t.Context(), store, nil))
		require.NoError(t, delta.Import(t.Context(), store, nil))
		requireComplete(t, store, delta)
	})
	t.Run("from the store", func(t *testing.T) {
		for _, path := range []string{first, second, third} {
			require.NoError(t, open(t, path).Import(t.Context(), store, nil))
		}
		requireComplete(t, store, delta)
		overwrite(t, store, delta.Manifest.Files[0].Digest, "KUBEADM'S BYTES")
		require.ErrorContains(t, delta.Import(t.Context(), store, nil), "whose copy was damaged:\n    program kubeadm\n")
		require.NoError(t, open(t, third, first).Import(t.Context(), store, nil))
		requireComplete(t, store, delta)
	})
}
