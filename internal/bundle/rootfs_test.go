package bundle_test

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"

	"kk.dev/kk/internal/bundle"
	"kk.dev/kk/internal/bundle/bundletest"
)

func special(kind byte, name, target string) bundletest.Entry {
	return bundletest.Entry{Header: tar.Header{Typeflag: kind, Name: name, Linkname: target}}
}

func symlink(name, target string) bundletest.Entry  { return special(tar.TypeSymlink, name, target) }
func hardlink(name, target string) bundletest.Entry { return special(tar.TypeLink, name, target) }

// flatten describes the root filesystem's entries, in order.
func flatten(t *testing.T, m *bundletest.Maker, image bundle.Image) []string {
	var data bytes.Buffer
	require.NoError(t, bundle.WriteRootFS(&data, m.Store, image))
	var lines []string
	for _, e := range unpack(t, data.Bytes()) {
		require.Zero(t, e.Uid)
		require.EqualValues(t, 0o755, e.Mode)
		formats := map[byte]string{tar.TypeDir: "%s%s", tar.TypeReg: "%s: %s", tar.TypeSymlink: "%s -> %s", tar.TypeLink: "%s = %s"}
		lines = append(lines, fmt.Sprintf(formats[e.Typeflag], e.Name, e.Content+e.Linkname))
	}
	return lines
}

func TestWriteRootFS(t *testing.T) {
	setuid := bundletest.Entry{Header: tar.Header{Name: "su", Mode: 0o6755, Uid: 99}, Content: "x"}
	for name, c := range map[string]struct {
		layers []entries
		want   []string
	}{
		"later layers win": {
			[]entries{{text("a", "1"), text("d/x", "1"), text("f", "1")}, {text("./a", "2"), text("d", "2"), text("f/y", "2")}},
			[]string{"f/", "a: 2", "d: 2", "f/y: 2"},
		},
		"whiteouts hide only lower layers": {
			[]entries{
				{text("gone/x", "1"), text("d/old", "1"), text("d/e/old", "1"), text("kept", "1")},
				{text(".wh.gone", ""), text("d/e/new", "2"), text("d/.wh..wh..opq", ""), text("own", "2"), text(".wh.own", "")},
			},
			[]string{"d/", "d/e/", "kept: 1", "d/e/new: 2", "own: 2"},
		},
		"a hard link outlives its first name": {
			[]entries{{text("a", "1"), hardlink("b", "a"), hardlink("c", "/a")}, {text("a", "2")}},
			[]string{"b: 1", "c = b", "a: 2"},
		},
		"a merged /usr": {
			[]entries{{symlink("lib", "usr/lib"), symlink("lib64/ld.so", "/lib/ld-2.so")}, {text("lib/ld-2.so", "x")}},
			[]string{"lib64/", "usr/", "usr/lib/", "usr/lib/ld-2.so: x", "lib -> usr/lib", "lib64/ld.so -> ../usr/lib/ld-2.so"},
		},
		"names stay inside": {
			[]entries{{text("../../a", "1"), text("/b", "2"), symlink("out", "/etc"), text("out/c", "3")}},
			[]string{"etc/", "a: 1", "b: 2", "etc/c: 3", "out -> etc"},
		},
		"links stay inside": {
			[]entries{{symlink("d/top", ".."), symlink("d/up", "top/../../x"), symlink("loop", "loop"), hardlink("moved", "d/top")}},
			[]string{"d/", "d/top -> ..", "d/up -> ../x", "moved -> ."},
		},
		"no privileges": {
			[]entries{{setuid, special(tar.TypeBlock, "disk", ""), special(tar.TypeFifo, "pipe", "")}},
			[]string{"su: x"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := bundletest.New(t)
			require.Equal(t, c.want, flatten(t, m, m.Image(busybox, "amd64", c.layers...)))
		})
	}
}

func TestWriteRootFSReadsPlainAndZstdLayers(t *testing.T) {
	m := bundletest.New(t)
	encoder, err := zstd.NewWriter(nil)
	require.NoError(t, err)
	layers := []v1.Descriptor{
		m.Blob(types.OCIUncompressedLayer, bytes.NewReader(bundletest.Tar(t, text("a", "1")))),
		m.Blob(types.OCILayerZStd, bytes.NewReader(encoder.EncodeAll(bundletest.Tar(t, text("b", "2")), nil))),
	}
	image := m.ImageOf(busybox, "amd64", layers, nil)
	require.Equal(t, []string{"a: 1", "b: 2"}, flatten(t, m, image))
	overwrite(t, m.Store, bundletest.Digest(layers[0]), string(bundletest.Tar(t, text("a", "9"))))
	require.ErrorContains(t, bundle.WriteRootFS(io.Discard, m.Store, image), "was damaged")
}

func TestWriteRootFSRefusesAHardLinkToTheHost(t *testing.T) {
	m := bundletest.New(t)
	image := m.Image(busybox, "amd64", entries{hardlink("x", "../../etc/hostname")})
	require.ErrorContains(t, bundle.WriteRootFS(io.Discard, m.Store, image), "not a file of the image")
}
