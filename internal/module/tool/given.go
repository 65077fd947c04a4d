package tool

import (
	"reflect"
	"strings"

	"kk.dev/kk/internal/value"
)

// Given returns, by name, the arguments of a struct that have a value. It serves
// modules that copy dozens of them to a file. Fields are strings, pointers or []string.
func Given[A any](args A) map[string]value.Value {
	given := map[string]value.Value{}
	for field, v := range reflect.ValueOf(args).Fields() {
		if name, _, _ := strings.Cut(field.Tag.Get("arg"), ","); !v.IsZero() {
			given[name] = value.Of(reflect.Indirect(v).Interface())
		}
	}
	return given
}
