//go:build bench

package bench

import (
	"cmp"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"strings"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/stretchr/testify/require"

	"kk.dev/kk/internal/blob"
	"kk.dev/kk/internal/bundle"
	"kk.dev/kk/internal/bundle/bundletest"
)

// BenchmarkBundle takes 5 GB, or $BUNDLE_MB, through every stage with no temporary folder. It needs twice that on disk.
// kk itself verifies and pushes. The write and the imports are in this process, whose whole memory is counted.
func BenchmarkBundle(b *testing.B) {
	const limitMB, images = 256, 100
	megabytes, err := strconv.ParseInt(cmp.Or(os.Getenv("BUNDLE_MB"), "5120"), 10, 64)
	require.NoError(b, err)
	r, m, noise := newRig(b), bundletest.New(b), rand.NewChaCha8([32]byte{})
	manifest := &bundle.Manifest{Kubernetes: "1.33.4", Architectures: []string{"amd64"}}
	for i := range images + 1 {
		size := megabytes << 20 / 2 // one layer is half of it all
		if i > 0 {
			size /= images
		}
		layer := m.Blob(types.OCIUncompressedLayer, io.LimitReader(noise, size))
		manifest.Images = append(manifest.Images, m.ImageOf(fmt.Sprint("registry.example/app:", i), "amd64", []v1.Descriptor{layer}, []v1.Hash{layer.Digest}))
	}
	noTemp := filepath.Join(r.home, "absent")
	b.Setenv("TMPDIR", noTemp)

	figures := map[string]float64{"limit-MB": limitMB}
	record := func(stage string, c cost) {
		figures[stage+"-s"], figures[stage+"-MB"] = c.seconds, c.megabytes
		if c.megabytes >= limitMB {
			b.Errorf("%s took %.0f MB of memory, and the limit is %d", stage, c.megabytes, limitMB)
		}
	}
	kk := func(args ...string) cost {
		cmd := r.command(append([]string{os.Getenv("KK"), "bundle"}, args...)...)
		cmd.Env = append(cmd.Env, "TMPDIR="+noTemp)
		return r.measure(cmd)
	}
	var path string
	record("write", inProcess(b, func() { path = m.Write(manifest, bundle.WriteOptions{}) }))
	require.NoError(b, os.RemoveAll(m.Store.Dir))
	record("verify", kk("verify", path))
	for _, stage := range []string{"import", "reimport"} {
		record(stage, inProcess(b, func() {
			opened, err := bundle.Open(path)
			require.NoError(b, err)
			defer opened.Close()
			require.NoError(b, opened.Import(b.Context(), blob.Store{Dir: filepath.Join(r.home, "blobs")}, nil))
		}))
	}
	sink := httptest.NewServer(http.HandlerFunc(forgetfulRegistry))
	defer sink.Close()
	record("push", kk("push", path, sink.URL))
	report(b, figures)
}

// inProcess measures this process's peak resident memory during work.
func inProcess(b *testing.B, work func()) cost {
	debug.FreeOSMemory()
	require.NoError(b, os.WriteFile("/proc/self/clear_refs", []byte("5"), 0))
	start := time.Now()
	work()
	c := cost{seconds: time.Since(start).Seconds()}
	status, err := os.ReadFile("/proc/self/status")
	require.NoError(b, err)
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscan(peak, &c.megabytes)
	require.NoError(b, err)
	c.megabytes /= 1024
	return c
}

// forgetfulRegistry takes uploads and keeps nothing. go-containerregistry's would hold each in memory.
func forgetfulRegistry(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	w.Header().Set("Location", r.URL.Path)
	w.WriteHeader(map[string]int{
		http.MethodGet: http.StatusOK, http.MethodHead: http.StatusNotFound,
		http.MethodPost: http.StatusAccepted, http.MethodPatch: http.StatusAccepted, http.MethodPut: http.StatusCreated,
	}[r.Method])
}
