package value

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

const maxJSONDepth = 1000

var errJSONDepth = fmt.Errorf("JSON is nested more than %d deep", maxJSONDepth)

// FromJSON reads one JSON document as Python does, keeping the order of objects.
// An integer that does not fit in 64 bits becomes a float.
//
// encoding/json will not do: it replaces bytes that are not UTF-8, and refuses NaN and Infinity.
func FromJSON(data []byte) (Value, error) {
	r := &jsonReader{text: string(data)}
	v, err := r.value(0)
	if err != nil {
		return nil, err
	}
	if r.skipSpace(); r.at < len(r.text) {
		return nil, r.expected("nothing more")
	}
	return v, nil
}

// UnmarshalJSON lets encoding/json keep the map's order.
func (m *Map) UnmarshalJSON(data []byte) error {
	v, err := FromJSON(data)
	if err != nil || v == nil {
		return err
	}
	read, err := ToMap(v)
	if err == nil {
		*m = *read
	}
	return err
}

type jsonReader struct {
	text string
	at   int
}

func (r *jsonReader) expected(what string) error {
	before := r.text[:r.at]
	return fmt.Errorf("invalid JSON: expected %s at line %d, column %d",
		what, 1+strings.Count(before, "\n"), r.at-strings.LastIndexByte(before, '\n'))
}

func (r *jsonReader) skipSpace() {
	for r.takeOneOf(" \t\r\n") {
	}
}

func (r *jsonReader) takeOneOf(set string) bool {
	found := r.at < len(r.text) && strings.IndexByte(set, r.text[r.at]) >= 0
	if found {
		r.at++
	}
	return found
}

func (r *jsonReader) take(word string) bool {
	r.skipSpace()
	found := strings.HasPrefix(r.text[r.at:], word)
	if found {
		r.at += len(word)
	}
	return found
}

func (r *jsonReader) value(depth int) (Value, error) {
	switch {
	case depth > maxJSONDepth:
		return nil, errJSONDepth
	case r.take(`"`):
		return r.string()
	case r.take("{"):
		return r.object(depth)
	case r.take("["):
		list := List{}
		err := r.items("]", func() error {
			item, err := r.value(depth + 1)
			list = append(list, item)
			return err
		})
		return list, err
	case r.take("true"):
		return true, nil
	case r.take("false"):
		return false, nil
	case r.take("null"):
		return nil, nil
	case r.take("NaN"):
		return math.NaN(), nil
	case r.take("Infinity"):
		return math.Inf(1), nil
	case r.take("-Infinity"):
		return math.Inf(-1), nil
	}
	return r.number()
}

func (r *jsonReader) object(depth int) (Value, error) {
	m := &Map{}
	return m, r.items("}", func() error {
		if !r.take(`"`) {
			return r.expected("a key in double quotes")
		}
		key, err := r.string()
		if err != nil {
			return err
		}
		if !r.take(":") {
			return r.expected(`":"`)
		}
		item, err := r.value(depth + 1)
		m.Set(key, item)
		return err
	})
}

func (r *jsonReader) items(end string, read func() error) error {
	for first := true; !r.take(end); first = false {
		if !first && !r.take(",") {
			return r.expected(`"," or "` + end + `"`)
		}
		if err := read(); err != nil {
			return err
		}
	}
	return nil
}

func (r *jsonReader) digits() bool {
	start := r.at
	for r.takeOneOf("0123456789") {
	}
	return r.at > start
}

func (r *jsonReader) number() (Value, error) {
	start := r.at
	r.takeOneOf("-")
	if !r.takeOneOf("0") && !r.digits() {
		return nil, r.expected("a value")
	}
	if r.takeOneOf(".") && !r.digits() {
		return nil, r.expected("a digit")
	}
	if r.takeOneOf("eE") {
		if r.takeOneOf("+-"); !r.digits() {
			return nil, r.expected("a digit")
		}
	}
	if n, err := strconv.ParseInt(r.text[start:r.at], 10, 64); err == nil {
		return n, nil
	}
	f, _ := strconv.ParseFloat(r.text[start:r.at], 64) // Out of range gives infinity, as in Python.
	return f, nil
}

func (r *jsonReader) string() (string, error) {
	var b []byte
	for r.at < len(r.text) && r.text[r.at] >= ' ' {
		c := r.text[r.at]
		r.at++
		switch {
		case c == '"':
			return string(b), nil
		case c != '\\':
			b = append(b, c)
		case r.takeOneOf("/"):
			b = append(b, '/')
		case r.takeOneOf(jsonLetters):
			b = append(b, jsonEscaped[strings.IndexByte(jsonLetters, r.text[r.at-1])])
		default:
			char, ok := r.codeUnit(r.at - 1)
			if !ok {
				return "", r.expected("an escape")
			}
			r.at += len("u0000")
			if low, ok := r.codeUnit(r.at); ok && utf16.DecodeRune(char, low) != utf8.RuneError {
				char = utf16.DecodeRune(char, low)
				r.at += len(`\u0000`)
			}
			b = appendRune(b, char)
		}
	}
	return "", r.expected("a closing quote")
}

// codeUnit reads the \uXXXX that starts at an offset.
func (r *jsonReader) codeUnit(at int) (rune, bool) {
	rest, ok := strings.CutPrefix(r.text[at:], `\u`)
	if !ok || len(rest) < 4 {
		return 0, false
	}
	n, err := strconv.ParseUint(rest[:4], 16, 16)
	return rune(n), err == nil
}
