package runinput

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestInputSurvivesEncodingAndACutIsNoticed(t *testing.T) {
	for _, size := range []int{10, compressFrom} {
		in := &Input{
			Dir: "/project", Playbooks: []string{"/project/site.yaml"}, Password: []byte("\xff{{"), VaultPasswords: [][]byte{[]byte("v")},
			Inventory: bytes.Repeat([]byte("h"), size), ExtraVars: []byte("e"), Answers: []byte("a"), Sources: []byte("s"),
		}
		archive, err := in.Encode()
		require.NoError(t, err)
		require.Less(t, len(archive), compressFrom/4)
		decoded, err := Decode(archive)
		require.NoError(t, err)
		require.Equal(t, in, decoded)
		for cut := range len(archive) {
			_, err := Decode(archive[:cut])
			require.ErrorIs(t, err, errDamaged, "cut at %d", cut)
		}
		archive[0]++
		_, err = Decode(archive)
		require.ErrorContains(t, err, "use a newer kk")
	}
}
