package blob

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
)

func incoming(t *testing.T, s Store) []string {
	names, err := filepath.Glob(filepath.Join(s.Dir, incomingPrefix+"*"))
	require.NoError(t, err)
	return names
}

func TestOnlyDigestsBecomePaths(t *testing.T) {
	good := Of(nil)
	require.NoError(t, good.Check())
	for _, bad := range []Digest{"", Digest(good.Hex()), good + "0", good[:70], good[:30] + "/../" + good[34:], good[:70] + "A", good[:70] + "\n"} {
		_, err := Store{}.Path(bad)
		require.Error(t, err, bad)
	}
}

func TestPutIsWholeOrNothing(t *testing.T) {
	s, want := Store{t.TempDir()}, Of([]byte("whole"))
	_, _, err := s.Put(strings.NewReader("other"), want)
	require.Equal(t, &MismatchError{want, Of([]byte("other"))}, err)
	broken := errors.New("broken")
	_, _, err = s.Put(io.MultiReader(strings.NewReader("wh"), iotest.ErrReader(broken)), want)
	require.ErrorIs(t, err, broken)
	require.ErrorIs(t, s.Verify(want), ErrMissing)
	require.Empty(t, incoming(t, s))
}

func TestADamagedBlobIsRemoved(t *testing.T) {
	s := Store{t.TempDir()}
	digest, _, err := s.Put(strings.NewReader("sound"), "")
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(s.Dir, "sha256", digest.Hex()), []byte("rotten"), 0o600))
	_, err = s.Read(digest)
	require.ErrorIs(t, err, ErrMissing)
	require.False(t, s.Has(digest))
}

func TestPutClearsOnlyDeadWritersFiles(t *testing.T) {
	s := Store{t.TempDir()}
	alive, err := s.createIncoming()
	require.NoError(t, err)
	defer alive.Close()
	dead, err := s.createIncoming()
	require.NoError(t, err)
	require.NoError(t, dead.Close()) // as the kernel does for a killed process

	var writers errgroup.Group
	for range 200 {
		writers.Go(func() error {
			_, _, err := s.PutUnsynced(strings.NewReader("same"), "")
			return err
		})
	}
	require.NoError(t, writers.Wait())
	require.Equal(t, []string{alive.Name()}, incoming(t, s))
	require.NoError(t, s.Verify(Of([]byte("same"))))
}
