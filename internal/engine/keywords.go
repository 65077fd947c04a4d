package engine

import (
	"fmt"
	"strings"

	"kk.dev/kk/internal/jinja"
	"kk.dev/kk/internal/playbook"
	"kk.dev/kk/internal/value"
)

// keywords renders keywords, and keeps the first error.
type keywords struct {
	env *jinja.Env
	pos value.Pos
	err error
}

// value returns nil for a keyword that is not set, or is omitted.
func (k *keywords) value(raw value.Value) value.Value {
	if raw == nil || k.err != nil {
		return nil
	}
	if overriding, ok := raw.(playbook.Overriding); ok {
		if v := k.value(overriding.Own); v != nil {
			return v
		}
		return k.value(overriding.Outer)
	}
	v, err := k.env.Resolve(raw)
	if k.err = err; err != nil || v == jinja.Omit {
		return nil
	}
	return v
}

func converted[T any](k *keywords, name string, raw value.Value, fallback T, convert func(value.Value) (T, error)) T {
	v := k.value(raw)
	if v == nil {
		return fallback
	}
	result, err := convert(v)
	if err != nil {
		k.err = &value.Error{Pos: k.pos, Err: fmt.Errorf("`%s`: %w", name, err)}
		return fallback
	}
	return result
}

func (k *keywords) boolean(name string, raw value.Value, fallback bool) bool {
	return converted(k, name, raw, fallback, value.ToBool)
}

func (k *keywords) integer(name string, raw value.Value, fallback int) int {
	return converted(k, name, raw, fallback, value.ToInt)
}

func (k *keywords) number(name string, raw value.Value, fallback float64) float64 {
	return converted(k, name, raw, fallback, value.ToFloat)
}

func (k *keywords) text(name string, raw value.Value, fallback string) string {
	return converted(k, name, raw, fallback, value.ToString)
}

func (k *keywords) choice(name string, raw value.Value, fallback string, check func(value.Value) error) string {
	return converted(k, name, raw, fallback, func(v value.Value) (string, error) {
		return strings.TrimPrefix(value.String(v), "ansible.builtin."), check(v)
	})
}
