package py

import (
	"unicode/utf8"

	"kk.dev/kk/internal/value"
)

// GetAttr is Jinja's v.name: an attribute or method, or failing that an item.
func GetAttr(v Value, name string) Value {
	if found, ok := Attribute(v, name); ok {
		return found
	}
	if d, ok := v.(*Dict); ok {
		if found, ok := d.Get(name); ok {
			return found
		}
	}
	return missing(v, name)
}

// GetItem is Jinja's v[key]: an item, or failing that an attribute or method.
func GetItem(v, key Value) Value {
	if _, ok := v.(*Marker); ok {
		return v
	}
	if found, ok := Item(v, key); ok {
		return found
	}
	if name, ok := key.(string); ok {
		if found, ok := Attribute(v, name); ok {
			return found
		}
	}
	return missing(v, key)
}

func missing(owner, key Value) Value {
	if _, ok := owner.(*Marker); ok {
		return owner
	}
	if _, ok := key.(*Marker); ok {
		return key
	}
	return &Marker{Owner: owner, Key: key}
}

// Item is Python's v[key].
func Item(v, key Value) (Value, bool) {
	if d, ok := v.(*Dict); ok {
		return d.Get(key)
	}
	if _, ok := key.(*Marker); ok {
		return nil, false
	}
	n, ok := numeric(key).(int64)
	if !ok {
		return nil, false
	}
	switch v := v.(type) {
	case *Seq:
		if i, ok := position(int(n), v.Len()); ok {
			return v.At(i), true
		}
	case string:
		if i, ok := position(int(n), utf8.RuneCountInString(v)); ok {
			return value.FromRunes(value.Runes(v)[i : i+1]), true
		}
	}
	return nil, false
}

// position resolves an index that may count from the end.
func position(index, length int) (int, bool) {
	if index < 0 {
		index += length
	}
	return index, index >= 0 && index < length
}

// Attribute is Python's getattr(v, name).
func Attribute(v Value, name string) (Value, bool) {
	var methods map[string]*Func
	switch self := v.(type) {
	case string:
		methods = stringMethods
	case *Dict:
		methods = dictMethods
	case *Seq:
		for i, field := range self.Fields {
			if field == name {
				return self.At(i), true
			}
		}
		if self.Kind == KindList || name == "index" || name == "count" {
			methods = listMethods
		}
	case int64:
		methods = intMethods
	case float64:
		methods = floatMethods
	case Object:
		return self.Attr(name)
	}
	return MethodOf(v, name, methods)
}

// MethodOf binds the function of that name to self, if there is one.
func MethodOf(self Value, name string, methods map[string]*Func) (Value, bool) {
	if f := methods[name]; f != nil {
		return &Method{Name: name, Func: f, Self: self}, true
	}
	return nil, false
}

// Slice is Python's v[start:stop:step], with nil for an absent part.
func Slice(v, start, stop, step Value) Value {
	switch v := v.(type) {
	case *Marker:
		return v
	case string:
		return value.FromRunes(cut(value.Runes(v), start, stop, step))
	case *Seq:
		kind := v.Kind
		if kind == KindRange {
			kind = KindList
		}
		return &Seq{Kind: kind, items: cut(v.Items(), start, stop, step)}
	}
	return Fail("'%s' object cannot be sliced", TypeName(v))
}

func cut[T any](items []T, start, stop, step Value) []T {
	stride := 1
	if step != nil {
		stride = max(min(Int(step), len(items)+1), -len(items)-1)
	}
	if stride == 0 {
		Fail("the step of a slice cannot be 0")
	}
	if stride == 1 {
		from := bound(start, 0, 0, len(items))
		to := max(from, bound(stop, len(items), 0, len(items)))
		return items[from:to:to]
	}
	var picked []T
	if stride > 0 {
		for i, to := bound(start, 0, 0, len(items)), bound(stop, len(items), 0, len(items)); i < to; i += stride {
			picked = append(picked, items[i])
		}
		return picked
	}
	for i, to := bound(start, len(items)-1, -1, len(items)), bound(stop, -1, -1, len(items)); i > to; i += stride {
		picked = append(picked, items[i])
	}
	return picked
}

// bound resolves one end of a slice, and clamps it between lowest and lowest+length.
func bound(end Value, absent, lowest, length int) int {
	if end == nil {
		return absent
	}
	i, _ := position(Int(end), length)
	return max(lowest, min(i, lowest+length))
}
