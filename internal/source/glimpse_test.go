package source

import (
	"crypto/rand"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestALargeFileIsCopiedOnlyWhenMoreThanItsHeadIsRead(t *testing.T) {
	content, path := make([]byte, 2<<20), filepath.Join(t.TempDir(), "large")
	rand.Read(content)
	require.NoError(t, os.WriteFile(path, content, 0o600))
	recorder := NewRecorder()
	packed := func() int {
		archive, err := recorder.Pack()
		require.NoError(t, err)
		return len(archive)
	}
	file, err := recorder.Open(path)
	require.NoError(t, err)
	defer file.Close()

	head := make([]byte, 100)
	_, err = io.ReadFull(file, head)
	require.NoError(t, err)
	require.Less(t, packed(), headSize)

	rest, err := io.ReadAll(file)
	require.NoError(t, err)
	require.Equal(t, content, append(head, rest...))
	require.Greater(t, packed(), len(content))
}
