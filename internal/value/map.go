package value

import (
	"iter"
	"maps"
	"slices"
)

// indexFrom is the size at which a hash lookup beats a scan.
const indexFrom = 9

// Map is a mapping that keeps insertion order. Keys are scalars. A nil *Map reads as empty.
type Map struct {
	// Pos is where the mapping starts, if it was read from a file.
	Pos     Pos
	entries []entry
	index   map[Value]int
}

type entry struct {
	key, value Value
	line       int
}

// NewMap returns a Map of alternating keys and values, each passed through Of.
func NewMap(pairs ...Value) *Map {
	m := &Map{entries: make([]entry, 0, len(pairs)/2)}
	for i := 0; i < len(pairs); i += 2 {
		m.Set(pairs[i], pairs[i+1])
	}
	return m
}

// Of turns the Go types that code produces most (int, []string) into values.
func Of(v Value) Value {
	switch v := v.(type) {
	case int:
		return int64(v)
	case []Value:
		return List(v)
	case []string:
		list := make(List, len(v))
		for i, s := range v {
			list[i] = s
		}
		return list
	}
	return v
}

func (m *Map) find(key Value) int {
	switch {
	case m == nil:
	case m.index != nil:
		if i, ok := m.index[key]; ok {
			return i
		}
	default:
		for i := range m.entries {
			if m.entries[i].key == key {
				return i
			}
		}
	}
	return -1
}

// Len returns the number of entries.
func (m *Map) Len() int {
	if m == nil {
		return 0
	}
	return len(m.entries)
}

// Get returns the value of key, and whether it is there.
func (m *Map) Get(key Value) (Value, bool) {
	if i := m.find(key); i >= 0 {
		return m.entries[i].value, true
	}
	return nil, false
}

// At returns the value of key, or nil.
func (m *Map) At(key Value) Value {
	v, _ := m.Get(key)
	return v
}

// Has reports whether key is there.
func (m *Map) Has(key Value) bool { return m.find(key) >= 0 }

// Set adds or replaces key, passing v through Of.
func (m *Map) Set(key, v Value) { m.SetAt(key, v, 0) }

// SetAt is Set for a key that was read from the given line of the map's file.
func (m *Map) SetAt(key, v Value, line int) {
	e := entry{key, Of(v), line}
	if i := m.find(key); i >= 0 {
		m.entries[i] = e
		return
	}
	m.entries = append(m.entries, e)
	if m.index != nil {
		m.index[key] = len(m.entries) - 1
	} else {
		m.reindex()
	}
}

func (m *Map) reindex() {
	m.index = nil
	if len(m.entries) >= indexFrom {
		m.index = make(map[Value]int, len(m.entries))
		for i, e := range m.entries {
			m.index[e.key] = i
		}
	}
}

// Delete removes key.
func (m *Map) Delete(key Value) {
	if i := m.find(key); i >= 0 {
		m.entries = slices.Delete(m.entries, i, i+1)
		m.reindex()
	}
}

// Update sets every entry of other.
func (m *Map) Update(other *Map) {
	for key, v := range other.All() {
		m.Set(key, v)
	}
}

// KeyPos returns where key was written, or else where the map was.
func (m *Map) KeyPos(key Value) Pos {
	if m == nil {
		return Pos{}
	}
	if i := m.find(key); i >= 0 && m.entries[i].line > 0 {
		return Pos{File: m.Pos.File, Line: m.entries[i].line}
	}
	return m.Pos
}

// All yields the entries in order.
func (m *Map) All() iter.Seq2[Value, Value] {
	return func(yield func(Value, Value) bool) {
		for i := range m.Len() {
			if !yield(m.entries[i].key, m.entries[i].value) {
				return
			}
		}
	}
}

// Names returns the keys that are strings, in order.
func (m *Map) Names() []string {
	names := make([]string, 0, m.Len())
	for key := range m.All() {
		if name, ok := key.(string); ok {
			names = append(names, name)
		}
	}
	return names
}

// Clone returns a shallow copy that the caller may change.
func (m *Map) Clone() *Map {
	if m == nil {
		return &Map{}
	}
	return &Map{Pos: m.Pos, entries: slices.Clone(m.entries), index: maps.Clone(m.index)}
}
