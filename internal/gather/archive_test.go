package gather

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/stretchr/testify/require"

	"kk.dev/kk/internal/blob"
)

const app = "docker.io/library/app:1"

// saved is what Docker before 25 writes for an image with the same layer twice.
func saved(t *testing.T, arch string) map[string]string {
	layer := tarOf(t, map[string]string{"bin/app": "program for " + arch})
	config := fmt.Sprintf(`{"os": "linux", "architecture": %q, "rootfs": {"diff_ids": [%q, %[2]q]}}`, arch, blob.Of([]byte(layer)))
	configName := blob.Of([]byte(config)).Hex() + ".json"
	return map[string]string{
		"one/layer.tar": layer, "two/layer.tar": "-> ../one/layer.tar", configName: config,
		"manifest.json": `[{"Config": "` + configName + `", "RepoTags": ["app:1"], "Layers": ["one/layer.tar", "two/layer.tar"]}]`,
	}
}

func TestDockerSave(t *testing.T) {
	w := newWorld(t, "amd64", "arm64")
	w.spec.Images = []string{app}
	intel := saved(t, "amd64")
	w.ImageArchives = []string{w.write("intel.tar", tarOf(t, intel))}
	w.refuses("app:1 for arm64: in " + w.ImageArchives[0] + ", it is there only for linux/amd64; ")

	w.ImageArchives = append(w.ImageArchives, w.write("arm.tar.gz", gzipped(t, tarOf(t, saved(t, "arm64")))))
	m := w.collect()
	require.Equal(t, "arm.tar.gz", imageIn(t, m, app, "arm64").Source)
	data, err := w.Blobs.Read(imageIn(t, m, app, "amd64").Digest)
	require.NoError(t, err)
	manifest, err := parseManifest(data, "")
	require.NoError(t, err)
	layer := []byte(intel["one/layer.tar"])
	want := descriptor{MediaType: string(types.OCIUncompressedLayer), Digest: blob.Of(layer), Size: int64(len(layer))}
	require.Equal(t, []descriptor{want, want}, manifest.Layers)

	w.ImageArchives = nil
	require.Equal(t, m, w.collect(), "from the cache")
}

func TestAnArchiveWithCompressedLayersWinsOverTheCache(t *testing.T) {
	w := newWorld(t)
	w.spec.Images = []string{app}
	push(t, w.registry, "library/app:1", newImage(t, "linux/amd64"))
	w.collect()
	image := newImage(t, "linux/amd64")
	w.ImageArchives = []string{filepath.Join(w.Dir, "app.tar")}
	require.NoError(t, tarball.WriteToFile(w.ImageArchives[0], name.MustParseReference(app), image))
	require.Equal(t, "app.tar", imageIn(t, w.collect(), app, "").Source)
	layers, err := image.Layers()
	require.NoError(t, err)
	require.NoError(t, w.Blobs.Verify(digestOf(t, layers[0])))
}

func TestDamagedArchives(t *testing.T) {
	w := newWorld(t)
	w.spec.Images = []string{app}
	altered, lacking, whole := saved(t, "amd64"), saved(t, "amd64"), tarOf(t, saved(t, "amd64"))
	altered["one/layer.tar"] += "more"
	delete(lacking, "one/layer.tar")
	for want, text := range map[string]string{
		"one/layer.tar: its digest is": tarOf(t, altered), "but lacks one/layer.tar": tarOf(t, lacking), "cut short": whole[:3000],
	} {
		w.ImageArchives = []string{w.write("app.tar", text)}
		w.refuses(want)
	}
}

// layoutOf returns the files of an OCI layout that holds an index.
func layoutOf(t *testing.T, index v1.ImageIndex, annotations map[string]string) map[string]string {
	dir := t.TempDir()
	l, err := layout.Write(dir, empty.Index)
	require.NoError(t, err)
	require.NoError(t, l.AppendIndex(index, layout.WithAnnotations(annotations)))
	files := map[string]string{}
	require.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(filepath.Join(dir, name))
		files["./"+name] = string(data)
		return err
	}))
	return files
}

func TestAnOCILayoutKeepsItsDigests(t *testing.T) {
	index := newIndex(t, "linux/amd64", "linux/arm64/v8", "linux/s390x")
	listed, err := index.IndexManifest()
	require.NoError(t, err)
	pinned := "docker.io/library/app@" + string(digestOf(t, index))
	for _, annotations := range []map[string]string{
		{"io.containerd.image.name": app, "org.opencontainers.image.ref.name": "1"},
		{"org.opencontainers.image.ref.name": "app:1"},
	} {
		w := newWorld(t, "arm64")
		files := layoutOf(t, index, annotations)
		delete(files, "./blobs/sha256/"+listed.Manifests[0].Digest.Hex) // as docker save leaves out what was not pulled
		w.spec.Images, w.ImageArchives = []string{app, pinned}, []string{w.write("app.tar", tarOf(t, files))}
		m := w.collect()
		require.EqualValues(t, listed.Manifests[1].Digest.String(), imageIn(t, m, app, "arm64").Digest)
		require.Empty(t, imageIn(t, m, app, "arm64").Index)
		require.Equal(t, digestOf(t, index), imageIn(t, m, pinned, "arm64").Index)

		w.spec.Architectures = []string{"amd64"}
		w.refuses("it is there only for linux/arm64/v8, linux/s390x")
	}
}
