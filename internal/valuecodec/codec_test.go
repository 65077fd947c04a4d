package valuecodec

import (
	"bytes"
	"math"
	"reflect"
	"testing"

	"kk.dev/kk/internal/value"
	"kk.dev/kk/internal/vault"
)

func sample(keys *vault.Keyring) value.Value {
	pos := value.Pos{File: "/p/vars.yaml", Line: 7}
	return value.NewMap(
		"z", value.List{nil, true, false, int64(math.MinInt64), 1.0, math.Inf(-1), "\xff\x00", "{{ text }}"},
		int64(80), value.Template{Text: "{{ text }}", Pos: pos},
		"a", &vault.Value{Ciphertext: "$ANSIBLE_VAULT;1.1", Pos: pos, Keys: keys},
	)
}

func TestValuesComeBackExactly(t *testing.T) {
	keys := vault.NewKeyring("password")
	got, err := Decode(Encode(sample(nil)), keys)
	if err != nil || !reflect.DeepEqual(got, sample(keys)) {
		t.Fatalf("got %#v, %v", got, err)
	}
}

func TestEveryTruncationIsRefused(t *testing.T) {
	data := Encode(sample(nil))
	for n := range data {
		if v, err := Decode(data[:n], nil); err == nil {
			t.Errorf("%d of %d bytes gave %v", n, len(data), v)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(Encode(sample(nil)))
	f.Fuzz(func(t *testing.T, data []byte) {
		v, err := Decode(data, nil)
		if err != nil {
			return
		}
		again, err := Decode(Encode(v), nil)
		if err != nil || !bytes.Equal(Encode(again), Encode(v)) {
			t.Fatalf("%#v came back as %#v, %v", v, again, err)
		}
	})
}
