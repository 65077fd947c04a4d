package jinja_test

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"kk.dev/kk/internal/jinja"
	"kk.dev/kk/internal/jinja/library"
	"kk.dev/kk/internal/jinja/syntax"
	"kk.dev/kk/internal/value"
)

// sealedEnv keeps random templates away from the file system.
func sealedEnv(t testing.TB) *jinja.Env {
	env := newEnv(t, read(t, "testdata/vars.yaml"))
	env.Impure = func(func() (value.Value, error)) (value.Value, error) { return nil, errors.New("sealed") }
	return env
}

func mustBehave(t *testing.T, env *jinja.Env, source string) {
	t.Helper()
	jinja.Check(value.Template{Text: source}, nil)
	result, err := evaluate(env, source)
	if got := outcome(result, err); got == "crash" || got == "not plain" || err != nil && !errors.As(err, new(*value.Error)) {
		t.Errorf("%s: %s: %v", source, got, err)
	}
}

func FuzzTemplate(f *testing.F) {
	for _, r := range recordings(f) {
		if !strings.Contains(r.source, "password_hash") {
			f.Add(r.source)
		}
	}
	env := sealedEnv(f)
	f.Fuzz(func(t *testing.T, source string) { mustBehave(t, env, source) })
}

// Every function is given arguments of every type, right or wrong.
func TestNoArgumentCrashes(t *testing.T) {
	env := sealedEnv(t)
	random := rand.New(rand.NewPCG(1, 2))
	operands := strings.Split(`0;1;-1;3;1.5;-9223372036854775807 - 1;9223372036854775807;2**70;'nan' | float;'';'a';'é b';'%s{}';'1.2';'10.0.0.0/8';'/a';`+
		`none;true;[];[[]];xs;letters;people;holes;(1, 'a');{};small;partly;range(3);missing;omit;(1 if false);namespace();range;`+
		`'2020-01-01 00:00:00' | to_datetime`, ";")
	pick := func() string { return "(" + operands[random.IntN(len(operands))] + ")" }
	var calls []string
	for _, name := range library.Names(syntax.UseFilter) {
		if !strings.Contains(name, ".") && name != "password_hash" && !strings.HasSuffix(name, "vault") {
			calls = append(calls, " | "+name)
		}
	}
	for _, name := range library.Names(syntax.UseTest) {
		if name[0] >= 'a' {
			calls = append(calls, " is "+name)
		}
	}
	for name := range strings.FieldsSeq("split rsplit center zfill find count startswith replace format expandtabs join strip insert pop index sort get update setdefault strftime") {
		calls = append(calls, "."+name)
	}
	for _, call := range calls {
		for _, operand := range operands {
			args := make([]string, random.IntN(4))
			for i := range args {
				args[i] = pick()
			}
			mustBehave(t, env, "{{ ("+operand+")"+call+"("+strings.Join(args, ", ")+") }}")
		}
	}
	for op := range strings.FieldsSeq("+ - * / // % ** ~ == < in") {
		for range 200 {
			mustBehave(t, env, "{{ "+pick()+" "+op+" "+pick()+" }}{{ "+pick()+"["+pick()+":"+pick()+"] }}")
		}
	}
}

// Pieces of the recorded templates are spliced together, which finds more than random bytes do in the same time.
func TestSplicedTemplatesDoNotCrash(t *testing.T) {
	env, random := sealedEnv(t), rand.New(rand.NewPCG(3, 4))
	sources := slices.DeleteFunc(recordings(t), func(r recording) bool {
		return strings.Contains(r.source, "password_hash") || strings.Contains(r.source, "vault")
	})
	cut := func() (before, piece, after string) {
		source := sources[random.IntN(len(sources))].source
		start := random.IntN(len(source))
		end := min(len(source), start+random.IntN(6))
		return source[:start], source[start:end], source[end:]
	}
	for range 10_000 {
		before, _, after := cut()
		_, piece, _ := cut()
		mustBehave(t, env, before+piece+after)
	}
}
