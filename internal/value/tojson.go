package value

import (
	"fmt"
	"math"
	"math/big"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// JSONStyle holds the settings of Python's json.dumps.
type JSONStyle struct {
	// Multiline puts each item on a line of its own, after one Indent for each level.
	Multiline bool
	Indent    string
	// Comma goes between items, and Colon after keys.
	Comma, Colon string
	SortKeys     bool
	// ASCII escapes every other character.
	ASCII bool
}

// ToJSON writes a plain value compactly, with maps in their own order.
// FromJSON gives the same value back, stray bytes and whole floats included, except that keys become strings.
func ToJSON(v Value) ([]byte, error) { return JSONStyle{Comma: ",", Colon: ":"}.Encode(v) }

// MarshalJSON lets encoding/json keep the map's order.
func (m *Map) MarshalJSON() ([]byte, error) { return ToJSON(m) }

// Encode writes a plain value in this style.
func (s JSONStyle) Encode(v Value) ([]byte, error) { return s.appendValue(nil, v, 0) }

func (s *JSONStyle) appendValue(b []byte, v Value, depth int) ([]byte, error) {
	if depth > maxJSONDepth {
		return nil, errJSONDepth
	}
	var err error
	switch v := Of(v).(type) {
	case string:
		return s.appendString(b, v), nil
	case List:
		b = append(b, '[')
		for i, item := range v {
			if b, err = s.appendValue(s.startItem(b, i, depth+1), item, depth+1); err != nil {
				return nil, err
			}
		}
		return s.end(b, len(v), depth, ']'), nil
	case *Map:
		return s.appendMap(b, v, depth)
	}
	text, err := jsonScalar(Of(v))
	return append(b, text...), err
}

func (s *JSONStyle) appendMap(b []byte, m *Map, depth int) ([]byte, error) {
	var entries []entry
	if m != nil {
		entries = m.entries
	}
	if s.SortKeys {
		entries = slices.Clone(entries)
		slices.SortStableFunc(entries, func(x, y entry) int { return strings.Compare(String(x.key), String(y.key)) })
	}
	b = append(b, '{')
	for i, e := range entries {
		var err error
		key, isText := e.key.(string)
		if !isText {
			if key, err = jsonScalar(e.key); err != nil {
				return nil, err
			}
		}
		b = append(s.appendString(s.startItem(b, i, depth+1), key), s.Colon...)
		if b, err = s.appendValue(b, e.value, depth+1); err != nil {
			return nil, err
		}
	}
	return s.end(b, len(entries), depth, '}'), nil
}

func jsonScalar(v Value) (string, error) {
	switch v := v.(type) {
	case nil:
		return "null", nil
	case bool:
		return strings.ToLower(Repr(v)), nil
	case int64, *big.Int:
		return Repr(v), nil
	case float64:
		if math.IsNaN(v) {
			return "NaN", nil
		}
		return strings.Replace(formatFloat(v), "inf", "Infinity", 1), nil
	}
	return "", fmt.Errorf("a %T cannot be written as JSON", v)
}

func (s *JSONStyle) startItem(b []byte, index, depth int) []byte {
	if index > 0 {
		b = append(b, s.Comma...)
	}
	return s.newline(b, depth)
}

func (s *JSONStyle) end(b []byte, items, depth int, bracket byte) []byte {
	if items > 0 {
		b = s.newline(b, depth)
	}
	return append(b, bracket)
}

func (s *JSONStyle) newline(b []byte, depth int) []byte {
	if s.Multiline {
		b = append(b, '\n')
		for range depth {
			b = append(b, s.Indent...)
		}
	}
	return b
}

// The characters that JSON escapes with one letter, and their letters.
const (
	jsonEscaped = "\"\\\b\f\n\r\t"
	jsonLetters = `"\bfnrt`
)

func (s *JSONStyle) appendString(b []byte, text string) []byte {
	b = append(b, '"')
	for text != "" {
		if c := text[0]; c >= ' ' && c < 0x7f && c != '"' && c != '\\' {
			b, text = append(b, c), text[1:]
			continue
		}
		r, size := decodeRune(text)
		text = text[size:]
		switch i := strings.IndexRune(jsonEscaped, r); {
		case i >= 0:
			b = append(b, '\\', jsonLetters[i])
		case r > 0xffff && s.ASCII:
			high, low := utf16.EncodeRune(r)
			b = fmt.Appendf(b, `\u%04x\u%04x`, high, low)
		case r < ' ' || s.ASCII || utf16.IsSurrogate(r):
			b = fmt.Appendf(b, `\u%04x`, r)
		default:
			b = utf8.AppendRune(b, r)
		}
	}
	return append(b, '"')
}
