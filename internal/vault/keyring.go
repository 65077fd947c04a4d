package vault

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"kk.dev/kk/internal/value"
)

// ErrNoPassword is what a vault gives when the keyring is nil or empty.
var ErrNoPassword = errors.New("no vault password was given; use --vault-password-file")

// maxSecretText keeps archives and images out of the list of things to mask.
const maxSecretText = 1 << 20

// Keyring holds a run's vault passwords. It is safe for concurrent use, and a nil one has no passwords.
type Keyring struct {
	// OnSecret is called once with each decrypted secret, before anyone else sees it. Set it before
	// the keyring is shared, and take those so far from Secrets. It must not call the keyring.
	OnSecret func(string)

	passwords []string
	opened    sync.Map // by the SHA-256 of the vault text: func() ([]byte, error)

	mu      sync.Mutex
	secrets []string
	known   map[string]bool
}

// NewKeyring returns a keyring that tries each password on every vault, whatever its vault id.
func NewKeyring(passwords ...string) *Keyring { return &Keyring{passwords: passwords} }

// Decrypt returns a vault's content, and any other data as it is.
func (k *Keyring) Decrypt(data []byte) ([]byte, error) {
	if !IsEncrypted(data) {
		return data, nil
	}
	if k == nil || len(k.passwords) == 0 {
		return nil, ErrNoPassword
	}
	// Deriving a key takes milliseconds, and every host asks at the same moment.
	once, _ := k.opened.LoadOrStore(sha256.Sum256(data), sync.OnceValues(func() ([]byte, error) { return k.open(data) }))
	plain, err := once.(func() ([]byte, error))()
	return bytes.Clone(plain), err
}

func (k *Keyring) open(data []byte) ([]byte, error) {
	e, err := parseEnvelope(data)
	if err != nil {
		return nil, err
	}
	for _, password := range k.passwords {
		plain, ok, err := e.open(password)
		if ok && len(plain) <= maxSecretText && utf8.Valid(plain) {
			k.Report(string(plain))
		}
		if ok || err != nil {
			return plain, err
		}
	}
	if e.id != "" {
		return nil, fmt.Errorf("no vault password that was given opens it; it needs the one for vault id %q", e.id)
	}
	return nil, errors.New("no vault password that was given opens it")
}

// Report notes text that came out of a vault, and passes it to OnSecret if it is new.
func (k *Keyring) Report(secrets ...string) {
	if k == nil {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.known == nil {
		k.known = map[string]bool{}
	}
	for _, secret := range secrets {
		if secret == "" || k.known[secret] {
			continue
		}
		k.known[secret], k.secrets = true, append(k.secrets, secret)
		if k.OnSecret != nil {
			k.OnSecret(secret)
		}
	}
}

// Secrets returns every secret so far, including those from before OnSecret was set.
func (k *Keyring) Secrets() []string {
	if k == nil {
		return nil
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Clone(k.secrets)
}

// Value is a !vault string. It stays encrypted until it is used, so a run that never uses it needs no password.
type Value struct {
	Ciphertext string
	Pos        value.Pos
	Keys       *Keyring
}

// Resolve decrypts the value.
func (v *Value) Resolve() (value.Value, error) {
	data := []byte(strings.TrimSpace(v.Ciphertext))
	if !IsEncrypted(data) {
		return nil, value.Errorf(v.Pos, "a !vault value must start with %s", magic)
	}
	plain, err := v.Keys.Decrypt(data)
	if err != nil {
		return nil, value.Errorf(v.Pos, "cannot decrypt this value: %w", err)
	}
	return string(plain), nil
}
