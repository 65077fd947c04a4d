package store

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	bolt "go.etcd.io/bbolt"
	"k8s.io/apiserver/pkg/apis/example"
	"k8s.io/apiserver/pkg/storage"
)

// filled returns the folder of a closed store that has branch, overflow and free pages, and what it holds.
func filled(t *testing.T) (dir string, content *example.PodList) {
	dir = t.TempDir()
	s, err := Open(dir, Options{})
	require.NoError(t, err)
	for i := range 40 {
		require.NoError(t, pods(s).Create(t.Context(), fmt.Sprint("/pods/p", i), pod(fmt.Sprint("p", i), 300), nil, uint64(i%2*3600)))
	}
	put(t, pods(s), pod("large", 20_000))
	remove(t, pods(s), "p7")
	content = list(t, pods(s))
	require.NoError(t, s.Close())
	checkFile(t, dir)
	return dir, content
}

func requireRefused(t *testing.T, dir string, cause error, text string) {
	t.Helper()
	before := readFile(t, dir, fileName)
	// The second try shows that the first let go of the lock.
	for range 2 {
		_, err := Open(dir, Options{})
		require.ErrorIs(t, err, cause)
		require.ErrorContains(t, err, text)
	}
	require.True(t, bytes.Equal(before, readFile(t, dir, fileName)), "the file was changed")
}

func editWithBolt(t *testing.T, dir string, edit func(*bolt.Tx) error) {
	db, err := bolt.Open(filepath.Join(dir, fileName), fileMode, nil)
	require.NoError(t, err)
	require.NoError(t, db.Update(edit))
	require.NoError(t, db.Close())
}

func TestReopeningKeepsObjectsAndRevision(t *testing.T) {
	dir, content := filled(t)
	require.Len(t, content.Items, 40)
	require.Equal(t, content, list(t, pods(open(t, dir, Options{}))))
}

func TestFilesArePrivate(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new", "home")
	modes := func() map[string]os.FileMode {
		entries, err := os.ReadDir(dir)
		require.NoError(t, err)
		found := map[string]os.FileMode{}
		for _, entry := range entries {
			info, err := entry.Info()
			require.NoError(t, err)
			found[entry.Name()] = info.Mode()
		}
		return found
	}
	want := map[string]os.FileMode{fileName: 0o600, keyFileName: 0o600}
	require.NoError(t, open(t, dir, Options{}).Close())
	require.Equal(t, want, modes())
	require.NoError(t, os.Chmod(filepath.Join(dir, fileName), 0o644))
	require.NoError(t, open(t, dir, Options{}).Close())
	require.Equal(t, want, modes())
}

func TestOneOfManyOpenersWins(t *testing.T) {
	dir := t.TempDir()
	stores, opened := make(chan *Store, 8), atomic.Int32{}
	var group sync.WaitGroup
	for range cap(stores) {
		group.Go(func() {
			if s, err := Open(dir, Options{}); err != nil {
				assert.ErrorIs(t, err, ErrLocked)
			} else {
				opened.Add(1)
				stores <- s
			}
		})
	}
	group.Wait()
	require.EqualValues(t, 1, opened.Load())
	require.NoError(t, (<-stores).Close())
	open(t, dir, Options{})
}

func TestUnfinishedCreationIsRedone(t *testing.T) {
	full, _ := filled(t)
	for _, size := range []int{0, 100, 4096, 9000, 20_000} {
		dir := t.TempDir()
		writeFile(t, dir, fileName+".new", readFile(t, full, fileName)[:size])
		writeFile(t, dir, keyFileName+".new", []byte("half"))
		require.Empty(t, list(t, pods(open(t, dir, Options{}))).Items)
	}
}

func TestNewerAndForeignFilesAreRefused(t *testing.T) {
	dir, _ := filled(t)
	editWithBolt(t, dir, func(tx *bolt.Tx) error {
		return tx.Bucket(headerBucket).Put(formatField, bigEndian(formatVersion+1))
	})
	requireRefused(t, dir, ErrNewerFormat, "upgrade kk")
	checkFile(t, dir)

	dir = t.TempDir()
	editWithBolt(t, dir, func(tx *bolt.Tx) error { _, err := tx.CreateBucket([]byte("theirs")); return err })
	requireRefused(t, dir, ErrDamaged, "may not be kk's")
}

func TestDamagedFilesAreRefused(t *testing.T) {
	dir, _ := filled(t)
	good, pageSize := readFile(t, dir, fileName), os.Getpagesize()
	meta, err := readPages(bytes.NewReader(good), int64(len(good)))
	require.NoError(t, err)
	overwritten := func(offset int, with []byte) []byte {
		data := bytes.Clone(good)
		copy(data[offset:], with)
		return data
	}
	root, garbage := int(meta.root)*pageSize, bytes.Repeat([]byte("garbage!"), pageSize/8)
	// A branch whose one child is itself.
	loop := native.AppendUint16(native.AppendUint16(native.AppendUint64(nil, meta.root), branchPage), 1)
	loop = native.AppendUint32(native.AppendUint32(native.AppendUint32(loop, 0), elementSize), 1)
	loop = append(native.AppendUint64(loop, meta.root), 'a')
	for name, c := range map[string]struct {
		data []byte
		want string
	}{
		"empty":         {nil, "cut short"},
		"one page":      {good[:pageSize], "cut short"},
		"last page cut": {good[:int(meta.pageCount)*pageSize-1], "cut short"},
		"not bbolt":     {bytes.Repeat(garbage, 8), "page 0"},
		"first header":  {overwritten(0, garbage), "page 0"},
		"second header": {overwritten(pageSize+40, []byte{0xff}), "page 1"},
		"freelist":      {overwritten(int(meta.freelist)*pageSize, garbage), "overwritten"},
		"root":          {overwritten(root, make([]byte, pageSize)), "overwritten"},
		"cycle":         {overwritten(root, loop), "used twice"},
		"value":         {bytes.ReplaceAll(good, []byte("xxxx"), []byte("xxxy")), "checksum"},
	} {
		t.Run(name, func(t *testing.T) {
			writeFile(t, dir, fileName, c.data)
			requireRefused(t, dir, ErrDamaged, c.want)
		})
	}
}

func TestRandomDamageIsRefusedOrHarmless(t *testing.T) {
	dir, content := filled(t)
	good, pageSize := readFile(t, dir, fileName), os.Getpagesize()
	meta, err := readPages(bytes.NewReader(good), int64(len(good)))
	require.NoError(t, err)
	random, refused := rand.New(rand.NewPCG(1, 2)), 0
	for range 400 {
		data := bytes.Clone(good)
		// Most of a page's structure is at its start.
		data[random.IntN(int(meta.pageCount))*pageSize+random.IntN(16<<random.IntN(9))] ^= 1 << random.IntN(8)
		writeFile(t, dir, fileName, data)
		s, err := Open(dir, Options{})
		if err != nil {
			refused++
			require.ErrorContains(t, err, filepath.Join(dir, fileName))
			require.True(t, bytes.Equal(data, readFile(t, dir, fileName)), "the file was changed")
			continue
		}
		require.Equal(t, content, list(t, pods(s)))
		require.NoError(t, s.Close())
		checkFile(t, dir)
	}
	require.Greater(t, refused, 100)
}

// A disk's own decay leaves the seal in place, so it is met by a read.
func TestDecayUnderTheSealStopsWrites(t *testing.T) {
	dir, _ := filled(t)
	path := filepath.Join(dir, fileName)
	info, err := os.Stat(path)
	require.NoError(t, err)
	decayed := bytes.ReplaceAll(readFile(t, dir, fileName), bytes.Repeat([]byte("x"), 1000), make([]byte, 1000))
	writeFile(t, dir, fileName, decayed)
	require.NoError(t, os.Chtimes(path, time.Time{}, info.ModTime()))

	s, err := Open(dir, Options{})
	require.NoError(t, err, "a sealed file should open without being read through")
	require.NoError(t, pods(s).Get(t.Context(), "/pods/p1", storage.GetOptions{}, &example.Pod{}))
	require.ErrorIs(t, pods(s).Get(t.Context(), "/pods/large", storage.GetOptions{}, &example.Pod{}), ErrDamaged)
	require.ErrorIs(t, pods(s).Create(t.Context(), "/pods/new", pod("new", 0), nil, 0), ErrDamaged)
	require.NoError(t, s.Close())
	require.True(t, bytes.Equal(decayed, readFile(t, dir, fileName)), "the file was changed")
	requireRefused(t, dir, ErrDamaged, "/pods/large")
}

func TestTruncationWhileOpenIsAnErrorNotACrash(t *testing.T) {
	dir, _ := filled(t)
	s, err := Open(dir, Options{})
	require.NoError(t, err)
	put(t, pods(s), pod("before", 0))
	require.NoError(t, os.Truncate(filepath.Join(dir, fileName), int64(2*os.Getpagesize())))
	require.ErrorIs(t, pods(s).Create(t.Context(), "/pods/new", pod("new", 0), nil, 0), ErrDamaged)
	require.ErrorIs(t, pods(s).GetList(t.Context(), "/pods", everything(""), &example.PodList{}), ErrDamaged)
	require.NoError(t, s.Close())
}

func TestSecretsAreEncryptedAndBoundToTheirPath(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir, Options{})
	secrets := storageAt(s, "/secrets")
	for name, size := range map[string]int{"small": 64, "large": 64_000} {
		require.Equal(t, pod(name, size).Annotations, put(t, secrets, pod(name, size)).Annotations)
	}
	require.Len(t, list(t, secrets).Items, 2)
	require.NotContains(t, string(readFile(t, dir, fileName)), "xxxxxxxx")
	put(t, pods(s), pod("public", 64))
	require.Contains(t, string(readFile(t, dir, fileName)), "xxxxxxxx")

	stolen, _, err := s.get("/secrets/small")
	require.NoError(t, err)
	_, err = s.swap(t.Context(), "/secrets/moved", 0, stolen)
	require.NoError(t, err)
	require.ErrorContains(t, secrets.Get(t.Context(), "/secrets/moved", storage.GetOptions{}, &example.Pod{}), "authentication failed")
}

func TestAMissingOrWrongKeyIsNeverReplaced(t *testing.T) {
	dir, content := filled(t)
	key, other := readFile(t, dir, keyFileName), base64.StdEncoding.EncodeToString(make([]byte, keySize))

	require.NoError(t, os.Remove(filepath.Join(dir, keyFileName)))
	requireRefused(t, dir, ErrKey, "put its key back")
	require.NoFileExists(t, filepath.Join(dir, keyFileName))
	for text, want := range map[string]string{other: "is not the key", "": "32 bytes in base64", "hunter2": "32 bytes in base64"} {
		writeFile(t, dir, keyFileName, []byte(text))
		requireRefused(t, dir, ErrKey, want)
		require.Equal(t, text, string(readFile(t, dir, keyFileName)))
	}
	writeFile(t, dir, keyFileName, key)
	t.Setenv(keyVariable, other)
	requireRefused(t, dir, ErrKey, "$KK_STORE_KEY is not the key")

	require.NoError(t, os.Remove(filepath.Join(dir, keyFileName)))
	t.Setenv(keyVariable, string(key))
	require.Equal(t, content, list(t, pods(open(t, dir, Options{}))))
}

func TestAKeyFromTheEnvironmentIsNotWrittenDown(t *testing.T) {
	dir := t.TempDir()
	t.Setenv(keyVariable, base64.StdEncoding.EncodeToString(make([]byte, keySize)))
	open(t, dir, Options{})
	require.NoFileExists(t, filepath.Join(dir, keyFileName))
}

func TestANewStoreKeepsTheKeyOfTheOld(t *testing.T) {
	dir, _ := filled(t)
	key := readFile(t, dir, keyFileName)
	require.NoError(t, os.Remove(filepath.Join(dir, fileName)))
	open(t, dir, Options{})
	require.Equal(t, key, readFile(t, dir, keyFileName))
}
