//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	bolt "go.etcd.io/bbolt"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/storage"

	"kk.dev/kk/pkg/store"
)

func TestStoreOnAFullDisk(t *testing.T) {
	disk := t.TempDir()
	out, err := exec.Command(tool(t, "mount"), "-t", "tmpfs", "-o", "size=2m", "tmpfs", disk).CombinedOutput()
	require.NoError(t, err, string(out))
	t.Cleanup(func() { require.NoError(t, syscall.Unmount(disk, 0)) })
	filler := filepath.Join(disk, "filler")
	newObject := func() runtime.Object {
		return &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "Note", "text": strings.Repeat("x", 30_000)}}
	}
	open := func() (*store.Store, storage.Interface) {
		s, err := store.Open(disk, store.Options{})
		require.NoError(t, err)
		t.Cleanup(func() { s.Close() })
		return s, s.Storage(store.Resource{Prefix: "/notes", Codec: unstructured.UnstructuredJSONScheme, New: newObject})
	}

	for free := 0; free <= 20<<10; free += 4 << 10 {
		require.NoError(t, os.RemoveAll(filepath.Join(disk, "store.db.new")))
		require.ErrorIs(t, os.WriteFile(filler, make([]byte, 2<<20+1), 0o600), syscall.ENOSPC)
		info, err := os.Stat(filler)
		require.NoError(t, err)
		require.NoError(t, os.Truncate(filler, info.Size()-int64(free)))
		_, err = store.Open(disk, store.Options{})
		require.ErrorContains(t, err, "is full")
	}
	require.NoError(t, os.Truncate(filler, 1<<20))

	s, notes := open()
	stored := 0
	for ; ; stored++ {
		if err = notes.Create(t.Context(), fmt.Sprint("/notes/", stored), newObject(), nil, 0); err != nil {
			break
		}
	}
	require.ErrorContains(t, err, "the disk that holds "+disk+" is full")
	require.Positive(t, stored)
	require.NoError(t, s.Close())

	s, notes = open()
	stats, err := notes.Stats(t.Context())
	require.NoError(t, err)
	require.EqualValues(t, stored, stats.ObjectCount)
	require.ErrorIs(t, notes.Create(t.Context(), "/notes/more", newObject(), nil, 0), syscall.ENOSPC)
	require.NoError(t, os.Remove(filler))
	require.NoError(t, notes.Create(t.Context(), "/notes/more", newObject(), nil, 0))
	require.NoError(t, s.Close())

	db, err := bolt.Open(filepath.Join(disk, "store.db"), 0o600, nil)
	require.NoError(t, err)
	defer db.Close()
	require.NoError(t, db.View(func(tx *bolt.Tx) error {
		for err := range tx.Check() {
			t.Error(err)
		}
		return nil
	}))
}
