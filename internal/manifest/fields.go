package manifest

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"

	"kk.dev/kk/internal/suggest"
	"kk.dev/kk/internal/value"
)

// check returns every way in which v does not fit the Go type t. It never quotes a value, which may be a secret.
func (d *Document) check(v value.Value, t reflect.Type, path string) []error {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	var (
		fits   bool
		wanted string
	)
	switch kind := t.Kind(); {
	case v == nil:
		return nil
	case t == reflect.TypeFor[runtime.RawExtension]():
		_, fits = v.(*value.Map)
		wanted = "a mapping"
	case reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()):
		return nil
	case t == reflect.TypeFor[[]byte]():
		text, isText := v.(string)
		_, err := base64.StdEncoding.DecodeString(text)
		fits, wanted = isText && err == nil, "base64; plain text goes under stringData"
	case kind == reflect.Struct || kind == reflect.Map:
		if fields, ok := v.(*value.Map); ok {
			return d.checkFields(fields, t, path)
		}
		wanted = "a mapping"
	case kind == reflect.Slice:
		if items, ok := v.(value.List); ok {
			return d.checkItems(items, t.Elem(), path)
		}
		wanted = "a list"
	case kind == reflect.String:
		_, fits = v.(string)
		wanted = "text; put it in quotes"
		if strings.HasSuffix(path, ".inline") {
			wanted = "text; write `inline: |` above the plays"
		}
	case kind == reflect.Bool:
		_, fits = v.(bool)
		wanted = "true or false"
	default:
		_, fits = v.(int64)
		wanted = "a whole number"
	}
	if fits {
		return nil
	}
	return []error{value.Errorf(d.PosOf(path), "%s must be %s", path, wanted)}
}

func (d *Document) checkItems(items value.List, t reflect.Type, path string) (errs []error) {
	for i, item := range items {
		itemPath := fmt.Sprintf("%s[%d]", path, i)
		if fields, ok := item.(*value.Map); ok {
			d.lines[itemPath] = fields.Pos.Line
		}
		errs = append(errs, d.check(item, t, itemPath)...)
	}
	return errs
}

func (d *Document) checkFields(fields *value.Map, t reflect.Type, path string) (errs []error) {
	known := fieldsOf(t)
	for key, v := range fields.All() {
		name := value.String(key)
		fieldPath := strings.TrimPrefix(path+"."+name, ".")
		d.lines[fieldPath] = fields.KeyPos(key).Line
		fieldType, ok := known[name]
		if t.Kind() == reflect.Map {
			fieldType, ok = t.Elem(), true
		}
		if ok {
			errs = append(errs, d.check(v, fieldType, fieldPath)...)
			continue
		}
		names := slices.Sorted(maps.Keys(known))
		hint := suggest.Hint(name, names)
		if hint == "" {
			hint = "; the fields here are " + strings.Join(names, ", ")
		}
		errs = append(errs, value.Errorf(d.PosOf(fieldPath), "%s has no field %q%s", d.Kind.Kind, fieldPath, hint))
	}
	return errs
}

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
