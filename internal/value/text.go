package value

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Representer is a type from outside this package that knows its Python repr.
type Representer interface {
	Repr() string
}

// String is Python's str(v). A Template gives its source.
func String(v Value) string {
	switch v := v.(type) {
	case string:
		return v
	case Template:
		return v.Text
	case fmt.Stringer:
		return v.String()
	}
	return Repr(v)
}

// Repr is Python's repr(v).
func Repr(v Value) string {
	if n, ok := v.(int64); ok {
		return strconv.FormatInt(n, 10)
	}
	return string(appendRepr(nil, v))
}

func appendRepr(b []byte, v Value) []byte {
	switch v := Of(v).(type) {
	case nil:
		return append(b, "None"...)
	case bool:
		if v {
			return append(b, "True"...)
		}
		return append(b, "False"...)
	case int64:
		return strconv.AppendInt(b, v, 10)
	case float64:
		return append(b, formatFloat(v)...)
	case string:
		return appendQuoted(b, v)
	case Template:
		return appendQuoted(b, v.Text)
	case List:
		b = append(b, '[')
		for i, item := range v {
			if i > 0 {
				b = append(b, ", "...)
			}
			b = appendRepr(b, item)
		}
		return append(b, ']')
	case *Map:
		b = append(b, '{')
		start := len(b)
		for key, item := range v.All() {
			if len(b) > start {
				b = append(b, ", "...)
			}
			b = appendRepr(append(appendRepr(b, key), ": "...), item)
		}
		return append(b, '}')
	case Representer:
		return append(b, v.Repr()...)
	case fmt.Stringer:
		return append(b, v.String()...)
	}
	// Only the type: a Deferred may hold a secret.
	return fmt.Appendf(b, "<%T>", v)
}

func formatFloat(f float64) string {
	switch size := math.Abs(f); {
	case math.IsNaN(f):
		return "nan"
	case math.IsInf(f, 1):
		return "inf"
	case math.IsInf(f, -1):
		return "-inf"
	case size >= 1e16 || size != 0 && size < 1e-4:
		return strconv.FormatFloat(f, 'e', -1, 64)
	}
	text := strconv.FormatFloat(f, 'f', -1, 64)
	if !strings.Contains(text, ".") {
		text += ".0"
	}
	return text
}

func appendQuoted(b []byte, s string) []byte {
	quote := '\''
	if strings.Contains(s, "'") && !strings.Contains(s, `"`) {
		quote = '"'
	}
	b = append(b, byte(quote))
	for s != "" {
		r, size := decodeRune(s)
		s = s[size:]
		switch {
		case r == quote || r == '\\':
			b = append(b, '\\', byte(r))
		case r == '\n':
			b = append(b, `\n`...)
		case r == '\r':
			b = append(b, `\r`...)
		case r == '\t':
			b = append(b, `\t`...)
		case unicode.IsPrint(r):
			b = utf8.AppendRune(b, r)
		case r < 0x100:
			b = fmt.Appendf(b, `\x%02x`, r)
		case r < 0x10000:
			b = fmt.Appendf(b, `\u%04x`, r)
		default:
			b = fmt.Appendf(b, `\U%08x`, r)
		}
	}
	return append(b, byte(quote))
}

// strayByte plus a byte is the lone surrogate by which Python carries a byte that is not UTF-8.
const strayByte = 0xdc00

func decodeRune(s string) (rune, int) {
	r, size := utf8.DecodeRuneInString(s)
	if r == utf8.RuneError && size == 1 {
		r = strayByte + rune(s[0])
	}
	return r, size
}

// Runes splits s into characters as Python sees them: a byte that is not UTF-8 becomes a lone surrogate.
func Runes(s string) []rune {
	runes := make([]rune, 0, len(s))
	for s != "" {
		r, size := decodeRune(s)
		runes, s = append(runes, r), s[size:]
	}
	return runes
}

// FromRunes undoes Runes, byte for byte.
func FromRunes(runes []rune) string {
	b := make([]byte, 0, len(runes))
	for _, r := range runes {
		b = appendRune(b, r)
	}
	return string(b)
}

func appendRune(b []byte, r rune) []byte {
	if r >= strayByte+0x80 && r <= strayByte+0xff {
		return append(b, byte(r))
	}
	return utf8.AppendRune(b, r)
}
