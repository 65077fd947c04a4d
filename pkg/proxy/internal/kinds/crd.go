package kinds

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"reflect"
	"strings"
	"sync"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	openapiv2 "k8s.io/apiextensions-apiserver/pkg/controller/openapi/v2"
	"k8s.io/apiextensions-apiserver/pkg/registry/customresource/tableconvertor"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/registry/rest"
	"sigs.k8s.io/yaml"
)

// Custom returns the kinds that the files crds/*.yaml define, one in each.
func Custom(files fs.FS) ([]*Kind, error) {
	paths, err := fs.Glob(files, "crds/*.yaml")
	if err != nil {
		return nil, err
	}
	kinds := make([]*Kind, len(paths))
	for i, path := range paths {
		text, err := fs.ReadFile(files, path)
		if err == nil {
			kinds[i], err = customKind(text)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
	}
	return kinds, nil
}

func customKind(text []byte) (*Kind, error) {
	var crd apiextensionsv1.CustomResourceDefinition
	if err := yaml.Unmarshal(withoutSchemas(text), &crd); err != nil {
		return nil, err
	}
	if len(crd.Spec.Versions) != 1 {
		return nil, errors.New("the embedded API serves CRDs that have exactly one version")
	}
	version, names := crd.Spec.Versions[0], crd.Spec.Names
	if version.Subresources != nil && version.Subresources.Scale != nil {
		return nil, errors.New("the embedded API does not serve the scale subresource")
	}
	kind := &Kind{
		GroupVersionKind: schema.GroupVersionKind{Group: crd.Spec.Group, Version: version.Name, Kind: names.Kind},
		Plural:           names.Plural, Singular: cmp.Or(names.Singular, strings.ToLower(names.Kind)),
		ShortNames: names.ShortNames, Categories: names.Categories,
		Namespaced: crd.Spec.Scope == apiextensionsv1.NamespaceScoped,
		HasStatus:  version.Subresources != nil && version.Subresources.Status != nil,
		Custom:     true,
	}
	kind.Load = sync.OnceValues(func() (*Rules, error) {
		rules, err := customRules(kind, text)
		if err != nil {
			return nil, fmt.Errorf("the CRD of %s: %w", kind.Kind, err)
		}
		return rules, nil
	})
	return kind, nil
}

// withoutSchemas empties the openAPIV3Schema blocks, which are nearly all of a CRD, so that start-up does not parse
// the schemas of kinds that the command never touches.
func withoutSchemas(text []byte) (outline []byte) {
	block := -1
	for line := range bytes.Lines(text) {
		content := bytes.TrimSpace(line)
		indent := len(line) - len(bytes.TrimLeft(line, " "))
		if block >= 0 && (indent > block || len(content) == 0 || content[0] == '#') {
			continue
		}
		block = -1
		if string(content) == "openAPIV3Schema:" {
			block = indent
		}
		outline = append(outline, line...)
	}
	return outline
}

func customRules(kind *Kind, text []byte) (*Rules, error) {
	var crd apiextensionsv1.CustomResourceDefinition
	if err := yaml.Unmarshal(text, &crd); err != nil {
		return nil, err
	}
	version := crd.Spec.Versions[0]
	if version.Schema == nil || version.Schema.OpenAPIV3Schema == nil {
		return nil, errors.New("it has no schema")
	}
	var props apiextensions.JSONSchemaProps
	if err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(version.Schema.OpenAPIV3Schema, &props, nil); err != nil {
		return nil, err
	}
	structural, err := structuralschema.NewStructural(&props)
	if err != nil {
		return nil, err
	}
	if err := defaulting.PruneDefaults(structural); err != nil {
		return nil, err
	}
	columns := version.AdditionalPrinterColumns
	if len(columns) == 0 {
		columns = []apiextensionsv1.CustomResourceColumnDefinition{{Name: "Age", Type: "date", JSONPath: ".metadata.creationTimestamp"}}
	}
	table, err := tableconvertor.New(columns)
	if err != nil {
		return nil, err
	}
	listKind := kind.GroupVersion().WithKind(cmp.Or(crd.Spec.Names.ListKind, kind.Kind+"List"))
	shape := &customShape{kind: kind.GroupVersionKind, schema: structural}
	rules := shape.rules()
	rules.NewList = func() runtime.Object {
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(listKind)
		return list
	}
	rules.Table = &lockedTable{TableConvertor: table}
	rules.Fields = customFields(kind, version.SelectableFields)
	known, _ := rules.Fields(rules.New())
	rules.Convertor = selectable{rules.Convertor, known}
	rules.Describe = func(m *Models) { m.addCustomKind(kind, structural) }
	return rules, addStrategies(rules, kind, &props, structural)
}

// lockedTable exists because the JSONPath of a printer column keeps state while it is evaluated.
type lockedTable struct {
	mu sync.Mutex
	rest.TableConvertor
}

func (t *lockedTable) ConvertToTable(ctx context.Context, o, options runtime.Object) (*metav1.Table, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.TableConvertor.ConvertToTable(ctx, o, options)
}

func customFields(kind *Kind, selectable []apiextensionsv1.SelectableField) func(runtime.Object) (fields.Set, error) {
	return func(o runtime.Object) (fields.Set, error) {
		u := o.(*unstructured.Unstructured)
		set := nameFields(u, kind.Namespaced)
		for _, f := range selectable {
			name := strings.TrimPrefix(f.JSONPath, ".")
			set[name] = ""
			if value, _, _ := unstructured.NestedFieldNoCopy(u.Object, strings.Split(name, ".")...); value != nil {
				set[name] = fmt.Sprint(value)
			}
		}
		return set, nil
	}
}

func (m *Models) addCustomKind(kind *Kind, structural *structuralschema.Structural) {
	structural = structural.DeepCopy().Unfold()
	if m.V2 {
		structural = openapiv2.ToStructuralOpenAPIV2(structural)
	}
	model := structural.ToKubeOpenAPI()
	m.addFields(model, reflect.TypeFor[metav1.PartialObjectMetadata]())
	markKind(model, kind.GroupVersionKind)
	m.put(kind.ModelName(), model)
}
