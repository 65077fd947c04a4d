package kinds

import (
	"io/fs"
	"reflect"
	"strings"
	"testing"
	"testing/fstest"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"sigs.k8s.io/yaml"

	"kk.dev/kk/builtin"
)

const widgets = `
spec:
  group: t.dev
  scope: Cluster
  names: {kind: Widget, plural: widgets}
  versions:
  - name: v1
    schema:
      openAPIV3Schema:
        description: |
          A blank line follows.

          subresources: this is only text
# A comment.
        type: object
        properties:
          size: {type: integer}
    selectableFields: [{jsonPath: .size}]
    subresources: {status: {}}
`

func load(text string) ([]*Kind, error) {
	return Custom(fstest.MapFS{"crds/widgets.yaml": {Data: []byte(text)}})
}

func TestOnlySchemasAreLeftOutOfTheOutline(t *testing.T) {
	texts := [][]byte{[]byte(widgets)}
	paths, _ := fs.Glob(builtin.CRDs, "crds/*.yaml")
	for _, path := range paths {
		text, _ := builtin.CRDs.ReadFile(path)
		texts = append(texts, text)
	}
	for _, text := range texts {
		var whole, outline apiextensionsv1.CustomResourceDefinition
		if yaml.Unmarshal(text, &whole) != nil || yaml.Unmarshal(withoutSchemas(text), &outline) != nil {
			t.Fatalf("cannot parse %s", withoutSchemas(text))
		}
		whole.Spec.Versions[0].Schema.OpenAPIV3Schema = nil
		if !reflect.DeepEqual(whole, outline) {
			t.Errorf("the outline is %s", withoutSchemas(text))
		}
	}
}

func TestANewCRDNeedsNoCode(t *testing.T) {
	found, err := load(widgets)
	if err != nil || len(found) != 1 || found[0].Namespaced || !found[0].HasStatus || found[0].Singular != "widget" {
		t.Fatal(found, err)
	}
	rules, err := found[0].Load()
	if err != nil {
		t.Fatal(err)
	}
	got, _ := rules.Fields(&unstructured.Unstructured{Object: map[string]any{"metadata": map[string]any{"name": "a"}, "size": int64(3)}})
	if want := (fields.Set{"metadata.name": "a", "size": "3"}); !reflect.DeepEqual(got, want) {
		t.Errorf("fields %v, want %v", got, want)
	}
}

func TestWhatIsNotServedIsRefused(t *testing.T) {
	for want, text := range map[string]string{
		"exactly one version": widgets + "  - name: v2\n",
		"scale":               strings.Replace(widgets, "status: {}", "scale: {}", 1),
	} {
		if _, err := load(text); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "widgets.yaml") {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}
