package jinja_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"kk.dev/kk/internal/jinja"
	"kk.dev/kk/internal/value"
	"kk.dev/kk/internal/vault"
)

// expect compares the outcome of each source with what it should be.
func expect(t *testing.T, env *jinja.Env, cases map[string]string) {
	t.Helper()
	for source, want := range cases {
		result, err := evaluate(env, source)
		if got := outcome(result, err); got != want {
			t.Errorf("%s\n got %s (%v)\nwant %s", source, got, err, want)
		}
	}
}

// docs/templates.md lists these. In each, ansible-core 2.20.3 fails or gives something else.
func TestKnownDifferences(t *testing.T) {
	expect(t, newEnv(t, read(t, "testdata/vars.yaml")), map[string]string{
		"{{ range(3) }}":                            "[0,1,2]",
		"{{ 'a' if false }}":                        `""`,
		"{{ sparse | to_json }}":                    `"{\"a\": 1, \"c\": [1]}"`,
		"{{ (partly | combine({'x': 2})).good }}":   "1",
		"{{ 2 ** 64 }}":                             `"18446744073709551616"`,
		"{{ '2020-01-02 03:04:05' | to_datetime }}": `"2020-01-02 03:04:05"`,
		"{{ letters | union(['z', 'b']) }}":         `["b","A","c","a","z"]`,
		"{{ [xs, xs] | to_yaml }}":                  `"- [1, 2, 3, 4, 5]\n- [1, 2, 3, 4, 5]\n"`,
		"{{ '<' | e | e }}":                         `"&amp;lt;"`,
		"{{ 'é'.encode() | length }}":               "1",
		"when: '{{' in word":                        "false",
		"x{{ d.items }}":                            "error",
		"when: {{ word }}":                          "error",
		"{{ people | groupby('shell', default='sh') | map('first') }}":                     `["sh","zsh"]`,
		"{% macro m(l) %}{{ l.append(1) }}{% endmacro %}{% set l = [] %}{{ m(l) }}{{ l }}": "[1]",
		"{% set a = small | combine({}) %}{% set _ = a.update(z=1) %}{{ small | length }}": "2",
	})
}

func TestPlainValuesAreNotCopied(t *testing.T) {
	list, dict := value.List{value.NewMap("a", 1), "b"}, value.NewMap("a", value.List{"b"})
	env := &jinja.Env{Vars: variables{value.NewMap("list", list, "dict", dict)}}
	for _, raw := range []value.Value{list, value.Template{Text: "{{ list }}"}, value.Template{Text: "{{ list | default([]) }}"}} {
		if got, err := env.Resolve(raw); err != nil || &got.(value.List)[0] != &list[0] {
			t.Errorf("%v was copied (%v)", raw, err)
		}
	}
	got, err := env.Resolve(value.NewMap("plain", dict, "rendered", value.Template{Text: "{{ dict }}"}))
	if err != nil || got.(*value.Map).At("plain") != dict || got.(*value.Map).At("rendered") != dict {
		t.Errorf("a map was copied (%v)", err)
	}
}

func TestResolveLeavesKeysAsWritten(t *testing.T) {
	key := value.Template{Text: "{{ k }}"}
	raw := value.NewMap(key, value.NewMap(key, key), "gone", value.Template{Text: "{{ omit }}"})
	if got := outcome(newEnv(t, "k: name").Resolve(raw)); got != `{"{{ k }}":{"{{ k }}":"name"}}` {
		t.Errorf("got %s", got)
	}
}

func TestVariablesMayChangeBetweenCalls(t *testing.T) {
	vars := value.NewMap("a", value.Template{Text: "{{ b }}"})
	env := &jinja.Env{Vars: variables{vars}}
	for i := range 3 {
		vars.Set("b", value.List{int64(i)})
		if got, err := env.Eval("a[0]", here); got != int64(i) {
			t.Errorf("got %v (%v), want %d", got, err, i)
		}
	}
}

func TestChangesNeverReachSharedValues(t *testing.T) {
	spare := append(make(value.List, 0, 8), int64(2), int64(1))
	vars := variables{value.NewMap("xs", spare, "d", value.NewMap("k", spare))}
	var group sync.WaitGroup
	for i := range 4 {
		group.Go(func() {
			source := fmt.Sprintf("{%% set _ = [xs.append(%d), xs.sort(), d.k.pop(), d.k.append(9), d.update(z=1)] %%}{{ [xs | length, d] }}", i)
			expect(t, &jinja.Env{Vars: vars}, map[string]string{source: `[3,{"k":[2,9],"z":1}]`})
		})
	}
	group.Wait()
	if got := value.Repr(value.List{vars.Map, spare[:3]}); got != "[{'xs': [2, 1], 'd': {'k': [2, 1]}}, [2, 1, None]]" {
		t.Errorf("the variables became %s", got)
	}
}

// hosts is hostvars: it makes a new Env for a host each time, as the engine may.
type hosts map[string]*value.Map

func (h hosts) Keys() []string { return []string{"a", "b"} }

func (h hosts) Lookup(name string) (value.Value, bool, error) {
	if h[name] == nil {
		return nil, false, nil
	}
	return jinja.Bind(h.env(name)), true, nil
}

func (h hosts) env(name string) *jinja.Env {
	vars := h[name].Clone()
	vars.Set("hostvars", h)
	return &jinja.Env{Vars: variables{vars}}
}

func TestBindRendersInTheOtherEnv(t *testing.T) {
	template := func(text string) value.Value { return value.Template{Text: text} }
	all := hosts{
		"a": value.NewMap("id", 1, "label", template("n{{ id }}"), "loop", template("{{ hostvars.b.loop }}")),
		"b": value.NewMap("id", 2, "label", template("n{{ id }}"), "loop", template("{{ hostvars.a.loop }}"), "deep", value.List{template("{{ id }}")}),
	}
	expect(t, all.env("a"), map[string]string{
		"{{ [label, hostvars.b.label, hostvars['b'].deep] }}":                    `["n1","n2",[2]]`,
		"{{ hostvars | map('extract', hostvars, 'label') }}":                     `["n1","n2"]`,
		"{{ hostvars.values() | selectattr('deep', 'defined') | length }}":       "1",
		"{{ [hostvars | length, 'b' in hostvars, hostvars.c.id | default(0)] }}": "[2,true,0]",
		"{{ (hostvars.b | combine({'id': 5})).label }}":                          `"n2"`,
		"{{ loop }}":     "error",
		"{{ hostvars }}": "error",
	})
}

func TestLookups(t *testing.T) {
	var warnings []string
	env := newEnv(t, "name: x\nagain: \"{{ lookup('vars', 'again') }}\"\nfiles: ['{{ missing }}', '{{ name }}']")
	env.Warn = func(text string) { warnings = append(warnings, text) }
	env.Lookup = func(name string, terms value.List, options *value.Map) (value.List, error) {
		switch name {
		case "fail":
			return nil, errors.New("no such thing")
		case "options":
			return value.List{options}, nil
		case "vars":
			raw, found, _ := env.Vars.Lookup(terms[0].(string))
			if !found {
				return nil, fmt.Errorf("it is %w", jinja.ErrUndefined)
			}
			v, err := env.Resolve(raw)
			return value.List{v}, err
		}
		return terms, nil
	}
	expect(t, env, map[string]string{
		"{{ [lookup('list'), lookup('list', 1), lookup('list', 'a', 'b'), lookup('list', 'a', 2)] }}": `[[],1,"a,b",["a",2]]`,
		"{{ [query('list', 'a'), q('list'), lookup('list', 'a', wantlist=true)] }}":                   `[["a"],[],["a"]]`,
		"{{ lookup('ansible.builtin.options', a=(1,), errors='ignore', b=omit) }}":                    `{"a":[1]}`,
		"{{ [lookup('fail', errors='ignore'), query('fail', errors='warn')] }}":                       "[null,[]]",
		"{{ lookup('list', '{{ name }}.txt') }}":                                                      `"x.txt"`,
		"{{ lookup('list', '{' ~ '{ name }}') }}":                                                     `"{{ name }}"`,
		"{{ query('first_found', files, missing, {'files': files}) }}":                                `[["x"],{"files":["x"]}]`,
		"{{ lookup('list', files) }}":                                                                 "undefined",
		"{{ lookup('vars', 'nope') | default(1) }}":                                                   "1",
		"{{ lookup('fail') | default(1) }}":                                                           "error",
		"{{ lookup('list', errors='quiet') }}":                                                        "error",
		"{{ again }}":                                                                                 "error",
	})
	if want := []string{"play.yaml:10: lookup fail: no such thing"}; !slices.Equal(warnings, want) {
		t.Errorf("warnings are %q", warnings)
	}
	if got := outcome(env.ResolveDefined(value.Template{Text: "{{ files }}"})); got != `["x"]` {
		t.Errorf("ResolveDefined gave %s", got)
	}
}

// A run that is resumed must see what the first one saw, whatever has changed since.
func TestImpureResultsReplay(t *testing.T) {
	file := filepath.Join(t.TempDir(), "a.txt")
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("KK_TEST", "first")
	const source = `{{ [now(), '%s' | strftime, 1000000000 | random, range(20) | shuffle, 'a' | password_hash('md5'), 'a' | vault('k'),
		file is file, file is exists, file | fileglob, '$KK_TEST' | expandvars] }}`
	var journal value.List
	env := &jinja.Env{Vars: variables{value.NewMap("file", file)}}
	env.Impure = func(compute func() (value.Value, error)) (value.Value, error) {
		v, err := compute()
		journal = append(journal, v)
		return v, err
	}
	first := outcome(evaluate(env, source))
	if len(journal) != 10 || !value.IsPlain(journal) || !strings.HasSuffix(first, `true,true,["`+file+`"],"first"]`) {
		t.Fatalf("%s journalled %s", first, value.Repr(journal))
	}
	t.Setenv("KK_TEST", "second")
	if err := os.Remove(file); err != nil {
		t.Fatal(err)
	}
	env.Impure = func(func() (value.Value, error)) (next value.Value, _ error) {
		next, journal = journal[0], journal[1:]
		return next, nil
	}
	expect(t, env, map[string]string{source: first})
}

func TestVaultedVariables(t *testing.T) {
	ciphertext, err := new(jinja.Env).Eval("'secret' | vault('key')", here)
	if err != nil {
		t.Fatal(err)
	}
	open, locked := &vault.Value{Ciphertext: ciphertext.(string), Keys: vault.NewKeyring("key")}, &vault.Value{Ciphertext: ciphertext.(string)}
	expect(t, &jinja.Env{Vars: variables{value.NewMap("a", open, "d", value.NewMap("locked", locked, "plain", 1))}}, map[string]string{
		"{{ [a | upper, d.plain] }}": `["SECRET",1]`,
		"{{ [a is vault_encrypted, d.locked is vault_encrypted, d.plain is vault_encrypted] }}": "[true,true,false]",
		"{{ d.locked | default('hidden') }}":                                                    "error",
	})
}

func TestRenderFile(t *testing.T) {
	env := newEnv(t, "a: 1\nb: '{{ a }}'")
	options := jinja.Options{TrimBlocks: true, LstripBlocks: true, NewlineSequence: "\r\n", VariableStart: "<<", VariableEnd: ">>"}
	for text, want := range map[string]string{
		"  {% if true %}\n<< b >> {{ b }}\n  {% endif %}\nend\n": "2 {{ b }}\r\nend\r\n",
		"no syntax\r\nstays\n":     "no syntax\r\nstays\n",
		"\xff<< '\xfe' | upper >>": "\xff\xfe",
	} {
		if got, err := env.RenderFile(text, "f.j2", options, value.NewMap("a", 2)); got != want {
			t.Errorf("%q gave %q (%v), want %q", text, got, err, want)
		}
	}
	if got := outcome(env.EvalFile("{{ [b] }}\n", "f.j2", jinja.Options{}, nil)); got != "[1]" {
		t.Errorf("EvalFile gave %s", got)
	}
}
