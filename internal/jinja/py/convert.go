package py

import (
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"kk.dev/kk/internal/value"
)

// Object is a value with attributes, such as a namespace or a date.
type Object interface {
	TypeName() string
	Attr(name string) (Value, bool)
}

// Iterable is an Object that can be looped over.
type Iterable interface {
	Items() []Value
}

// TypeName is Python's type(v).__name__.
func TypeName(v Value) string {
	switch v := v.(type) {
	case nil:
		return "NoneType"
	case bool:
		return "bool"
	case int64, *big.Int:
		return "int"
	case float64:
		return "float"
	case string:
		return "str"
	case *Seq:
		return [...]string{"list", "tuple", "range"}[v.Kind]
	case *Dict:
		return "dict"
	case *Marker:
		return "UndefinedMarker"
	case omit:
		return "_OmitType"
	case Object:
		return v.TypeName()
	}
	return fmt.Sprintf("%T", v)
}

// Truthy is Python's bool(v).
func Truthy(v Value) bool {
	switch v := v.(type) {
	case bool:
		return v
	case *Seq:
		return v.Len() > 0
	case *Dict:
		return v.Len() > 0
	case Duration:
		return v != 0
	case blank:
		return false
	}
	return value.Truthy(Defined(v))
}

// Len is Python's len(v).
func Len(v Value) int {
	switch v := Defined(v).(type) {
	case string:
		return utf8.RuneCountInString(v)
	case interface{ Len() int }:
		return v.Len()
	}
	Fail("object of type '%s' has no length", TypeName(v))
	return 0
}

// Iterate returns what a loop over v would meet, Markers included. The caller must not overwrite it.
func Iterate(v Value) []Value {
	switch v := Defined(v).(type) {
	case string:
		CheckItems(len(v), 1)
		chars := make([]Value, 0, len(v))
		for v != "" {
			_, size := utf8.DecodeRuneInString(v)
			chars, v = append(chars, v[:size]), v[size:]
		}
		return chars
	case *Dict:
		return v.Keys()
	case Iterable:
		return v.Items()
	}
	Fail("'%s' object is not iterable", TypeName(v))
	return nil
}

// Items is Iterate for a caller that needs every item to be defined.
func Items(v Value) []Value {
	items := Iterate(v)
	for _, item := range items {
		Defined(item)
	}
	return items
}

// Str is Python's str(v).
func Str(v Value) string {
	switch v := v.(type) {
	case string:
		return v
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
	return string(new(Walk).repr(nil, v))
}

func (w *Walk) repr(b []byte, v Value) []byte {
	CheckText(len(b), 1)
	switch v := Defined(v).(type) {
	case *Seq:
		return w.reprSeq(b, v)
	case *Dict:
		w.Enter(v.Len())
		defer w.Leave()
		b = append(b, '{')
		for i, key := range v.Keys() {
			if i > 0 {
				b = append(b, ", "...)
			}
			b = w.repr(append(w.repr(b, key), ": "...), v.At(key))
		}
		return append(b, '}')
	case value.Representer:
		return append(b, v.Repr()...)
	case Object:
		return fmt.Appendf(b, "<%s>", v.TypeName())
	}
	return append(b, value.Repr(v)...)
}

func (w *Walk) reprSeq(b []byte, s *Seq) []byte {
	if s.span != nil && s.span.step == 1 {
		return fmt.Appendf(b, "range(%d, %d)", s.span.start, s.span.stop)
	} else if s.span != nil {
		return fmt.Appendf(b, "range(%d, %d, %d)", s.span.start, s.span.stop, s.span.step)
	}
	w.Enter(s.Len())
	defer w.Leave()
	b = append(b, "[("[s.Kind])
	for i, item := range s.Items() {
		if i > 0 {
			b = append(b, ", "...)
		}
		b = w.repr(b, item)
	}
	if s.Kind == KindTuple && s.Len() == 1 {
		b = append(b, ',')
	}
	return append(b, "])"[s.Kind])
}

// Plain renders all of v into plain playbook data, without copying what already is. Only the result itself can be Omit.
func Plain(v Value) Value { return new(Walk).plain(v, false) }

// Data is Plain for output in another notation: large integers and dates stay as they are.
func Data(v Value) Value { return new(Walk).plain(v, true) }

func (w *Walk) plain(v Value, keepScalars bool) Value {
	switch v := v.(type) {
	case nil, bool, int64, float64, omit:
	case string:
		w.text += len(v)
		CheckText(w.text/4, 1)
	case *Marker:
		panic(v)
	case *big.Int, Time, Duration:
		if !keepScalars {
			return Str(v)
		}
	case *Seq:
		return w.plainSeq(v, keepScalars)
	case *Dict:
		return w.plainDict(v, keepScalars)
	case *Method:
		Fail("%[1]s is a method, not a value: write %[1]s() to call it, or ['%[1]s'] for the key of that name", v.Name)
	case fmt.Stringer:
		return v.String()
	default:
		Fail("a %s cannot be the value of a variable or argument", TypeName(v))
	}
	return v
}

func (w *Walk) plainSeq(s *Seq, keepScalars bool) Value {
	w.Enter(min(s.Len(), MaxItems))
	defer w.Leave()
	if list := value.List(s.items); s.raw && s.wrapped == nil && value.IsPlain(list) {
		return slices.Clip(list)
	}
	items := s.Items()
	list := make(value.List, 0, len(items))
	for _, item := range items {
		if item != Omit {
			list = append(list, w.plain(item, keepScalars))
		}
	}
	return list
}

func (w *Walk) plainDict(d *Dict, keepScalars bool) Value {
	w.Enter(d.entries.Len())
	defer w.Leave()
	if d.shared && d.wrapped == nil && value.IsPlain(d.entries) {
		return d.entries
	}
	m := &value.Map{}
	if d.entries != nil {
		m.Pos = d.entries.Pos
	}
	for key, item := range d.All() {
		if item != Omit {
			m.SetAt(key, w.plain(item, keepScalars), d.entries.KeyPos(key).Line)
		}
	}
	return m
}

// Text returns v, which must be a string.
func Text(v Value) string {
	text, ok := Defined(v).(string)
	if !ok {
		Fail("expected a string, got %s", TypeName(v))
	}
	return text
}

// Int returns v, which must be an integer.
func Int(v Value) int {
	n, ok := numeric(v).(int64)
	if _, huge := v.(*big.Int); huge {
		Fail("the integer is too large")
	} else if !ok {
		Fail("expected an integer, got %s", TypeName(v))
	}
	return int(n)
}

// Float returns v, which must be a number.
func Float(v Value) float64 {
	switch n := numeric(v).(type) {
	case int64:
		return float64(n)
	case float64:
		return n
	case *big.Int:
		f, _ := n.Float64()
		return f
	}
	Fail("expected a number, got %s", TypeName(v))
	return 0
}

// AsDict returns v, which must be a dictionary.
func AsDict(v Value) *Dict {
	d, ok := Defined(v).(*Dict)
	if !ok {
		Fail("expected a dictionary, got %s", TypeName(v))
	}
	return d
}

// IsNumber reports whether v is a number, as a boolean also is.
func IsNumber(v Value) bool { return numeric(v) != nil }

// numeric returns v as an int64, *big.Int or float64, or else nil.
func numeric(v Value) Value {
	switch n := Defined(v).(type) {
	case int64, float64, *big.Int:
		return v
	case bool:
		if n {
			return int64(1)
		}
		return int64(0)
	}
	return nil
}

// Narrow returns n as an int64 if it fits.
func Narrow(n *big.Int) Value {
	if n.IsInt64() {
		return n.Int64()
	}
	if n.BitLen() > maxIntBits {
		Refuse("an integer has more than %d bits", maxIntBits)
	}
	return n
}

// Widen returns v, which must be an integer, as a big.Int that the caller must not change.
func Widen(v Value) *big.Int {
	if n, ok := v.(*big.Int); ok {
		return n
	}
	return big.NewInt(int64(Int(v)))
}

// Truncate is Python's int(f).
func Truncate(f float64) Value {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		Fail("%s cannot be an integer", Repr(f))
	}
	n, _ := big.NewFloat(f).Int(nil)
	return Narrow(n)
}

// ParseInt is Python's int(text, base).
func ParseInt(text string, base int) (Value, bool) {
	text = strings.ToLower(strings.TrimSpace(text))
	digits := strings.TrimLeft(text, "+-")
	sign := text[:len(text)-len(digits)]
	for prefix, implied := range map[string]int{"0x": 16, "0o": 8, "0b": 2} {
		if rest, ok := strings.CutPrefix(digits, prefix); ok && (base == 0 || base == implied) {
			digits, base = strings.TrimPrefix(rest, "_"), implied
			break
		}
	}
	if base == 0 {
		base = 10
	}
	if base < 2 || base > 36 || len(digits) > maxIntBits/4 || strings.Contains("_"+digits+"_", "__") {
		return nil, false
	}
	n, ok := new(big.Int).SetString(sign+strings.ReplaceAll(digits, "_", ""), base)
	if !ok {
		return nil, false
	}
	return Narrow(n), true
}

// ToFloat is Python's float(v).
func ToFloat(v Value) (float64, bool) {
	if IsNumber(v) {
		return Float(v), true
	}
	text, ok := v.(string)
	text = strings.TrimSpace(text)
	if !ok || strings.ContainsAny(text, "xX") || strings.Contains("_"+text+"_", "__") {
		return 0, false
	}
	f, err := strconv.ParseFloat(strings.ReplaceAll(text, "_", ""), 64)
	return f, err == nil || math.IsInf(f, 0)
}
