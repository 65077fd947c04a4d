package value

import "slices"

// Truthy is Python's bool(v), for a plain value.
func Truthy(v Value) bool {
	switch v := v.(type) {
	case nil:
		return false
	case bool:
		return v
	case int64:
		return v != 0
	case float64:
		return v != 0
	case string:
		return v != ""
	case List:
		return len(v) > 0
	case *Map:
		return v.Len() > 0
	}
	return true
}

// Equal is Python's a == b, for plain values: 1, 1.0 and true are equal, and the order of a Map does not count.
func Equal(a, b Value) bool {
	switch a := widenBool(a).(type) {
	case int64:
		if f, ok := b.(float64); ok {
			return sameNumber(a, f)
		}
		return widenBool(b) == a
	case float64:
		if n, ok := widenBool(b).(int64); ok {
			return sameNumber(n, a)
		}
	case List:
		other, ok := b.(List)
		return ok && slices.EqualFunc(a, other, Equal)
	case *Map:
		other, ok := b.(*Map)
		if !ok || a.Len() != other.Len() {
			return false
		}
		for key, item := range a.All() {
			if twin, found := other.Get(key); !found || !Equal(item, twin) {
				return false
			}
		}
		return true
	}
	return a == b
}

func widenBool(v Value) Value {
	switch v {
	case true:
		return int64(1)
	case false:
		return int64(0)
	}
	return v
}

func sameNumber(n int64, f float64) bool { return float64(n) == f && f < 1<<63 && int64(f) == n }
