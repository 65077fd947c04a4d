package library

import (
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha3"
	"crypto/sha512"
	"encoding/hex"
	"hash"
	"maps"
	"slices"
	"strings"

	"github.com/google/uuid"
	"golang.org/x/crypto/blake2b"
	"golang.org/x/crypto/blake2s"

	"kk.dev/kk/internal/jinja/crypt"
	"kk.dev/kk/internal/jinja/py"
	"kk.dev/kk/internal/suggest"
)

// ansibleNamespace is the UUID under which to_uuid names things.
const ansibleNamespace = "361e6d51-faec-444a-9079-341386da8e2e"

var digests = map[string]func() hash.Hash{
	"md5": md5.New, "sha1": sha1.New, "sha224": sha256.New224, "sha256": sha256.New, "sha384": sha512.New384, "sha512": sha512.New,
	"sha3_224": func() hash.Hash { return sha3.New224() }, "sha3_256": func() hash.Hash { return sha3.New256() },
	"sha3_384": func() hash.Hash { return sha3.New384() }, "sha3_512": func() hash.Hash { return sha3.New512() },
	"blake2b": func() hash.Hash { return py.Must(blake2b.New512(nil)) }, "blake2s": func() hash.Hash { return py.Must(blake2s.New256(nil)) },
}

func hashFilters() table {
	return table{
		"hash":          onStr("hashtype?", func(c *py.Call, s string) py.Value { return digest(c.Text("hashtype", "sha1"), s) }),
		"sha1 checksum": onStr("", func(_ *py.Call, s string) py.Value { return digest("sha1", s) }),
		"md5":           onStr("", func(_ *py.Call, s string) py.Value { return digest("md5", s) }),
		"password_hash": onText("hashtype? salt? salt_size? rounds? ident?", passwordHash),
		"to_uuid": onStr("namespace?", func(c *py.Call, s string) py.Value {
			return uuid.NewSHA1(py.Must(uuid.Parse(c.Text("namespace", ansibleNamespace))), []byte(s)).String()
		}),
	}
}

func digest(algorithm, s string) string {
	newHash := digests[strings.ToLower(algorithm)]
	if newHash == nil {
		py.Fail("unknown hash %q%s", algorithm, suggest.Hint(algorithm, slices.Collect(maps.Keys(digests))))
	}
	h := newHash()
	h.Write([]byte(s))
	return hex.EncodeToString(h.Sum(nil))
}

func passwordHash(c *py.Call, password string) py.Value {
	scheme := py.Must(crypt.Named(c.Text("hashtype", "sha512")))
	var salt string
	if c.Flag("salt") {
		salt = py.Str(c.Arg("salt"))
	} else {
		random := randomSource(c, nil)
		for range min(c.Int("salt_size", scheme.SaltSize), scheme.SaltSize+1) {
			salt += string(crypt.Alphabet[random.below(uint64(len(crypt.Alphabet)))])
		}
	}
	c.Spend(stretchCost)
	return py.Must(scheme.Hash(password, salt, c.Int("rounds", 0), c.Text("ident", "")))
}
