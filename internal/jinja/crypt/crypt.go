// Package crypt makes the password hashes of crypt(3), from a given salt.
//
// golang.org/x/crypto has no SHA-crypt, and its bcrypt always chooses its own
// salt, so a playbook could never give the same hash twice.
package crypt

import (
	"bytes"
	"cmp"
	"crypto/md5"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"fmt"
	"hash"
	"slices"
	"strings"

	"golang.org/x/crypto/blowfish" //nolint:staticcheck // bcrypt is defined on it.
)

// Alphabet holds the characters of a salt.
const Alphabet = "./0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"

const (
	maxPassword = 4096
	maxRounds   = 10_000_000
	maxCost     = 18
)

// Scheme is one kind of hash.
type Scheme struct {
	// SaltSize is the length of a full salt.
	SaltSize int
	hash     func(password, salt []byte, rounds int, ident string) (string, error)
}

// Named returns the scheme that passlib, or Ansible, knows by a name.
func Named(name string) (Scheme, error) {
	switch strings.TrimSuffix(name, "_crypt") {
	case "sha512":
		return Scheme{16, shaCrypt{"6", sha512.New, 656000}.hash}, nil
	case "sha256":
		return Scheme{16, shaCrypt{"5", sha256.New, 535000}.hash}, nil
	case "md5":
		return Scheme{8, md5Crypt}, nil
	case "bcrypt", "blowfish":
		return Scheme{22, bcrypt}, nil
	}
	return Scheme{}, fmt.Errorf("unknown password hash %q; use sha512, sha256, bcrypt or md5", name)
}

// Hash hashes a password. Zero rounds, and an empty ident, mean passlib's defaults.
func (s Scheme) Hash(password, salt string, rounds int, ident string) (string, error) {
	if len(salt) > s.SaltSize || strings.Trim(salt, Alphabet) != "" {
		return "", fmt.Errorf("the salt must be at most %d letters, digits, dots and slashes", s.SaltSize)
	}
	if len(password) > maxPassword || strings.Contains(password, "\x00") {
		return "", fmt.Errorf("the password must be at most %d bytes, with no zero byte", maxPassword)
	}
	return s.hash([]byte(password), []byte(salt), rounds, ident)
}

func sum(h hash.Hash, parts ...[]byte) []byte {
	h.Reset()
	for _, part := range parts {
		h.Write(part)
	}
	return h.Sum(nil)
}

// cycled repeats data up to a length.
func cycled(data []byte, length int) []byte { return bytes.Repeat(data, length/len(data)+1)[:length] }

// begin is the first digest of MD5-crypt and SHA-crypt, which differ in what a set and a clear bit of the length add.
func begin(h hash.Hash, password, prefix, alternate, forSet, forClear []byte) []byte {
	parts := [][]byte{password, prefix, cycled(alternate, len(password))}
	for n := len(password); n > 0; n >>= 1 {
		parts = append(parts, [][]byte{forClear, forSet}[n&1])
	}
	return sum(h, parts...)
}

// stretch is the slow loop that they share.
func stretch(h hash.Hash, digest, password, salt []byte, rounds int) []byte {
	for i := range rounds {
		first, last := digest, password
		if i%2 == 1 {
			first, last = last, first
		}
		h.Reset()
		h.Write(first)
		if i%3 != 0 {
			h.Write(salt)
		}
		if i%7 != 0 {
			h.Write(password)
		}
		h.Write(last)
		digest = h.Sum(digest[:0])
	}
	return digest
}

// encode writes the bytes of digest, taken in order, in groups of three with the low six bits first.
func encode(digest []byte, order []int) string {
	var out []byte
	for group := range slices.Chunk(order, 3) {
		bits := 0
		for _, i := range group {
			bits = bits<<8 | int(digest[i])
		}
		for range len(group) + 1 {
			out, bits = append(out, Alphabet[bits&63]), bits>>6
		}
	}
	return string(out)
}

func md5Crypt(password, salt []byte, _ int, _ string) (string, error) {
	h, prefix := md5.New(), append([]byte("$1$"), salt...)
	digest := begin(h, password, prefix, sum(h, password, salt, password), []byte{0}, password[:min(1, len(password))])
	digest = stretch(h, digest, password, salt, 1000)
	return string(prefix) + "$" + encode(digest, []int{0, 6, 12, 1, 7, 13, 2, 8, 14, 3, 9, 15, 4, 10, 5, 11}), nil
}

type shaCrypt struct {
	id            string
	newHash       func() hash.Hash
	defaultRounds int
}

func (s shaCrypt) hash(password, salt []byte, rounds int, _ string) (string, error) {
	if rounds = cmp.Or(rounds, s.defaultRounds); rounds < 1000 || rounds > maxRounds {
		return "", fmt.Errorf("rounds must be from 1000 to %d", maxRounds)
	}
	h := s.newHash()
	alternate := sum(h, password, salt, password)
	digest := begin(h, password, salt, alternate, alternate, password)
	passwordMix := cycled(sum(h, bytes.Repeat(password, len(password))), len(password))
	saltMix := cycled(sum(h, bytes.Repeat(salt, 16+int(digest[0]))), len(salt))
	digest = stretch(h, digest, passwordMix, saltMix, rounds)

	// Each group takes a byte from each third of the digest, turning one way for SHA-512 and the other for SHA-256.
	third, turn := len(digest)/3, len(digest)%3
	var order []int
	for i := range 3 * third {
		order = append(order, i/3+(i/3*turn+i)%3*third)
	}
	for i := len(digest) - 1; i >= 3*third; i-- {
		order = append(order, i)
	}
	setting := fmt.Sprintf("rounds=%d$", rounds)
	if rounds == 5000 {
		setting = ""
	}
	return fmt.Sprintf("$%s$%s%s$%s", s.id, setting, salt, encode(digest, order)), nil
}

func bcrypt(password, salt []byte, cost int, ident string) (string, error) {
	encoding := base64.NewEncoding(Alphabet[:2] + Alphabet[12:] + Alphabet[2:12]).WithPadding(base64.NoPadding)
	rawSalt, err := encoding.DecodeString(string(salt))
	switch cost, ident = cmp.Or(cost, 12), cmp.Or(ident, "2b"); {
	case err != nil || len(rawSalt) != 16:
		return "", errors.New("a bcrypt salt must have exactly 22 characters")
	case cost < 4 || cost > maxCost:
		return "", fmt.Errorf("rounds must be from 4 to %d", maxCost)
	case ident != "2a" && ident != "2b" && ident != "2y":
		return "", errors.New("ident must be 2a, 2b or 2y")
	}
	key := append(password, 0)
	cipher, err := blowfish.NewSaltedCipher(key, rawSalt)
	if err != nil {
		return "", err
	}
	for range 1 << cost {
		blowfish.ExpandKey(key, cipher)
		blowfish.ExpandKey(rawSalt, cipher)
	}
	text := []byte("OrpheanBeholderScryDoubt")
	for block := range slices.Chunk(text, blowfish.BlockSize) {
		for range 64 {
			cipher.Encrypt(block, block)
		}
	}
	return fmt.Sprintf("$%s$%02d$%s%s", ident, cost, encoding.EncodeToString(rawSalt), encoding.EncodeToString(text[:23])), nil
}
