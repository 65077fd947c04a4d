package manifest

import "kk.dev/kk/internal/value"

// Authored returns plain variables from an object as an author's: their text may be templates.
func Authored(vars *value.Map, file string) *value.Map {
	if vars == nil {
		return nil
	}
	return mapScalars(vars, func(v value.Value, line int) value.Value {
		if text, ok := v.(string); ok {
			return value.Authored(text, value.Pos{File: file, Line: line})
		}
		return v
	}).(*value.Map)
}

func plain(v value.Value, _ int) value.Value {
	switch v := v.(type) {
	case value.Template:
		return v.Text
	case value.Deferred:
		// Only variables take a mapping in place of any value, so a vault is refused elsewhere.
		return value.NewMap()
	}
	return v
}

// mapScalars copies v, with its lines, and with convert applied to all that is not a list or mapping.
func mapScalars(v value.Value, convert func(scalar value.Value, line int) value.Value) value.Value {
	var walk func(v value.Value, line int) value.Value
	walk = func(v value.Value, line int) value.Value {
		switch v := v.(type) {
		case value.List:
			items := make(value.List, len(v))
			for i, item := range v {
				items[i] = walk(item, line)
			}
			return items
		case *value.Map:
			fields := &value.Map{Pos: v.Pos}
			for key, item := range v.All() {
				line := v.KeyPos(key).Line
				fields.SetAt(key, walk(item, line), line)
			}
			return fields
		}
		return convert(v, line)
	}
	return walk(v, 0)
}
