package py

import (
	"iter"
	"maps"
	"math/big"

	"kk.dev/kk/internal/value"
)

// Dict is a dictionary. Its zero value is empty.
type Dict struct {
	// entries may hold raw values; those wrapped so far are in wrapped.
	entries  *value.Map
	wrapped  map[Value]Value
	renderer Renderer
	// shared says that entries is somebody else's, to be copied before any change.
	shared bool
	// mapping, if set, is read instead of entries.
	mapping value.Mapping
}

// NewDict returns a Dict of alternating keys and values.
func NewDict(pairs ...Value) *Dict {
	d := &Dict{}
	for i := 0; i < len(pairs); i += 2 {
		d.Set(pairs[i], pairs[i+1])
	}
	return d
}

// WrapMapping returns a Dict that reads a mapping on demand.
func WrapMapping(mapping value.Mapping, renderer Renderer) *Dict {
	return &Dict{mapping: mapping, renderer: renderer}
}

// OnDemand reports whether d came from WrapMapping.
func (d *Dict) OnDemand() bool { return d.mapping != nil }

// isKey reports whether v can be the key of a value.Map.
func isKey(v Value) bool {
	switch v.(type) {
	case string, int64, bool, nil, float64:
		return true
	}
	return false
}

// keyed gives entries the keys that templates see: a key is never rendered, so a Template is its text.
func (d *Dict) keyed() *value.Map {
	for key := range d.entries.All() {
		if _, ok := key.(value.Template); ok {
			return d.rekey()
		}
	}
	return d.entries
}

func (d *Dict) rekey() *value.Map {
	entries := &value.Map{}
	for key, item := range d.entries.All() {
		if template, ok := key.(value.Template); ok {
			key = template.Text
		}
		entries.Set(key, item)
	}
	d.entries, d.shared = entries, false
	return entries
}

// Get returns the value of key, rendering only that one.
func (d *Dict) Get(key Value) (Value, bool) {
	if !isKey(Defined(key)) {
		return nil, false
	}
	if done, ok := d.wrapped[key]; ok {
		return done, true
	}
	item, found := d.Raw(key)
	if !found || d.mapping == nil && !isRaw(item) {
		return item, found
	}
	item = Wrap(item, d.renderer)
	if d.wrapped == nil {
		d.wrapped = map[Value]Value{}
	}
	d.wrapped[key] = item
	return item, true
}

// Raw returns the value of key as it is stored, which may be raw. The key must be a scalar.
func (d *Dict) Raw(key Value) (Value, bool) {
	name, isName := key.(string)
	if d.mapping == nil {
		if isName && d.shared {
			if _, isTemplate := value.Authored(name, value.Pos{}).(value.Template); isTemplate {
				return d.keyed().Get(key)
			}
		}
		item, found := d.entries.Get(key)
		if whole, _ := scalarKey(key); !found && whole != key {
			return d.entries.Get(whole) // 1.0 and true find the key 1.
		}
		return item, found
	}
	if !isName {
		return nil, false
	}
	item, found, err := d.mapping.Lookup(name)
	if err != nil {
		return &Marker{Err: err}, true
	}
	return item, found
}

// At returns the value of key, or nil.
func (d *Dict) At(key Value) Value {
	item, _ := d.Get(key)
	return item
}

// Has reports whether key is there, without rendering its value.
func (d *Dict) Has(key Value) bool {
	if !isKey(Defined(key)) {
		return false
	}
	_, found := d.Raw(key)
	return found
}

// Len returns the number of entries.
func (d *Dict) Len() int {
	if d.mapping != nil {
		return len(d.mapping.Keys())
	}
	return d.entries.Len()
}

// Keys returns the keys, in order, in a new slice.
func (d *Dict) Keys() []Value {
	if d.mapping != nil {
		return value.Of(d.mapping.Keys()).(value.List)
	}
	keys := make([]Value, 0, d.entries.Len())
	for key := range d.keyed().All() {
		keys = append(keys, key)
	}
	return keys
}

// Names returns the keys that are strings.
func (d *Dict) Names() []string {
	if d.mapping != nil {
		return d.mapping.Keys()
	}
	return d.entries.Names()
}

// All yields the entries, in order.
func (d *Dict) All() iter.Seq2[Value, Value] {
	return func(yield func(Value, Value) bool) {
		for _, key := range d.Keys() {
			if !yield(key, d.At(key)) {
				return
			}
		}
	}
}

// Values returns the values, in order, in a new slice.
func (d *Dict) Values() []Value {
	items := d.Keys()
	for i, key := range items {
		items[i] = d.At(key)
	}
	return items
}

// Pairs returns a (key, value) tuple for each entry, in a new slice.
func (d *Dict) Pairs() []Value {
	items := d.Keys()
	for i, key := range items {
		items[i] = NewTuple(key, d.At(key))
	}
	return items
}

// own makes entries safe to change.
func (d *Dict) own() {
	switch {
	case d.mapping != nil:
		entries := &value.Map{}
		for _, key := range d.Keys() {
			item, _ := d.Raw(key)
			entries.Set(key, item)
		}
		d.entries, d.mapping = entries, nil
	case d.shared || d.entries == nil:
		d.entries, d.shared = d.keyed().Clone(), false
	}
}

// Set adds or replaces an entry.
func (d *Dict) Set(key, item Value) {
	if n, ok := key.(*big.Int); ok {
		Fail("%s is too large to be a key", n)
	}
	if !isKey(Defined(key)) {
		Fail("a %s cannot be a key", TypeName(key))
	}
	d.own()
	delete(d.wrapped, key)
	d.entries.Set(key, item)
}

// Delete removes an entry.
func (d *Dict) Delete(key Value) {
	if d.Has(key) {
		d.own()
		delete(d.wrapped, key)
		d.entries.Delete(key)
	}
}

// Copy returns a shallow copy, rendering nothing.
func (d *Dict) Copy() *Dict {
	twin := *d
	twin.wrapped = maps.Clone(d.wrapped)
	if !d.shared {
		twin.entries = d.entries.Clone()
	}
	return &twin
}

// Update is dict.update and dict(): it adds a dictionary or a list of pairs, if given, and then the keywords.
func (d *Dict) Update(args Args) {
	if len(args.Positional) > 1 {
		Fail("expected one dictionary or list of pairs, got %d arguments", len(args.Positional))
	}
	for _, source := range args.Positional {
		if other, ok := source.(*Dict); ok {
			for key, item := range other.All() {
				d.Set(key, item)
			}
			continue
		}
		for _, entry := range Iterate(source) {
			pair := Iterate(entry)
			if len(pair) != 2 {
				Fail("expected pairs of key and value, got one of %d items", len(pair))
			}
			d.Set(pair[0], pair[1])
		}
	}
	for _, keyword := range args.Keywords {
		d.Set(keyword.Name, keyword.Value)
	}
}
