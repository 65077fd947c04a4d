// Package valuecodec stores raw values without loss: order, types, stray bytes,
// which text is a template, and vault values still encrypted.
package valuecodec

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"kk.dev/kk/internal/value"
	"kk.dev/kk/internal/vault"
)

// Each value starts with one of these. They are stored: add to the end.
const (
	tagNil byte = iota
	tagFalse
	tagTrue
	tagInt
	tagFloat
	tagString
	tagTemplate
	tagVault
	tagList
	tagMap
)

// ErrDamaged means that data is not what Encode wrote.
var ErrDamaged = errors.New("a stored value is damaged")

// Encode stores a raw value. Any other Go type is a bug in the caller, and panics.
func Encode(v value.Value) []byte { return appendValue(nil, v) }

func appendValue(data []byte, v value.Value) []byte {
	switch v := value.Of(v).(type) {
	case nil:
		return append(data, tagNil)
	case bool:
		if v {
			return append(data, tagTrue)
		}
		return append(data, tagFalse)
	case int64:
		return binary.AppendVarint(append(data, tagInt), v)
	case float64:
		return binary.AppendVarint(append(data, tagFloat), int64(math.Float64bits(v)))
	case string:
		return appendText(append(data, tagString), v)
	case value.Template:
		return appendPos(appendText(append(data, tagTemplate), v.Text), v.Pos)
	case *vault.Value:
		return appendPos(appendText(append(data, tagVault), v.Ciphertext), v.Pos)
	case value.List:
		data = binary.AppendVarint(append(data, tagList), int64(len(v)))
		for _, item := range v {
			data = appendValue(data, item)
		}
		return data
	case *value.Map:
		data = binary.AppendVarint(append(data, tagMap), int64(v.Len()))
		for key, item := range v.All() {
			data = appendValue(appendValue(data, key), item)
		}
		return data
	default:
		panic(fmt.Sprintf("valuecodec: %T is not a value", v))
	}
}

func appendText(data []byte, text string) []byte {
	return append(binary.AppendVarint(data, int64(len(text))), text...)
}

func appendPos(data []byte, pos value.Pos) []byte {
	return binary.AppendVarint(appendText(data, pos.File), int64(pos.Line))
}

// Decode reads what Encode wrote. keys will open its vault values, and may be nil.
func Decode(data []byte, keys *vault.Keyring) (value.Value, error) {
	d := decoder{data: data, keys: keys}
	if v := d.value(); !d.damaged && len(d.data) == 0 {
		return v, nil
	}
	return nil, ErrDamaged
}

type decoder struct {
	data    []byte
	keys    *vault.Keyring
	damaged bool
}

func (d *decoder) fail() { d.data, d.damaged = nil, true }

func (d *decoder) number() int64 {
	n, size := binary.Varint(d.data)
	if size <= 0 {
		d.fail()
		return 0
	}
	d.data = d.data[size:]
	return n
}

// length is a count of things that each take at least a byte.
func (d *decoder) length() int {
	n := d.number()
	if n < 0 || n > int64(len(d.data)) {
		d.fail()
		return 0
	}
	return int(n)
}

func (d *decoder) text() string {
	n := d.length()
	text := string(d.data[:n])
	d.data = d.data[n:]
	return text
}

func (d *decoder) pos() value.Pos { return value.Pos{File: d.text(), Line: int(d.number())} }

func (d *decoder) value() value.Value {
	if len(d.data) == 0 {
		d.fail()
		return nil
	}
	tag := d.data[0]
	d.data = d.data[1:]
	switch tag {
	case tagNil:
		return nil
	case tagFalse, tagTrue:
		return tag == tagTrue
	case tagInt:
		return d.number()
	case tagFloat:
		return math.Float64frombits(uint64(d.number()))
	case tagString:
		return d.text()
	case tagTemplate:
		return value.Template{Text: d.text(), Pos: d.pos()}
	case tagVault:
		return &vault.Value{Ciphertext: d.text(), Pos: d.pos(), Keys: d.keys}
	case tagList:
		list := make(value.List, d.length())
		for i := range list {
			list[i] = d.value()
		}
		return list
	case tagMap:
		return d.mapping()
	}
	d.fail()
	return nil
}

func (d *decoder) mapping() *value.Map {
	m := value.NewMap()
	for range d.length() {
		key := d.value()
		if _, unhashable := key.(value.List); unhashable {
			d.fail()
			break
		}
		m.Set(key, d.value())
	}
	return m
}
