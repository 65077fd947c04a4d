package value

import (
	"bytes"
	"encoding/json"
	"math"
	"testing"
)

func TestRepr(t *testing.T) {
	for want, v := range map[string]Value{
		"[None, True, 1, 1.0, -0.0, 1e+16, 1e-05, 0.0001, inf]": List{nil, true, 1, 1.0, math.Copysign(0, -1), 1e16, 1e-5, 1e-4, math.Inf(1)},
		`{'a': "it's", 2: '\'"\n\x1b\udcff é\u200b'}`:           NewMap("a", "it's", int64(2), "'\"\n\x1b\xff é\u200b"),
		"[{}, [], '{{ x }}']":                                   List{(*Map)(nil), List(nil), Template{Text: "{{ x }}"}},
		"<struct { secret string }>":                            struct{ secret string }{"hidden"},
	} {
		if got := Repr(v); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestEqual(t *testing.T) {
	groups := []List{
		{int64(1), 1.0, true}, {int64(0), 0.0, false}, {nil}, {""}, {"1"}, {int64(1<<53 + 1)}, {float64(1 << 53)},
		{List{int64(1)}, List{1.0}}, {List{}}, {NewMap("a", 1, "b", 2), NewMap("b", 2.0, "a", 1)}, {NewMap("a", nil)}, {NewMap("b", nil)},
	}
	for i, group := range groups {
		for j, other := range groups {
			for _, a := range group {
				for _, b := range other {
					if Equal(a, b) != (i == j) {
						t.Errorf("Equal(%s, %s) is %t", Repr(a), Repr(b), i != j)
					}
				}
			}
		}
	}
}

func TestTruthy(t *testing.T) {
	for want, values := range map[bool]List{
		false: {nil, false, int64(0), 0.0, "", List{}, NewMap()},
		true:  {true, int64(-1), 0.5, "false", List{nil}, NewMap("a", nil)},
	} {
		for _, v := range values {
			if Truthy(v) != want {
				t.Errorf("Truthy(%s) is %t", Repr(v), !want)
			}
		}
	}
}

func TestJSONKeepsOrderTypesAndBytes(t *testing.T) {
	original := NewMap("z", List{int64(math.MaxInt64), 2.0, math.Inf(-1), nil}, "a", "\xff\x00\"é😀")
	data, err := ToJSON(original)
	if want := `{"z":[9223372036854775807,2.0,-Infinity,null],"a":"\udcff\u0000\"é😀"}`; string(data) != want {
		t.Fatalf("got %s (%v), want %s", data, err, want)
	}
	if back, err := FromJSON(data); Repr(back) != Repr(original) {
		t.Errorf("came back as %s (%v)", Repr(back), err)
	}
	var field struct{ M *Map }
	const text = `{"M":{"b":1,"a":2}}`
	if err := json.Unmarshal([]byte(text), &field); err != nil {
		t.Fatal(err)
	}
	if data, err := json.Marshal(field); string(data) != text {
		t.Errorf("encoding/json gave %s (%v)", data, err)
	}
}

func FuzzJSON(f *testing.F) {
	for _, seed := range []string{`{"a": [1, -2.5e3, "\ud83d\ude00\/", true, null]}`, `[1,]`, `{"a" 1}`, `01`, `1.`, `"\u12"`, `"\`, "\"\n\"", `-`, ``, `[] x`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		v, err := FromJSON(data)
		if err != nil {
			if json.Valid(data) && len(data) < maxJSONDepth {
				t.Fatalf("%q was refused: %v", data, err)
			}
			return
		}
		text, err := ToJSON(v)
		if back, _ := FromJSON(text); err != nil || Repr(back) != Repr(v) {
			t.Fatalf("%q came back as %s (%v)", data, Repr(back), err)
		}
		if json.Valid(text) && !json.Valid(data) && !bytes.Contains(data, []byte("NaN")) && !bytes.Contains(data, []byte("Infinity")) {
			t.Fatalf("%q was accepted", data)
		}
	})
}
