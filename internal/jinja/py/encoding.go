package py

import (
	"encoding/binary"
	"strings"
	"unicode/utf16"

	"kk.dev/kk/internal/value"
)

// charset is UTF-16 in some byte order, or one byte for each character below limit, or else UTF-8.
type charset struct {
	order binary.ByteOrder
	mark  string
	limit rune
}

func charsetNamed(name string) charset {
	switch strings.NewReplacer("-", "", "_", "").Replace(strings.ToLower(name)) {
	case "utf8":
	case "ascii", "usascii":
		return charset{limit: 0x80}
	case "latin1", "iso88591":
		return charset{limit: 0x100}
	case "utf16":
		return charset{order: binary.LittleEndian, mark: "\xff\xfe"}
	case "utf16le":
		return charset{order: binary.LittleEndian}
	case "utf16be":
		return charset{order: binary.BigEndian}
	default:
		Fail("unknown encoding %q; use utf-8, utf-16, utf-16-le, utf-16-be, latin-1 or ascii", name)
	}
	return charset{}
}

// Encode returns the bytes of s in an encoding.
func Encode(s, encoding string) string {
	set := charsetNamed(encoding)
	out := []byte(set.mark)
	switch {
	case set.order != nil:
		for _, unit := range utf16.Encode([]rune(s)) {
			out = append(out, 0, 0)
			set.order.PutUint16(out[len(out)-2:], unit)
		}
	case set.limit > 0:
		for _, r := range s {
			if r >= set.limit {
				Fail("%q cannot be written in %s", r, encoding)
			}
			out = append(out, byte(r))
		}
	default:
		return s
	}
	return string(out)
}

// Decode undoes Encode.
func Decode(data, encoding string) string {
	set := charsetNamed(encoding)
	switch {
	case set.order != nil:
		if rest, swapped := strings.CutPrefix(data, "\xfe\xff"); swapped && set.mark != "" {
			return Decode(rest, "utf-16-be")
		}
		bytes := []byte(strings.TrimPrefix(data, set.mark))
		if len(bytes)%2 != 0 {
			Fail("the data is not %s: it has an odd number of bytes", encoding)
		}
		units := make([]uint16, len(bytes)/2)
		for i := range units {
			units[i] = set.order.Uint16(bytes[2*i:])
		}
		return string(utf16.Decode(units))
	case set.limit > 0x80:
		runes := make([]rune, len(data))
		for i := range runes {
			runes[i] = rune(data[i])
		}
		return value.FromRunes(runes)
	}
	return data
}
