package addon

import (
	"crypto/pbkdf2"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// revision digests its parts. It is shown in plans, so where they hold a secret it is made slow to guess against.
func revision(secret bool, parts ...[]byte) (string, error) {
	hash := sha256.New()
	for _, part := range parts {
		hash.Write(binary.BigEndian.AppendUint64(nil, uint64(len(part))))
		hash.Write(part)
	}
	sum := hash.Sum(nil)
	if secret {
		var err error
		if sum, err = pbkdf2.Key(sha256.New, hex.EncodeToString(sum), []byte("kk.dev/addon-revision"), 100_000, sha256.Size); err != nil {
			return "", err
		}
	}
	return hex.EncodeToString(sum[:8]), nil
}

// mask holds the texts that must not be shown.
type mask []string

// shortestSecret keeps values such as 1 and "on" from riddling a message.
const shortestSecret = 4

// with adds the scalars of a decoded YAML value, in the spellings that messages give them.
func (m mask) with(value any) mask {
	switch value := value.(type) {
	case map[string]any:
		for _, item := range value {
			m = m.with(item)
		}
	case []any:
		for _, item := range value {
			m = m.with(item)
		}
	case string:
		if len(value) >= shortestSecret {
			quoted := strconv.Quote(value)
			m = append(m, value, quoted[1:len(quoted)-1], base64.StdEncoding.EncodeToString([]byte(value)))
		}
	case float64:
		m = m.with(fmt.Sprint(value)).with(strconv.FormatFloat(value, 'f', -1, 64))
	case int64:
		m = m.with(strconv.FormatInt(value, 10))
	}
	return m
}

func secretsIn(objects []object) mask {
	var m mask
	for _, o := range objects {
		if o.GetKind() == "Secret" {
			m = m.with(o.Object["data"]).with(o.Object["stringData"])
		}
	}
	return m
}

func (m mask) apply(text string) string {
	// The longest go first, as one secret may hold another.
	var pairs []string
	for _, secret := range slices.SortedFunc(slices.Values(m), func(a, b string) int { return len(b) - len(a) }) {
		pairs = append(pairs, secret, "********")
	}
	return strings.NewReplacer(pairs...).Replace(text)
}

func (m mask) hide(err error) error {
	if err == nil || len(m) == 0 {
		return err
	}
	return maskedError{m.apply(err.Error()), err}
}

type maskedError struct {
	text  string
	cause error
}

func (e maskedError) Error() string { return e.text }
func (e maskedError) Unwrap() error { return e.cause }
