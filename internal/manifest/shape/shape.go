// Package shape holds a value up against the Go type that it is to be decoded into.
package shape

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"kk.dev/kk/internal/suggest"
	"kk.dev/kk/internal/value"
)

// Text is what is Wanted of a value that YAML read as something else.
const Text = "text; put it in quotes"

// Misfit is one way in which a value does not fit. It never quotes the value, which may be a secret.
type Misfit struct {
	// Path is spelt as spec.hosts[0].name.
	Path string
	// Wanted follows "must be". It is empty for a field that the type lacks.
	Wanted string
	// Hint ends the message about such a field, and Meant is the path of the nearest one, if any is near.
	Hint, Meant string
}

// Check returns every way in which v, found at path, does not fit t.
func Check(v value.Value, t reflect.Type, path string) []Misfit {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	var (
		fits   bool
		wanted string
	)
	switch kind := t.Kind(); {
	case v == nil || kind == reflect.Interface:
		return nil
	case t == reflect.TypeFor[runtime.RawExtension]():
		_, fits = v.(*value.Map)
		wanted = "a mapping"
	case reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()):
		text, err := value.ToJSON(v)
		fits, wanted = err == nil && json.Unmarshal(text, reflect.New(t).Interface()) == nil, describe(t)
	case t == reflect.TypeFor[[]byte]():
		text, isText := v.(string)
		_, err := base64.StdEncoding.DecodeString(text)
		fits, wanted = isText && err == nil, "base64; plain text goes under stringData"
	case kind == reflect.Struct || kind == reflect.Map:
		if fields, ok := v.(*value.Map); ok {
			return checkFields(fields, t, path)
		}
		wanted = "a mapping"
	case kind == reflect.Slice:
		if items, ok := v.(value.List); ok {
			return checkItems(items, t.Elem(), path)
		}
		wanted = "a list"
	default:
		fits, wanted = checkScalar(v, reflect.Zero(t))
	}
	if fits {
		return nil
	}
	return []Misfit{{Path: path, Wanted: wanted}}
}

func describe(t reflect.Type) string {
	switch {
	case t == reflect.TypeFor[resource.Quantity]() || t == reflect.TypeFor[resource.QuantityValue]():
		return "a quantity, such as 500Mi"
	case t == reflect.TypeFor[metav1.Time]() || t == reflect.TypeFor[metav1.MicroTime]():
		return "a time in RFC 3339"
	case strings.HasSuffix(t.Name(), "Duration"):
		return "a duration with its unit, such as 30s or 5m"
	}
	return "a valid " + t.Name()
}

func checkScalar(v value.Value, zero reflect.Value) (fits bool, wanted string) {
	whole, isWhole := v.(int64)
	switch {
	case zero.Kind() == reflect.String:
		_, fits = v.(string)
		return fits, Text
	case zero.Kind() == reflect.Bool:
		_, fits = v.(bool)
		return fits, "true or false"
	case zero.CanFloat():
		_, fits = v.(float64)
		return fits || isWhole, "a number"
	case !isWhole:
		return false, "a whole number"
	case zero.CanUint():
		return whole >= 0 && !zero.OverflowUint(uint64(whole)), fmt.Sprintf("a whole number of %d bits, not negative", zero.Type().Bits())
	}
	return !zero.OverflowInt(whole), fmt.Sprintf("a whole number of %d bits", zero.Type().Bits())
}

func checkItems(items value.List, t reflect.Type, path string) (misfits []Misfit) {
	for i, item := range items {
		misfits = append(misfits, Check(item, t, fmt.Sprintf("%s[%d]", path, i))...)
	}
	return misfits
}

func checkFields(fields *value.Map, t reflect.Type, path string) (misfits []Misfit) {
	known := fieldsOf(t)
	for key, v := range fields.All() {
		name, isText := key.(string)
		fieldPath := Child(path, value.String(key))
		switch fieldType, ok := known[name]; {
		case t.Kind() == reflect.Map && !isText:
			misfits = append(misfits, Misfit{Path: fieldPath, Wanted: "named by text; put the key in quotes"})
		case t.Kind() == reflect.Map:
			misfits = append(misfits, Check(v, t.Elem(), fieldPath)...)
		case ok:
			misfits = append(misfits, Check(v, fieldType, fieldPath)...)
		default:
			names := slices.Sorted(maps.Keys(known))
			misfit := Misfit{Path: fieldPath, Hint: "; the fields here are " + strings.Join(names, ", ")}
			if nearest := suggest.Nearest(name, names); nearest != "" {
				misfit.Hint, misfit.Meant = suggest.Hint(name, names), Child(path, nearest)
			} else if len(names) > maxListed {
				misfit.Hint = ""
			}
			misfits = append(misfits, misfit)
		}
	}
	return misfits
}

// maxListed keeps a message from listing the kubelet's hundred fields.
const maxListed = 30

// Child returns the path of a field below path, which may be empty.
func Child(path, name string) string { return strings.TrimPrefix(path+"."+name, ".") }

func fieldsOf(t reflect.Type) map[string]reflect.Type {
	fields := map[string]reflect.Type{}
	if t.Kind() != reflect.Struct {
		return fields
	}
	for field := range t.Fields() {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name == "" && field.Anonymous {
			maps.Copy(fields, fieldsOf(field.Type))
		} else if name != "" && name != "-" {
			fields[name] = field.Type
		}
	}
	return fields
}
