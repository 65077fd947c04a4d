// Package openpgp reads just enough of the framing of RFC 9580 to tell public keys apart.
// Checking signatures is the package managers' work.
package openpgp

import (
	"crypto/sha1"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"kk.dev/kk/internal/module/tool"
)

const (
	armourStart = "-----BEGIN PGP PUBLIC KEY BLOCK-----"
	armourEnd   = "-----END PGP PUBLIC KEY BLOCK-----"

	tagPublicKey, tagSubkey = 6, 14
)

var errNotKey = errors.New("it is not an OpenPGP public key")

// Key is a primary key with everything that belongs to it.
type Key struct {
	packets []byte
	// Fingerprints has the primary key's first, then its subkeys'.
	Fingerprints []string
}

// Has takes a fingerprint, or its last 8 or 16 digits.
func (k Key) Has(id string) bool {
	return slices.ContainsFunc(k.Fingerprints, func(fingerprint string) bool { return strings.HasSuffix(fingerprint, id) })
}

// Armoured reports whether text holds keys in their ASCII form.
func Armoured(text string) bool { return strings.Contains(text, armourStart) }

// Parse reads one or more keys, binary or armoured.
func Parse(text string) (keys []Key, err error) {
	data := []byte(text)
	if Armoured(text) {
		if data, err = dearmour(text); err != nil {
			return nil, err
		}
	}
	for len(data) > 0 {
		tag, body, size := nextPacket(data)
		if size == 0 || keys == nil && tag != tagPublicKey {
			return nil, errNotKey
		}
		if tag == tagPublicKey {
			keys = append(keys, Key{})
		}
		key := &keys[len(keys)-1]
		if tag == tagPublicKey || tag == tagSubkey {
			key.Fingerprints = append(key.Fingerprints, fingerprint(body))
		}
		key.packets, data = append(key.packets, data[:size]...), data[size:]
	}
	if keys == nil {
		return nil, errNotKey
	}
	return keys, nil
}

// nextPacket returns a size of 0 if data does not start with a whole packet.
func nextPacket(data []byte) (tag byte, body []byte, size int) {
	var head [6]byte
	copy(head[:], data)
	var start, length int
	switch tag = head[0] & 0x3f; {
	case head[0]&0x80 == 0:
		return 0, nil, 0
	case head[0]&0x40 == 0:
		tag, start = tag>>2, 1+1<<(head[0]&3)
		if start > len(head) {
			return 0, nil, 0
		}
		for _, b := range head[1:start] {
			length = length<<8 | int(b)
		}
	case head[1] < 192:
		start, length = 2, int(head[1])
	case head[1] < 224:
		start, length = 3, int(head[1]-192)<<8+int(head[2])+192
	case head[1] == 255:
		start, length = 6, int(binary.BigEndian.Uint32(head[2:]))
	default:
		return 0, nil, 0
	}
	if start+length > len(data) {
		return 0, nil, 0
	}
	return tag, data[start : start+length], start + length
}

func fingerprint(body []byte) string {
	if len(body) > 0 && body[0] > 4 {
		// Versions 5 and 6 are prefixed with 0x9a and 0x9b.
		return fmt.Sprintf("%X", sha256.Sum256(append(binary.BigEndian.AppendUint32([]byte{0x95 + body[0]}, uint32(len(body))), body...)))
	}
	return fmt.Sprintf("%X", sha1.Sum(append(binary.BigEndian.AppendUint16([]byte{0x99}, uint16(len(body))), body...)))
}

func dearmour(text string) (data []byte, err error) {
	for _, block := range strings.Split(text, armourStart)[1:] {
		block, _, whole := strings.Cut(block, armourEnd)
		var encoded strings.Builder
		for _, line := range tool.Lines(block) {
			if line = strings.TrimSpace(line); !strings.Contains(line, ":") && (len(line) != 5 || line[0] != '=') {
				encoded.WriteString(line)
			}
		}
		decoded, err := base64.StdEncoding.DecodeString(encoded.String())
		if err != nil || !whole {
			return nil, errNotKey
		}
		data = append(data, decoded...)
	}
	return data, nil
}

// Encode returns a keyring, which apt wants armoured if its name ends in .asc.
func Encode(keys []Key, path string) string {
	var data []byte
	for _, key := range keys {
		data = append(data, key.packets...)
	}
	if !strings.HasSuffix(path, ".asc") {
		return string(data)
	}
	lines := []string{armourStart, ""}
	for chunk := range slices.Chunk(data, 48) {
		lines = append(lines, base64.StdEncoding.EncodeToString(chunk))
	}
	return tool.Text(append(lines, armourEnd))
}
