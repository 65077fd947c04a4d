package module

import (
	"reflect"

	"kk.dev/kk/internal/value"
)

// argKind converts a plain value to the Go type of an argument's field.
type argKind struct {
	name    string
	convert func(value.Value) (any, error)
}

func kindFor[T any](name string, convert func(value.Value) (T, error)) argKind {
	return argKind{name, func(v value.Value) (any, error) { return convert(v) }}
}

var kinds = map[reflect.Type]argKind{
	reflect.TypeFor[string]():      kindFor("string", value.ToString),
	reflect.TypeFor[bool]():        kindFor("boolean", value.ToBool),
	reflect.TypeFor[int]():         kindFor("integer", value.ToInt),
	reflect.TypeFor[float64]():     kindFor("number", value.ToFloat),
	reflect.TypeFor[[]string]():    kindFor("list of strings", value.ToStrings),
	reflect.TypeFor[[]int]():       kindFor("list of integers", value.ToInts),
	reflect.TypeFor[value.List]():  kindFor("list", value.ToList),
	reflect.TypeFor[*value.Map]():  kindFor("mapping", value.ToMap),
	reflect.TypeFor[value.Value](): kindFor("any", func(v value.Value) (value.Value, error) { return v, nil }),
}

func kindOf(t reflect.Type) argKind {
	if kind, ok := kinds[t]; ok {
		return kind
	}
	if t.Kind() == reflect.Pointer {
		return kindOf(t.Elem())
	}
	panic("module: an argument cannot be of type " + t.String())
}
