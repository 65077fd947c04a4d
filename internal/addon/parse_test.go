package addon

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestParse(t *testing.T) {
	const item = `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}`
	for name, test := range map[string]struct {
		text string
		want []string
	}{
		"documents":       {"---\n# comment\n" + configMap("a") + "---\n--- # empty\n\n" + configMap("b"), []string{"a f:3", "b f:9"}},
		"end marker":      {configMap("a") + "...\n" + configMap("b"), []string{"a f:1", "b f:5"}},
		"on the marker":   {"--- " + item + "\n--- " + item, []string{"a f:1", "a f:2"}},
		"marker in text":  {configMap("a") + "data:\n  x: |\n    ---\n    y\n", []string{"a f:1"}},
		"Windows":         {"\ufeff" + strings.ReplaceAll(configMap("a")+"---\n"+configMap("b"), "\n", "\r\n"), []string{"a f:1", "b f:5"}},
		"JSON stream":     {"\n\t" + item + "\n" + item, []string{"a f:2", "a f:3"}},
		"List":            {`{"apiVersion": "v1", "kind": "List", "items": [` + item + "," + item + "]}", []string{"a f:1, item 1", "a f:1, item 2"}},
		"list of a kind":  {"apiVersion: v1\nkind: SecretList\nitems: [{metadata: {name: s}}]", []string{"s f:1, item 1"}},
		"empty List":      {"apiVersion: v1\nkind: List\nitems:\n", nil},
		"a kind like one": {"apiVersion: x.example/v1\nkind: AllowList\nmetadata: {name: a}", []string{"a f:1"}},
	} {
		t.Run(name, func(t *testing.T) {
			objects, warnings, err := parse("f", []byte(test.text))
			require.NoError(t, err)
			require.Empty(t, warnings)
			var got []string
			for _, o := range objects {
				got = append(got, o.GetName()+" "+o.origin)
			}
			require.Equal(t, test.want, got)
		})
	}
}

func TestParseNamesTheLine(t *testing.T) {
	for text, want := range map[string]string{
		"kind: Pod\nspec:\n\tx: 1\n":                        "f:7: found character that cannot start any token",
		"- a\n":                                             "f:5: this is not a Kubernetes object",
		"apiVersion: v1\n":                                  "f:5: kind is missing",
		"apiVersion: v1\nkind: Pod\n":                       "f:5: this Pod has no metadata.name",
		configMap("123"):                                    "f:5: metadata.name must be text",
		configMap("a, namespace: 7"):                        "f:5: metadata.namespace must be text",
		configMap("a, labels: {on-call: yes}"):              `f:5: metadata.labels["on-call"] must be text`,
		configMap("a") + "data: {x: {{hunter2}}}":           "f:5: a key is not text",
		"apiVersion: v1\nkind: List\nitems: [3]":            "f:5, item 1: this is not",
		"apiVersion: v1\nkind: List\nitems: 3":              "f:5: items must be a list",
		"apiVersion: kustomize.config.k8s.io/v1\nkind: K\n": "f:5: kk does not run Kustomize",
	} {
		_, _, err := parse("f", []byte(configMap("good")+"---\n"+text))
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestParseKeepsLargeIntegers(t *testing.T) {
	objects, _, err := parse("f", []byte(configMap("a")+"big: 9007199254740993\n"))
	require.NoError(t, err)
	require.Equal(t, int64(9007199254740993), objects[0].Object["big"])
}

func TestARepeatedKeyIsAWarning(t *testing.T) {
	a := newProject(t).manifests("a", "---\n"+configMap("a")+"data:\n  x: one\n  x: two\n").last()
	require.Equal(t, []string{`add-on a: a.yaml:7: key "x" already set in map; the last one counts`}, a.Warnings())
}
