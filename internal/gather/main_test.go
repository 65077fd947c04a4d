package gather

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/stretchr/testify/require"

	"kk.dev/kk/internal/blob"
	"kk.dev/kk/internal/bundle"
	"kk.dev/kk/internal/download"
	"kk.dev/kk/internal/release"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

// proxied holds the hosts that were asked of the proxy, which passes nothing on. So no test can leave this machine.
var proxied sync.Map

func TestMain(m *testing.M) {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		proxied.Store(r.Host, true)
		w.WriteHeader(http.StatusBadGateway)
	}))
	defer proxy.Close()
	home, err := os.MkdirTemp("", "gather")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(home)
	os.Clearenv()
	for key, value := range map[string]string{"HOME": home, "TMPDIR": home, "HTTP_PROXY": proxy.URL, "HTTPS_PROXY": proxy.URL} {
		if err := os.Setenv(key, value); err != nil {
			log.Fatal(err)
		}
	}
	m.Run()
}

// world is a file server and a registry with all that a small cluster needs, and an operator who uses them as mirrors.
type world struct {
	*testing.T
	Options
	spec            *v1alpha1.KKClusterSpec
	site            string
	files, registry *httptest.Server
	requests        atomic.Int64
	progress        bytes.Buffer
}

func newWorld(t *testing.T, architectures ...string) *world {
	components, err := release.Complete("1.34.3", v1alpha1.Components{})
	require.NoError(t, err)
	w := &world{T: t, site: t.TempDir(), spec: &v1alpha1.KKClusterSpec{Version: "1.34.3", Components: components, Architectures: architectures}}
	w.files, w.registry = w.serve(http.FileServer(http.Dir(w.site))), w.serve(newRegistry())
	w.Options = Options{
		Dir: t.TempDir(), Blobs: blob.Store{Dir: t.TempDir()}, Progress: &w.progress,
		FileMirrors: []string{w.files.URL}, RegistryMirrors: []string{w.registry.URL},
	}
	if len(architectures) == 0 {
		architectures = []string{"amd64"}
	}
	sums := map[string]string{}
	for _, arch := range architectures {
		for _, p := range release.Programs(w.spec, arch) {
			w.publish(p.URL, p.URL)
			sums[p.Checksum] += fmt.Sprintf("%s  %s\n", blob.Of([]byte(p.URL)).Hex(), path.Base(p.URL))
		}
	}
	for url, text := range sums {
		w.publish(url, text)
	}
	index := newIndex(t, "linux/s390x", "linux/amd64/v3", "linux/amd64", "linux/arm64/v8")
	for _, image := range release.Images(w.spec) {
		_, repository, _ := strings.Cut(image.Name, "/")
		push(t, w.registry, repository, index)
	}
	return w
}

func newRegistry() http.Handler { return registry.New(registry.Logger(log.New(io.Discard, "", 0))) }

func (w *world) serve(handler http.Handler) *httptest.Server {
	server := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		w.requests.Add(1)
		handler.ServeHTTP(out, r)
	}))
	w.Cleanup(server.Close)
	return server
}

// publish puts a file where the mirror serves it for a URL.
func (w *world) publish(url, text string) {
	writeFile(w.T, filepath.Join(w.site, strings.TrimPrefix(url, "https://")), text)
}

// write makes a file beside the cluster's.
func (w *world) write(name, text string) string {
	return writeFile(w.T, filepath.Join(w.Dir, name), text)
}

func writeFile(t *testing.T, path, text string) string {
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func (w *world) try() (*bundle.Manifest, error) {
	client := download.New(w.Blobs)
	client.Pause = 0
	w.requests.Store(0)
	w.progress.Reset()
	return collect(w.Context(), w.spec, w.Options, client)
}

// collect must succeed. Unless it read bundles, what it returns must make a sound bundle.
func (w *world) collect() *bundle.Manifest {
	w.Helper()
	m, err := w.try()
	require.NoError(w, err)
	if len(w.Bundles) == 0 {
		require.NoError(w, bundle.Write(w.Context(), io.Discard, m, w.Blobs, bundle.WriteOptions{}))
	}
	return m
}

// refuses returns the error's text, which must hold all of wanted.
func (w *world) refuses(wanted ...string) string {
	w.Helper()
	_, err := w.try()
	require.Error(w, err)
	for _, want := range wanted {
		require.ErrorContains(w, err, want)
	}
	return err.Error()
}

func (w *world) bundle(since *bundle.Bundle) *bundle.Bundle {
	var archive strings.Builder
	require.NoError(w, bundle.Write(w.Context(), &archive, w.collect(), w.Blobs, bundle.WriteOptions{Since: since}))
	b, err := bundle.Open(writeFile(w.T, filepath.Join(w.TempDir(), "bundle.tar"), archive.String()))
	require.NoError(w, err)
	w.Cleanup(func() { _ = b.Close() })
	return b
}

// rot fills a blob with zeros, as a power cut can.
func (w *world) rot(digest blob.Digest) {
	data, err := w.Blobs.Read(digest)
	require.NoError(w, err)
	path, _ := w.Blobs.Path(digest)
	require.NoError(w, os.WriteFile(path, make([]byte, len(data)), 0o600))
}

// carry takes the operator to a site that has only these bundles.
func (w *world) carry(bundles ...*bundle.Bundle) {
	w.Options = Options{Dir: w.TempDir(), Blobs: blob.Store{Dir: w.TempDir()}, Bundles: bundles, Progress: &w.progress}
}

func newImage(t *testing.T, platform string) v1.Image {
	p, err := v1.ParsePlatform(platform)
	require.NoError(t, err)
	image, err := random.Image(100, 2)
	require.NoError(t, err)
	config, err := image.ConfigFile()
	require.NoError(t, err)
	config.OS, config.Architecture, config.Variant = p.OS, p.Architecture, p.Variant
	image, err = mutate.ConfigFile(image, config)
	require.NoError(t, err)
	return image
}

func newIndex(t *testing.T, platforms ...string) v1.ImageIndex {
	var index v1.ImageIndex = empty.Index
	for _, platform := range platforms {
		p, _ := v1.ParsePlatform(platform)
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: newImage(t, platform), Descriptor: v1.Descriptor{Platform: p}})
	}
	return index
}

func hostOf(server *httptest.Server) string { return server.Listener.Addr().String() }

func push(t *testing.T, to *httptest.Server, repository string, content remote.Taggable) {
	ref, err := name.ParseReference(hostOf(to) + "/" + repository)
	require.NoError(t, err)
	require.NoError(t, remote.Push(ref, content, remote.WithTransport(download.FixScheme(to.Client().Transport, hostOf(to), "http"))))
}

func digestOf(t *testing.T, content interface{ Digest() (v1.Hash, error) }) blob.Digest {
	hash, err := content.Digest()
	require.NoError(t, err)
	return blob.Digest(hash.String())
}

func imageIn(t *testing.T, m *bundle.Manifest, name, arch string) bundle.Image {
	t.Helper()
	i := slices.IndexFunc(m.Images, func(image bundle.Image) bool { return image.Name == name && image.Arch == cmp.Or(arch, "amd64") })
	require.GreaterOrEqual(t, i, 0, "%s is not in %v", name, m.Images)
	return m.Images[i]
}

func filesIn(m *bundle.Manifest, kind bundle.FileKind) []bundle.File {
	return slices.DeleteFunc(slices.Clone(m.Files), func(f bundle.File) bool { return f.Kind != kind })
}

// tarOf makes a symbolic link of a text that starts with "-> ".
func tarOf(t *testing.T, files map[string]string) string {
	var out strings.Builder
	archive := tar.NewWriter(&out)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if target, link := strings.CutPrefix(files[name], "-> "); link {
			require.NoError(t, archive.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target}))
			continue
		}
		require.NoError(t, archive.WriteHeader(&tar.Header{Name: name, Size: int64(len(files[name])), Mode: 0o644}))
		_, err := io.WriteString(archive, files[name])
		require.NoError(t, err)
	}
	require.NoError(t, archive.Close())
	return out.String()
}

func gzipped(t *testing.T, text string) string {
	var out strings.Builder
	w := gzip.NewWriter(&out)
	_, err := io.WriteString(w, text)
	require.NoError(t, errors.Join(err, w.Close()))
	return out.String()
}

func job(image string) string {
	return fmt.Sprintf(`apiVersion: batch/v1
kind: Job
metadata: {name: %s}
spec:
  template:
    spec:
      restartPolicy: Never
      initContainers: [{name: first, image: "%s"}]
      containers: [{name: main, image: "registry.k8s.io/pause:3.10.1"}]
`, "job-"+blob.Of([]byte(image)).Hex()[:6], image)
}
