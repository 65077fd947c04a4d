n: 7
word: pipeline
nothing: null
xs: [1, 2, 3, 4, 5]
letters: [b, A, c, a]
d: {k: {j: [10, 20]}, one: 1, items: 5}
small: {b: 2, a: 1}
text: "one\ntwo\n\nthree"
people:
  - {name: ida, age: 41, team: ops, admin: true, keys: [k1, k2]}
  - {name: Bo, age: 29, team: dev, admin: false, keys: []}
  - {name: cy, age: 35, team: OPS, admin: false, shell: zsh}
tree:
  - {name: a, kids: [{name: b, kids: [{name: c}]}, {name: d}]}
  - {name: e}
base: {name: app, net: {port: 80, hosts: [a, b]}}
patch: {net: {hosts: [b, c], tls: true}, extra: 1}
url: "{{ scheme }}://{{ word }}"
scheme: http
lazy: ["{{ n }}", "x{{ n }}", {deep: "{{ xs | last }}"}]
partly: {good: 1, bad: "{{ missing }}"}
holes: [1, "{{ missing }}", 3]
broken: "{{ 1 / 0 }}"
indirect: "{{ missing + 1 }}"
cycle_a: "{{ cycle_b }}"
cycle_b: "{{ cycle_a }}"
own: {a: 1, b: "{{ own.a + 1 }}"}
gone: "{{ omit }}"
sparse: {a: 1, b: "{{ omit }}", c: [1, "{{ omit }}"]}
keyed: {"{{ word }}": 1}
grows: "{% set _ = xs.append(6) %}{{ xs }}"
protected: !unsafe "{{ n }}"
long: the quick brown fox jumps over the lazy dog and keeps on running well-known self-made roads until the very end of the line
odd: ["", " a", "a ", "a: b", "a:b", "a #b", "a#b", "- a", "-a", "-", "? a", "?a", ":a", "a:", "a,b", "[a", "a]", "*a", "@a", "%a", "it's", "say \"hi\"", "---", "1.5", "1e3", "0x1f", "010", "1:30", "1_0", "~", "null", "No", "y", "2020-01-01", "<<", "=", "a\nb", "a\n", "a\n\nb", "a \nb", "a\n b", "a\tb", "é", "\U0001F600", "\e", "a\\b"]
result: {changed: true, failed: false, rc: 0}
looped: {results: [{changed: false}, {changed: true}]}
numbered: {2: b, 1: a, 10: c}
