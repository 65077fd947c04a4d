package library

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"

	"kk.dev/kk/internal/jinja/py"
	"kk.dev/kk/internal/vault"
)

// stretchCost is the charge for deriving a key from a password.
const stretchCost = 100_000

func vaultFilters() table {
	return table{
		"vault": onText("secret salt? vault_id?", encrypt),
		"unvault": onText("secret vault_id?", func(c *py.Call, s string) py.Value {
			c.Spend(stretchCost)
			return string(py.Must(vault.NewKeyring(py.Text(c.Arg("secret"))).Decrypt([]byte(s))))
		}),
	}
}

// IsVaulted reports whether a raw value is stored encrypted.
func IsVaulted(raw py.Value) bool {
	_, ok := raw.(*vault.Value)
	return ok
}

func encrypt(c *py.Call, plain string) py.Value {
	c.Spend(stretchCost)
	salt := c.Text("salt", "")
	if salt == "" {
		salt = py.Text(c.Impure(func() (py.Value, error) { return rand.Text(), nil }))
	}
	keys := py.Must(pbkdf2.Key(sha256.New, py.Text(c.Arg("secret")), []byte(salt), 10000, 80))
	padding := aes.BlockSize - len(plain)%aes.BlockSize
	data := append([]byte(plain), bytes.Repeat([]byte{byte(padding)}, padding)...)
	cipher.NewCTR(py.Must(aes.NewCipher(keys[:32])), keys[64:]).XORKeyStream(data, data)
	mac := hmac.New(sha256.New, keys[32:64])
	mac.Write(data)

	var out py.Builder
	if id := c.Text("vault_id", "filter_default"); id == "" || id == "default" {
		out.Add("$ANSIBLE_VAULT;1.1;AES256\n")
	} else {
		out.Add("$ANSIBLE_VAULT;1.2;AES256;" + id + "\n")
	}
	for line := range slices.Chunk(fmt.Appendf(nil, "%x\n%x\n%x", salt, mac.Sum(nil), data), 40) {
		out.Add(hex.EncodeToString(line) + "\n")
	}
	return out.String()
}
