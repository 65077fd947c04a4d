package lookup

import (
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/bcrypt"

	"kk.dev/kk/internal/value"
)

func content(t *testing.T, c *Context, name string) string {
	data, err := os.ReadFile(c.BaseDir + "/" + name)
	require.NoError(t, err)
	return string(data)
}

func TestHostsThatAskAtOnceGetOneMaskedPassword(t *testing.T) {
	c := newContext(t)
	masked := make(chan string, 16)
	c.Secret = func(secret string) { masked <- secret }
	results := make([]value.List, cap(masked))
	var group sync.WaitGroup
	for i := range results {
		group.Go(func() {
			var err error
			results[i], err = Run(t.Context(), c, "password", value.List{"credentials/db"}, nil)
			assert.NoError(t, err)
		})
	}
	group.Wait()
	kept := strings.TrimSuffix(content(t, c, "credentials/db"), "\n")
	require.Len(t, kept, 20)
	require.Len(t, masked, len(results))
	for _, result := range results {
		require.Equal(t, value.List{kept}, result)
		require.Equal(t, kept, <-masked)
	}
	left, err := os.ReadDir(c.BaseDir + "/credentials")
	require.NoError(t, err)
	require.Len(t, left, 1)
}

func TestAHashKeepsItsSalt(t *testing.T) {
	c := newContext(t, "salted", "secret salt=abcdefgh\n", "plain", "secret\n", "other", "secret\n")
	// From `openssl passwd -1 -salt abcdefgh secret`.
	require.Equal(t, "['$1$abcdefgh$cHJi5PXp/ki/ktXzqlk6I1']", query(t, c, `'password', 'salted encrypt=md5_crypt'`))

	hash := query(t, c, `'password', 'plain', encrypt='sha512_crypt'`)
	require.Regexp(t, `^secret salt=[\w./]{16}\n$`, content(t, c, "plain"))
	require.Equal(t, hash, query(t, c, `'password', 'plain', encrypt='sha512_crypt'`))
	require.Equal(t, "['secret']", query(t, c, `'password', 'plain'`))

	hash = query(t, c, `'password', 'other encrypt=bcrypt ident=2a'`)
	require.NoError(t, bcrypt.CompareHashAndPassword([]byte(strings.Trim(hash, "[']")), []byte("secret")))
	require.Regexp(t, `^secret salt=\S{22} ident=2a\n$`, content(t, c, "other"))
	require.Contains(t, failure(t, c, `'password', 'other encrypt=bcrypt ident=2b'`), "was stored with 2a")
}

func TestAVaultedPasswordIsNeverWrittenInClear(t *testing.T) {
	c := newContext(t, "vaulted", "ciphertext")
	c.Decrypt = func([]byte) ([]byte, error) { return []byte("secret"), nil }
	require.Equal(t, "['secret']", query(t, c, `'password', 'vaulted'`))
	require.Contains(t, failure(t, c, `'password', 'vaulted encrypt=md5_crypt'`), "cannot add a salt")
	require.Equal(t, "ciphertext", content(t, c, "vaulted"))
}
