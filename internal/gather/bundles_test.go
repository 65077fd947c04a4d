package gather

import (
	"testing"

	"github.com/stretchr/testify/require"

	"kk.dev/kk/internal/blob"
	"kk.dev/kk/internal/bundle"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

// furnished has something of every kind.
func furnished(t *testing.T) *world {
	w := newWorld(t)
	push(t, w.registry, "library/app:1", newImage(t, "linux/amd64"))
	push(t, w.registry, "library/app:2", newImage(t, "linux/amd64"))
	w.write("jobs/app.yaml", job("app:1"))
	w.write("socat.deb", debOf(t, "amd64"))
	w.publish("https://charts.example/web.tgz", chartOf(t, "1.2.0"))
	w.spec.Packages = []string{"socat.deb"}
	w.spec.Addons = []v1alpha1.Addon{
		{Name: "jobs", Manifests: []string{"./jobs/"}},
		{Name: "web", Chart: &v1alpha1.Chart{Source: "https://charts.example/web.tgz"}},
	}
	return w
}

func TestABundleGivesTheSameManifestAndTeachesTheCache(t *testing.T) {
	w := furnished(t)
	want := w.collect()
	b := w.bundle(nil)
	w.carry(b)
	require.Equal(t, want, w.collect())
	require.Zero(t, w.requests.Load())
	require.False(t, w.Blobs.Has(blob.Of([]byte(kubeletURL))), "large blobs wait for the import")

	require.NoError(t, b.Import(t.Context(), w.Blobs, nil))
	w.Bundles = nil
	require.Equal(t, want, w.collect())
	require.Contains(t, w.progress.String(), "the copy from an earlier bundle is used")
}

func TestALocalFileWinsOverTheBundles(t *testing.T) {
	w := furnished(t)
	w.carry(w.bundle(nil))
	edited := job("app:1") + "# edited\n"
	w.write("jobs/renamed.yaml", edited)
	files := filesIn(w.collect(), bundle.Resources)
	require.Len(t, files, 1)
	require.Equal(t, blob.Of([]byte(edited)), files[0].Digest)

	w.write("jobs/renamed.yaml", job("app:2"))
	w.refuses("image docker.io/library/app:2 of add-on jobs for amd64 is not in the bundle, which has docker.io/library/app:1 for amd64", "--since")
	require.Zero(t, w.requests.Load())
}

func TestAnUnsuitableBundleIsRefusedByName(t *testing.T) {
	w := furnished(t)
	w.carry(w.bundle(nil))
	right := *w.spec
	w.spec.Components.Runc, w.spec.Components.Etcd = "1.0.0", "3.0.0-0"
	w.spec.Packages = []string{"conntrack.deb"}
	w.refuses("runc 1.0.0 for amd64 is not in the bundle, which has "+right.Components.Runc+" for amd64",
		"etcd:3.0.0-0 for amd64 is not in the bundle, which has registry.k8s.io/etcd:3.6.5-0 for amd64",
		"conntrack.deb, and it is not in the bundle")

	*w.spec = right
	w.spec.Version = "1.34.4"
	w.refuses("Kubernetes 1.34.4 is not in the bundle, which has 1.34.3")
	*w.spec = right
	w.spec.Architectures = []string{"amd64", "arm64"}
	w.refuses("the architecture arm64 is not in the bundle, which has amd64")
	*w.spec = right
	w.Refresh = true
	w.refuses("would do nothing")
}

func TestABundlesArchitecturesAreTaken(t *testing.T) {
	for _, architectures := range [][]string{{"arm64"}, {"amd64", "arm64"}} {
		w := newWorld(t, architectures...)
		want := w.collect()
		w.carry(w.bundle(nil))
		w.spec.Architectures = []string{"amd64"}
		require.Equal(t, want, w.collect())
	}
}

func TestALaterBundleWinsOnceItIsImported(t *testing.T) {
	w := furnished(t)
	old, base := w.collect(), w.bundle(nil)
	push(t, w.registry, "library/app:1", newImage(t, "linux/amd64"))
	w.Refresh = true
	moved, delta := w.collect(), w.bundle(base)
	require.NotEqual(t, old, moved)

	w.carry(base)
	w.collect()
	require.NoError(t, base.Import(t.Context(), w.Blobs, nil))
	w.Bundles = []*bundle.Bundle{base, delta}
	require.Equal(t, moved, w.collect())
	w.Bundles = nil
	require.Equal(t, old, w.collect(), "the delta was only planned with")
	require.NoError(t, delta.Import(t.Context(), w.Blobs, nil))
	require.Equal(t, moved, w.collect())

	w.rot(imageIn(t, moved, "docker.io/library/app:1", "").Digest)
	w.refuses("image docker.io/library/app:1") // and does not go back to the old one
}
