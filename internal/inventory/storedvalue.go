package inventory

import (
	"fmt"
	"math"
	"slices"

	"kk.dev/kk/internal/value"
	"kk.dev/kk/internal/vault"
)

type storedKind uint8

// These numbers are stored: add to the end.
const (
	storedNil storedKind = iota
	storedBool
	storedInt
	storedFloat
	storedString
	storedTemplate
	storedVault
	storedList
	storedMap
)

// storedValue is a raw value. A map's Items are its keys and values in turn, and a key's KeyLine is where it was written.
type storedValue struct {
	Kind    storedKind
	Number  int64
	Text    string
	Pos     value.Pos
	KeyLine int
	Items   []storedValue
}

func store(v value.Value) (s storedValue, err error) {
	switch v := v.(type) {
	case nil:
	case bool:
		if s.Kind = storedBool; v {
			s.Number = 1
		}
	case int64:
		s = storedValue{Kind: storedInt, Number: v}
	case float64:
		s = storedValue{Kind: storedFloat, Number: int64(math.Float64bits(v))}
	case string:
		s = storedValue{Kind: storedString, Text: v}
	case value.Template:
		s = storedValue{Kind: storedTemplate, Text: v.Text, Pos: v.Pos}
	case *vault.Value:
		s = storedValue{Kind: storedVault, Text: v.Ciphertext, Pos: v.Pos}
	case value.List:
		s = storedValue{Kind: storedList, Items: make([]storedValue, len(v))}
		for i := 0; err == nil && i < len(v); i++ {
			s.Items[i], err = store(v[i])
		}
	case *value.Map:
		if s.Kind = storedMap; v != nil {
			s.Pos = v.Pos
		}
		for key, item := range v.All() {
			pair, err := store(value.List{key, item})
			if err != nil {
				return s, err
			}
			pair.Items[0].KeyLine = v.KeyPos(key).Line
			s.Items = append(s.Items, pair.Items...)
		}
	default:
		err = fmt.Errorf("a value of type %T cannot be stored", v)
	}
	return s, err
}

func (s storedValue) restore(keys *vault.Keyring) value.Value {
	switch s.Kind {
	case storedBool:
		return s.Number != 0
	case storedInt:
		return s.Number
	case storedFloat:
		return math.Float64frombits(uint64(s.Number))
	case storedString:
		return s.Text
	case storedTemplate:
		return value.Template{Text: s.Text, Pos: s.Pos}
	case storedVault:
		return &vault.Value{Ciphertext: s.Text, Pos: s.Pos, Keys: keys}
	case storedList:
		list := make(value.List, len(s.Items))
		for i, item := range s.Items {
			list[i] = item.restore(keys)
		}
		return list
	case storedMap:
		return s.restoreMap(keys)
	}
	return nil
}

func (s storedValue) restoreMap(keys *vault.Keyring) *value.Map {
	m := &value.Map{Pos: s.Pos}
	for pair := range slices.Chunk(s.Items, 2) {
		if len(pair) == 2 && pair[0].Kind < storedList {
			m.SetAt(pair[0].restore(keys), pair[1].restore(keys), pair[0].KeyLine)
		}
	}
	return m
}
