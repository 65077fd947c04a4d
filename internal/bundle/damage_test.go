package bundle_test

import (
	"archive/tar"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"

	"kk.dev/kk/internal/blob"
	"kk.dev/kk/internal/bundle"
	"kk.dev/kk/internal/bundle/bundletest"
)

func TestTruncationAtEveryByte(t *testing.T) {
	m := bundletest.New(t)
	path := m.Write(small(m), bundle.WriteOptions{Signer: fixedKey(t, 1)})
	for size := open(t, path).Size - 1; size >= 0; size-- {
		require.NoError(t, os.Truncate(path, size))
		_, err := bundle.Open(path)
		require.ErrorContains(t, err, "truncated", size)
	}
}

func TestEveryByteIsChecked(t *testing.T) {
	m := bundletest.New(t)
	path, store := m.Write(small(m), bundle.WriteOptions{Signer: fixedKey(t, 1)}), newStore(t)
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	require.NoError(t, err)
	defer file.Close()
	for offset, original := range read(t, path) {
		// A sample of the padding keeps this quick. The space after a header's checksum means nothing.
		if original == 0 && offset%16 != 0 || original == ' ' && offset%512 == 155 {
			continue
		}
		_, err := file.WriteAt([]byte{original ^ 0x40}, int64(offset))
		require.NoError(t, err)
		b, err := bundle.Open(path)
		if err == nil {
			err = b.Import(t.Context(), store, nil)
			require.NoError(t, b.Close())
		}
		require.ErrorContains(t, err, "bundle "+path, "byte %d, %q", offset, original)
		_, err = file.WriteAt([]byte{original}, int64(offset))
		require.NoError(t, err)
	}
	requireSound(t, store)
}

func TestOddArchives(t *testing.T) {
	m := bundletest.New(t)
	data := read(t, m.Write(small(m), bundle.WriteOptions{}))
	good := unpack(t, data)
	last := good[len(good)-1]
	with := func(e bundletest.Entry) []byte { return bundletest.Tar(t, append(slices.Clone(good), e)...) }
	special := func(h tar.Header) []byte { return with(bundletest.Entry{Header: h}) }
	edited := func(at int, old, replacement string) []byte {
		all := slices.Clone(good)
		require.Contains(t, all[at].Content, old)
		all[at].Content = strings.Replace(all[at].Content, old, replacement, 1)
		return bundletest.Tar(t, all...)
	}
	huge := bundletest.Tar(t, good[0], text("kk-bundle.json", strings.Repeat(" ", 16<<20+1)))
	future := bundletest.Tar(t, good[0], text("kk-bundle.json", `{"format": 2, "files": {}}`), text("novelty", ""))
	for name, c := range map[string]struct {
		data []byte
		want string
	}{
		"a duplicate":         {with(last), "twice"},
		"a second manifest":   {with(good[1]), `"kk-bundle.json" twice`},
		"Docker's manifest":   {with(text("manifest.json", "[]")), "does not account for"},
		"an unlisted blob":    {with(text("blobs/sha256/"+blob.Of(nil).Hex(), "")), "does not account for"},
		"a climbing path":     {with(text("../x", "")), `"../x"`},
		"an absolute path":    {with(text("/x", "")), `"/x"`},
		"another spelling":    {with(text("./"+last.Name, last.Content)), "does not account for"},
		"an escape":           {with(text("\x1b[2J", "")), `"\x1b[2J"`},
		"a symbolic link":     {special(tar.Header{Name: "x", Typeflag: tar.TypeSymlink, Linkname: "y"}), "only plain files"},
		"a hard link":         {special(tar.Header{Name: "x", Typeflag: tar.TypeLink, Linkname: last.Name}), "only plain files"},
		"a device":            {special(tar.Header{Name: "x", Typeflag: tar.TypeChar}), "only plain files"},
		"a huge PAX header":   {special(tar.Header{Name: strings.Repeat("x", 900_000)}), "only plain files"},
		"a huge GNU header":   {special(tar.Header{Name: strings.Repeat("x", 900_000), Format: tar.FormatGNU}), "only plain files"},
		"a huge manifest":     {huge, "may have"},
		"a missing blob":      {bundletest.Tar(t, good[:len(good)-1]...), "of chart web"},
		"a missing index":     {bundletest.Tar(t, slices.Delete(slices.Clone(good), 2, 3)...), "index.json is missing"},
		"a longer blob":       {edited(len(good)-1, "chart", "longer chart"), "should have 7"},
		"a renamed image":     {edited(2, "busybox", "busybug"), "index.json"},
		"an unknown field":    {edited(1, `"format"`, `"run": "x", "format"`), `unknown field "run"`},
		"a newer format":      {future, "format 2, and this kk reads up to 1"},
		"two archives":        {slices.Concat(data, data), "stray data"},
		"another tool's tar":  {bundletest.Tar(t, good[0], good[2]), "not a kk bundle"},
		"a cluster's file":    {[]byte("kind: KKCluster\n"), "not a kk bundle"},
		"a compressed bundle": {[]byte("\x1f\x8b\x08"), "decompress it first"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := bundle.Open(save(t, c.data))
			require.ErrorContains(t, err, c.want)
		})
	}
	_, err := bundle.Open(t.TempDir())
	require.ErrorContains(t, err, "not a regular file")
	open(t, save(t, append(data, make([]byte, 10240)...)))
}

func TestASignatureDoesNotMoveToOtherContent(t *testing.T) {
	m, key := bundletest.New(t), fixedKey(t, 1)
	signature := unpack(t, read(t, m.Write(small(m), bundle.WriteOptions{Signer: key})))[2]
	other := unpack(t, read(t, m.Write(rich(m), bundle.WriteOptions{})))
	_, err := bundle.Open(save(t, bundletest.Tar(t, slices.Insert(other, 2, signature)...)))
	require.ErrorContains(t, err, "altered after it was signed")

	trusted := []ssh.PublicKey{fixedKey(t, 3).PublicKey(), key.PublicKey()}
	require.NoError(t, open(t, m.Write(small(m), bundle.WriteOptions{Signer: key})).CheckSignature(trusted))
	require.ErrorContains(t, open(t, m.Write(small(m), bundle.WriteOptions{})).CheckSignature(trusted), "not signed")
	stranger := open(t, m.Write(small(m), bundle.WriteOptions{Signer: fixedKey(t, 2)}))
	require.ErrorContains(t, stranger.CheckSignature(trusted), "not among the trusted keys")
	require.Error(t, stranger.CheckSignature(nil))
}
