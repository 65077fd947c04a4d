package value

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// The To functions convert a plain value as Ansible converts arguments and keywords.

// ToString gives a value's text.
func ToString(v Value) (string, error) { return String(v), nil }

// ToBool accepts booleans, 0, 1, and the words that Ansible takes for them.
func ToBool(v Value) (bool, error) {
	if truth, ok := v.(bool); ok {
		return truth, nil
	}
	switch strings.ToLower(strings.TrimSpace(String(v))) {
	case "y", "yes", "on", "1", "1.0", "true", "t":
		return true, nil
	case "n", "no", "off", "0", "0.0", "false", "f":
		return false, nil
	}
	return false, fmt.Errorf("%s is not a boolean", Repr(v))
}

// ToInt accepts whole numbers, and text that spells one.
func ToInt(v Value) (int, error) {
	if n, ok := v.(int64); ok {
		return int(n), nil
	}
	if f, err := ToFloat(v); err == nil && f == math.Trunc(f) && math.Abs(f) <= 1<<53 {
		return int(f), nil
	}
	return 0, fmt.Errorf("%s is not an integer", Repr(v))
}

// ToFloat accepts numbers, and text that spells one.
func ToFloat(v Value) (float64, error) {
	switch v := v.(type) {
	case int64:
		return float64(v), nil
	case float64:
		return v, nil
	case string:
		if f, err := strconv.ParseFloat(strings.TrimSpace(v), 64); err == nil {
			return f, nil
		}
	}
	return 0, fmt.Errorf("%s is not a number", Repr(v))
}

// ToList accepts a list, text with commas between the items, or a lone number.
func ToList(v Value) (List, error) {
	switch v := v.(type) {
	case List:
		return v, nil
	case string:
		if v == "" {
			return List{}, nil
		}
		return Of(strings.Split(v, ",")).(List), nil
	case int64, float64, bool:
		return List{String(v)}, nil
	}
	return nil, fmt.Errorf("%s is not a list", Repr(v))
}

// ToStrings is ToList, with each item as text.
func ToStrings(v Value) ([]string, error) { return toSlice(v, ToString) }

// ToInts is ToList, with each item as an integer.
func ToInts(v Value) ([]int, error) { return toSlice(v, ToInt) }

func toSlice[T any](v Value, convert func(Value) (T, error)) ([]T, error) {
	list, err := ToList(v)
	items := make([]T, len(list))
	for i := 0; err == nil && i < len(list); i++ {
		items[i], err = convert(list[i])
	}
	return items, err
}

// ToMap accepts a mapping.
func ToMap(v Value) (*Map, error) {
	if m, ok := v.(*Map); ok {
		return m, nil
	}
	return nil, fmt.Errorf("%s is not a mapping", Repr(v))
}

// IsPlain reports whether v holds nothing that is still to be rendered or resolved.
func IsPlain(v Value) bool {
	switch v := v.(type) {
	case nil, bool, int64, float64, string:
	case List:
		for _, item := range v {
			if !IsPlain(item) {
				return false
			}
		}
	case *Map:
		for key, item := range v.All() {
			if !IsPlain(key) || !IsPlain(item) {
				return false
			}
		}
	default:
		return false
	}
	return true
}
