package jinja_test

import (
	"errors"
	"strings"
	"testing"

	"kk.dev/kk/internal/jinja"
	"kk.dev/kk/internal/value"
)

const errorVars = `port: 80
url: "http://{{ authority }}"
authority: "h:{{ prot }}"
d: {name: a, bad: "{{ nowhere }}"}
text: |
  one
  {{ 1 + port | string }}
a: "{{ b }}"
b: "{{ a }}"
`

func TestErrorsSayWhatAndWhere(t *testing.T) {
	env := newEnv(t, errorVars)
	for source, want := range map[string]string{
		"{{ prot }}":                   `play.yaml:10: 'prot' is undefined; did you mean "port"?`,
		"a\n{{ 1 +\n prot }}":          `play.yaml:12: 'prot' is undefined; did you mean "port"?`,
		"{% set mine = 1 %}{{ mien }}": `play.yaml:10: 'mien' is undefined; did you mean "mine"?`,
		"{{ url }}":                    `vars.yaml:3: 'prot' is undefined; did you mean "port"? (needed by authority at vars.yaml:2, needed by url at play.yaml:10)`,
		"{{ d }}":                      `vars.yaml:4: 'nowhere' is undefined (used at play.yaml:10)`,
		"{{ d.nmae | upper }}":         `play.yaml:10: object of type 'dict' has no attribute 'nmae'; did you mean "name"?`,
		"{{ [1][2] }}":                 `play.yaml:10: object of type 'list' has no item 2`,
		"{{ text }}":                   `vars.yaml:7: cannot apply + to 'int' and 'str'; convert one with | int or | string (needed by text at play.yaml:10)`,
		"{{ a }}":                      `vars.yaml:8: recursive loop: '{{ b }}' needs its own value (needed by a at vars.yaml:9, needed by b at vars.yaml:8, needed by a at play.yaml:10)`,
		"{{ port | length }}":          `play.yaml:10: filter length: object of type 'int' has no length`,
		"{{ [1] | map('length') }}":    `play.yaml:10: filter length: object of type 'int' has no length`,
		"{{ 'a' | indent(wdith=1) }}":  `play.yaml:10: filter indent: has no argument "wdith"; did you mean "width"?`,
		"{{ d.keys }}":                 `play.yaml:10: keys is a method, not a value: write keys() to call it, or ['keys'] for the key of that name`,
		"file: #jinja2: trim_blocks: True\n\n{{ prot }}":    `file.j2:3: 'prot' is undefined; did you mean "port"?`,
		"file: {% import 'macros.j2' as m %}{{ m.pair() }}": `file.j2:1: the macro pair was not given 'k'`,
		"file: \n{% include 'lone.j2' %}":                   `lone.j2:1: 'xs' is undefined (used at file.j2:1)`,
		"when: port":                                        "play.yaml:10: the condition 'port' gave a number. Conditionals must have a boolean result: compare it, or add | bool, | length > 0 or `is truthy`",
	} {
		_, err := evaluate(env, source)
		if located := (*value.Error)(nil); !errors.As(err, &located) || err.Error() != want {
			t.Errorf("%q\n got %v\nwant %s", source, err, want)
		}
	}
}

func TestCheck(t *testing.T) {
	lookups := []string{"env", "file"}
	for source, want := range map[string]string{
		"{{ a | default(1) | ansible.builtin.int is odd }}{{ lookup('ansible.builtin.env', x) }}{{ xs | map(f) }}": "",
		"{{ a | defalut(1) }}\n{% if a is defnied %}{% endif %}": `play.yaml:10: unknown filter "defalut"; did you mean "default"?` + "\n" +
			`play.yaml:11: unknown test "defnied"; did you mean "defined"?`,
		"{{ a | failed }}":                        "it is a test: write `is failed`",
		"{{ a | map('uper') }}":                   `unknown filter "uper"; did you mean "upper"?`,
		"{{ a | rejectattr('x', 'equalot', 1) }}": `unknown test "equalot"; did you mean "equalto"?`,
		"{{ query('evn', 'x') }}":                 `unknown lookup "evn"; did you mean "env"?`,
		"{{ .Values.name }}":                      "looks like a Go template",
		"docker ps --format '{{json .}}'":         "looks like a Go template",
		"{{range .items}}{{end}}":                 "looks like a Go template",
		"{{ $x := 1 }}":                           "looks like a Go template",
		"{{ a[{{ b }}] }}":                        "{{ }} cannot be used inside an expression",
		"echo ${#names}":                          "{% raw %}",
		"a\n{% for x in y %}\n{% endif %}":        `play.yaml:12: template syntax: unexpected "endif": the "for" on line 2 of the template needs endfor`,
		"{% fro x in y %}":                        `unknown tag "fro"; did you mean "for"?`,
		"{{ x | default(0644) }}":                 "write '0644' for text, or 0o644 for octal",
	} {
		got := errors.Join(jinja.Check(value.Template{Text: source, Pos: here}, lookups)...)
		if (got == nil) != (want == "") || got != nil && !strings.Contains(got.Error(), want) {
			t.Errorf("%q\n got %v\nwant %s", source, got, want)
		}
	}
	for expression, want := range map[string]string{
		"a == 1": "", " {{ a }} ": "", "'{{ a }}' == b": "", "a = 1": "write ==", "a && b": `write "and"`, "{{ a }} == 1": "{{ }} cannot be used",
	} {
		got := errors.Join(jinja.CheckExpression(expression, here, lookups)...)
		if (got == nil) != (want == "") || got != nil && !strings.Contains(got.Error(), want) {
			t.Errorf("%q\n got %v\nwant %s", expression, got, want)
		}
	}
}

func TestLimits(t *testing.T) {
	const doubled = "{% set ns = namespace(a=[1]) %}{% for _ in range(60) %}{% set ns.a = [ns.a, ns.a] %}{% endfor %}"
	env := newEnv(t, "")
	env.Load = func(name string) (string, string, error) { return "{% " + name + " '" + name + "' %}", name, nil }
	for source, want := range map[string]string{
		"{{ 'a' * 10**12 }}":                            "MiB of text",
		"{{ ('a' * 10**12) | default(1) }}":             "MiB of text",
		"{{ 'a' | center(10**12) }}":                    "MiB of text",
		"{{ '%999999999999d' % 1 }}":                    "MiB of text",
		"{{ ('a' * 10**5).replace('a', 'b' * 10**5) }}": "MiB of text",
		"{{ range(10**12) | list }}":                    "items",
		"{{ [1] * 10**12 }}":                            "items",
		"{{ range(9999) | product(range(9999)) }}":      "items",
		"{{ 9 ** 9999999999 }}":                         "bits",
		"{% set s = 'a' * 10**7 %}{% for _ in range(10**5) %}{% set _ = s | string %}{% endfor %}": "steps",
		"{% macro m() %}{{ m() }}{{ m() }}{% endmacro %}{{ m() }}":                                 "nested more than",
		"{% include 'include' %}":                               "nested more than",
		"{% extends 'extends' %}":                               "extend one another",
		"{% set l = [] %}{{ l.append(l) }}{{ l }}":              "contains itself",
		"{% set l = [] %}{{ l.append(l) }}{{ l == l }}":         "contains itself",
		doubled + "{{ ns.a == ns.a }}":                          "parts",
		"{{ " + strings.Repeat("(", 5000) + " }}":               "missing",
		"{{ " + strings.Repeat("not ", 5000) + "1 }}":           "nested or chained",
		"{{ 1" + strings.Repeat(" + 1", 5000) + " }}":           "nested or chained",
		strings.Repeat("{% if 1 %}", 5000):                      "nested or chained",
		"{{ '" + strings.Repeat("[", 5000) + "' | from_json }}": "nested more than",
		"{{ 1 }}" + strings.Repeat(" ", 17<<20):                 "larger than",
	} {
		if _, err := evaluate(env, source); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80s\n got %v\nwant %s", source, err, want)
		}
	}
	expect(t, env, map[string]string{"{{ range(10**12) | length }}": "1000000000000"})
}
