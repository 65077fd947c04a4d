package jinja_test

import (
	"testing"

	"kk.dev/kk/internal/value"
)

func BenchmarkTemplate(b *testing.B) {
	env := newEnv(b, read(b, "testdata/vars.yaml"))
	large := make(value.List, 10000)
	for i := range large {
		large[i] = value.NewMap("id", i)
	}
	env.Vars.(variables).Set("large", large)
	for name, source := range map[string]string{
		"comparison": "n == 8", "default": "missing | default(false) | bool", "attribute": "result.rc != 0 and word in letters",
	} {
		var raw value.Value = source
		b.Run("condition/"+name, func(b *testing.B) {
			for b.Loop() {
				if _, err := env.Condition(raw, here); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
	for name, source := range map[string]string{
		"text": "{{ url }}:{{ n }}/path", "10000 items": "{{ large }}", "loop of 10000": "{% for x in large %}id={{ x.id }}\n{% endfor %}",
	} {
		raw := value.Authored(source, here)
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if _, err := env.Resolve(raw); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
