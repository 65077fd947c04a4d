package py

import (
	"cmp"
	"math"
	"math/big"
	"slices"
	"strings"

	"kk.dev/kk/internal/value"
)

// Equal is Python's a == b.
func Equal(a, b Value) bool {
	var w Walk
	return w.equal(a, b)
}

func (w *Walk) equal(a, b Value) bool {
	Defined(a)
	Defined(b)
	switch x := a.(type) {
	case string, nil:
		return a == b
	case *Seq:
		y, ok := b.(*Seq)
		if !ok || x.Kind != y.Kind || x.Len() != y.Len() {
			return false
		}
		w.Enter(x.Len())
		defer w.Leave()
		for i, item := range x.Items() {
			if !w.equal(item, y.Items()[i]) {
				return false
			}
		}
		return true
	case *Dict:
		y, ok := b.(*Dict)
		if !ok || x.Len() != y.Len() {
			return false
		}
		w.Enter(x.Len())
		defer w.Leave()
		for _, key := range x.Keys() {
			if twin, found := y.Get(key); !found || !w.equal(x.At(key), twin) {
				return false
			}
		}
		return true
	case *big.Int:
		return IsNumber(b) && compareNumbers(a, b) == 0
	case Time:
		y, ok := b.(Time)
		return ok && x.Zoned == y.Zoned && x.At.Equal(y.At)
	}
	if _, ok := b.(*big.Int); ok {
		return w.equal(b, a)
	}
	return value.Equal(a, b)
}

// Order returns -1, 0 or 1 as a is below, level with or above b. It fails where Python cannot order them.
func Order(a, b Value) int {
	var w Walk
	return w.order(a, b)
}

func (w *Walk) order(a, b Value) int {
	if x, y := numeric(a), numeric(b); x != nil && y != nil {
		return compareNumbers(x, y)
	}
	switch x := a.(type) {
	case string:
		if y, ok := b.(string); ok {
			return strings.Compare(x, y)
		}
	case *Seq:
		if y, ok := b.(*Seq); ok && x.Kind == y.Kind {
			w.Enter(x.Len())
			defer w.Leave()
			for i := range min(len(x.Items()), len(y.Items())) {
				if !w.equal(x.At(i), y.At(i)) {
					return w.order(x.At(i), y.At(i))
				}
			}
			return cmp.Compare(x.Len(), y.Len())
		}
	case Time:
		if y, ok := b.(Time); ok {
			return cmp.Compare(x.since(y), 0)
		}
	case Duration:
		if y, ok := b.(Duration); ok {
			return cmp.Compare(x, y)
		}
	}
	Fail("cannot order '%s' and '%s'%s", TypeName(a), TypeName(b), conversionHint(a, b))
	return 0
}

func conversionHint(a, b Value) string {
	_, aIsText := a.(string)
	_, bIsText := b.(string)
	if aIsText && IsNumber(b) || bIsText && IsNumber(a) {
		return "; convert one with | int or | string"
	}
	return ""
}

func compareNumbers(a, b Value) int {
	x, xIsInt := a.(int64)
	y, yIsInt := b.(int64)
	switch {
	case xIsInt && yIsInt:
		return cmp.Compare(x, y)
	case isFloat(a) || isFloat(b):
		return cmp.Compare(Float(a), Float(b))
	}
	return Widen(a).Cmp(Widen(b))
}

func isFloat(v Value) bool {
	_, ok := v.(float64)
	return ok
}

// IsNaN reports whether v is the float that is not a number.
func IsNaN(v Value) bool {
	f, ok := v.(float64)
	return ok && math.IsNaN(f)
}

// Compare applies one of ==, !=, <, <=, >, >=, in and not in.
func Compare(op string, a, b Value) bool {
	switch op {
	case "==":
		return Equal(a, b)
	case "!=":
		return !Equal(a, b)
	case "in":
		return Contains(b, a)
	case "not in":
		return !Contains(b, a)
	}
	order := Order(a, b)
	if IsNaN(a) || IsNaN(b) {
		return false
	}
	return order < 0 && op[0] == '<' || order > 0 && op[0] == '>' || order == 0 && len(op) == 2
}

// Contains is Python's item in container.
func Contains(container, item Value) bool {
	switch c := Defined(container).(type) {
	case string:
		text, ok := Defined(item).(string)
		if !ok {
			Fail("only a string can be looked for in a string, not %s", TypeName(item))
		}
		return strings.Contains(c, text)
	case *Dict:
		if s, isSeq := item.(*Seq); isSeq && s.Kind == KindList || TypeName(item) == "dict" {
			Fail("a %s cannot be a key", TypeName(item))
		}
		return c.Has(item)
	case *Seq:
		if n, ok := item.(int64); ok && c.span != nil {
			offset := n - c.span.start
			return offset%c.span.step == 0 && offset/c.span.step >= 0 && offset/c.span.step < c.span.length
		}
	}
	return slices.ContainsFunc(Iterate(container), func(member Value) bool { return Equal(member, item) })
}

// Set holds distinct values. Its zero value is empty.
type Set struct {
	scalars map[Value]bool
	// others is bucketed by a digest that equal values share, to keep large sets of dictionaries linear.
	others map[uint64][]Value
}

// Has reports whether an equal value was added.
func (s *Set) Has(v Value) bool {
	if key, ok := scalarKey(v); ok {
		return s.scalars[key]
	}
	return slices.ContainsFunc(s.others[digest(v, 3)], func(member Value) bool { return Equal(member, v) })
}

// Add adds v, and reports whether it was new.
func (s *Set) Add(v Value) bool {
	if s.Has(v) {
		return false
	}
	if s.scalars == nil {
		s.scalars, s.others = map[Value]bool{}, map[uint64][]Value{}
	}
	if key, ok := scalarKey(v); ok {
		s.scalars[key] = true
	} else {
		sum := digest(v, 3)
		s.others[sum] = append(s.others[sum], v)
	}
	return true
}

// scalarKey gives 1, 1.0 and true the same key.
func scalarKey(v Value) (Value, bool) {
	if n := numeric(v); n != nil {
		v = n
	}
	if f, ok := v.(float64); ok && f == math.Trunc(f) && math.Abs(f) < 1<<63 {
		return int64(f), true
	}
	return v, isKey(v)
}

func digest(v Value, depth int) (sum uint64) {
	const prime = 1099511628211
	if key, ok := scalarKey(v); ok {
		for _, b := range []byte(Str(key)) {
			sum = (sum ^ uint64(b)) * prime
		}
	}
	if s, ok := v.(*Seq); ok && depth > 0 {
		for i := range min(s.Len(), 32) {
			sum = (sum ^ digest(s.At(i), depth-1)) * prime
		}
	}
	if d, ok := v.(*Dict); ok && depth > 0 && d.Len() <= 64 {
		for key, item := range d.All() {
			sum += (digest(key, 0) ^ digest(item, depth-1)) * prime
		}
	}
	return sum
}
