package openpgp

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzParseKeys(f *testing.F) {
	f.Add("\x98\x02\x04a\xb4\x01b\xce\x02\x06c\xc6\xff\x00\x00\x00\x01\x04")
	f.Add(armourStart + "\nComment: x\n\nmAIEYQ==\n=AAAA\n" + armourEnd)
	f.Add("\x9b")
	f.Fuzz(func(t *testing.T, text string) {
		keys, err := Parse(text)
		if err != nil {
			return
		}
		again, err := Parse(Encode(keys, "keys.asc"))
		require.NoError(t, err)
		require.Equal(t, keys, again)
	})
}
