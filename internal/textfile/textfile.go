// Package textfile reads text however an editor saved it.
package textfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"unicode/utf16"
)

// MaxSize is the size of the largest playbook, inventory or variables file that is read.
const MaxSize = 32 << 20

// ErrTooLarge refuses a file above MaxSize.
var ErrTooLarge = fmt.Errorf("the file is larger than the limit of %d MiB; split it", MaxSize>>20)

// ReadAll reads r to its end, or gives ErrTooLarge. A pipe or a device has no size to check beforehand.
func ReadAll(r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, MaxSize+1))
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, pathErr.Err
	}
	if len(data) > MaxSize {
		return nil, ErrTooLarge
	}
	return data, err
}

// Decode gives a file's text with no byte order mark and with line feeds alone.
// UTF-16 becomes UTF-8; any other bytes are kept.
func Decode(data []byte) (string, error) {
	text := string(data)
	if order := utf16Order(data); order != nil {
		if len(data)%2 != 0 {
			return "", errors.New("the file is UTF-16 text that stops in the middle of a character")
		}
		units := make([]uint16, len(data)/2)
		for i := range units {
			units[i] = order.Uint16(data[2*i:])
		}
		text = string(utf16.Decode(units))
	}
	if strings.Contains(text, "\x00") {
		return "", errors.New("the file is not UTF-8 or UTF-16 text: it holds a NUL byte")
	}
	text = strings.TrimLeft(text, "\ufeff")
	if !strings.Contains(text, "\n") {
		return strings.ReplaceAll(text, "\r", "\n"), nil
	}
	return strings.ReplaceAll(text, "\r\n", "\n"), nil
}

// utf16Order goes by the byte order mark, or else by two ASCII characters at the start.
func utf16Order(data []byte) binary.ByteOrder {
	switch {
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}):
		return binary.LittleEndian
	case bytes.HasPrefix(data, []byte{0xfe, 0xff}):
		return binary.BigEndian
	case len(data) < 4:
	case data[0] != 0 && data[1] == 0 && data[2] != 0 && data[3] == 0:
		return binary.LittleEndian
	case data[0] == 0 && data[1] != 0 && data[2] == 0 && data[3] != 0:
		return binary.BigEndian
	}
	return nil
}
