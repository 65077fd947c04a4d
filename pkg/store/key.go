package store

import (
	"bytes"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"k8s.io/apiserver/pkg/storage/value"
)

const (
	keyFileName = "store.key"
	keyVariable = "KK_STORE_KEY"
	keySize     = 32
)

// storeKey is a value.Transformer: AES-256-GCM, with the object's path as authenticated data.
type storeKey struct {
	aead cipher.AEAD
	// check is kept in the file, to tell a wrong key before anything is written with it.
	check  []byte
	origin string
}

func (k storeKey) TransformToStorage(_ context.Context, data []byte, path value.Context) ([]byte, error) {
	return k.aead.Seal(nil, nil, data, path.AuthenticatedData()), nil
}

func (k storeKey) TransformFromStorage(_ context.Context, data []byte, path value.Context) ([]byte, bool, error) {
	plain, err := k.aead.Open(nil, nil, data, path.AuthenticatedData())
	return plain, false, err
}

// cleartext is the value.Transformer of resources that are not encrypted.
type cleartext struct{}

func (cleartext) TransformToStorage(_ context.Context, data []byte, _ value.Context) ([]byte, error) {
	return data, nil
}

func (cleartext) TransformFromStorage(_ context.Context, data []byte, _ value.Context) ([]byte, bool, error) {
	return data, false, nil
}

func loadKey(dir string) (storeKey, error) {
	if text := os.Getenv(keyVariable); text != "" {
		return parseKey(text, "$"+keyVariable)
	}
	path := filepath.Join(dir, keyFileName)
	text, err := os.ReadFile(path)
	if err != nil {
		return storeKey{}, fmt.Errorf("%w: %w; put its key back there or in $%s, or move %s away to start an empty store",
			ErrKey, err, keyVariable, filepath.Join(dir, fileName))
	}
	return parseKey(string(text), path)
}

func parseKey(text, origin string) (storeKey, error) {
	secret, err := base64.StdEncoding.DecodeString(strings.TrimSpace(text))
	if err != nil || len(secret) != keySize {
		return storeKey{}, fmt.Errorf("%w: %s must hold %d bytes in base64, as `openssl rand -base64 %[3]d` prints", ErrKey, origin, keySize)
	}
	derived, err := hkdf.Key(sha256.New, secret, nil, "kk store", 2*keySize)
	if err != nil {
		return storeKey{}, err
	}
	block, err := aes.NewCipher(derived[:keySize])
	if err != nil {
		return storeKey{}, err
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	return storeKey{aead: aead, check: derived[keySize:], origin: origin}, err
}

func loadMatchingKey(dir string, check []byte) (storeKey, error) {
	key, err := loadKey(dir)
	if err == nil && !bytes.Equal(key.check, check) {
		err = fmt.Errorf("%w: %s is not the key that %s was created with; supply that key, or move the file away to start an empty store",
			ErrKey, key.origin, filepath.Join(dir, fileName))
	}
	return key, err
}

// loadOrMakeKey is for a new store only. A key that is there stays: a backup may need it.
func loadOrMakeKey(dir string) (storeKey, error) {
	path := filepath.Join(dir, keyFileName)
	if _, err := os.Lstat(path); os.Getenv(keyVariable) != "" || !errors.Is(err, fs.ErrNotExist) {
		return loadKey(dir)
	}
	secret := make([]byte, keySize)
	rand.Read(secret)
	draft, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, fileMode)
	if err != nil {
		return storeKey{}, err
	}
	_, err = fmt.Fprintln(draft, base64.StdEncoding.EncodeToString(secret))
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return storeKey{}, err
	}
	if err := renameDurably(draft.Name(), path); err != nil {
		return storeKey{}, err
	}
	return loadKey(dir)
}
