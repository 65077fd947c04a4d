package kinds

import (
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/kube-openapi/pkg/validation/spec"
)

// Models collects OpenAPI schemas. Those of Kubernetes' own kinds are read from their Go types: the generated ones are
// in no library, and client-go's copy takes a third of a second to parse.
type Models struct {
	// V2 asks for the older dialect.
	V2      bool
	Schemas map[string]*spec.Schema
}

// Replaced whole by server-side apply. Kubernetes says so in comments, which reflection cannot see.
var atomicTypes = []reflect.Type{reflect.TypeFor[metav1.OwnerReference](), reflect.TypeFor[corev1.ObjectReference]()}

// ModelName is the key of the kind's schema in Models.
func (k *Kind) ModelName() string {
	if !k.Custom {
		group, _, _ := strings.Cut(k.Group, ".")
		if group == "" {
			group = "core"
		}
		return "io.k8s.api." + group + "." + k.Version + "." + k.Kind
	}
	parts := strings.Split(k.Group, ".")
	slices.Reverse(parts)
	return strings.Join(append(parts, k.Version, k.Kind), ".")
}

// Ref returns a reference to the named schema.
func (m *Models) Ref(name string) *spec.Schema {
	if m.V2 {
		return spec.RefSchema("#/definitions/" + name)
	}
	return spec.RefSchema("#/components/schemas/" + name)
}

func (m *Models) put(name string, model *spec.Schema) {
	if m.Schemas == nil {
		m.Schemas = map[string]*spec.Schema{}
	}
	m.Schemas[name] = model
}

func (m *Models) addGoKind(t reflect.Type, kind schema.GroupVersionKind) {
	markKind(m.Schemas[m.addStruct(t)], kind)
}

func (m *Models) addStruct(t reflect.Type) (name string) {
	name = reflect.Zero(t).Interface().(interface{ OpenAPIModelName() string }).OpenAPIModelName()
	if m.Schemas[name] != nil {
		return name
	}
	model := new(spec.Schema).Typed("object", "").WithDescription(docs(t)[""])
	m.put(name, model)
	if slices.Contains(atomicTypes, t) {
		model.AddExtension("x-kubernetes-map-type", "atomic")
	}
	if t != reflect.TypeFor[metav1.FieldsV1]() {
		m.addFields(model, t)
	}
	return name
}

func (m *Models) addFields(model *spec.Schema, t reflect.Type) {
	descriptions := docs(t)
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name == "" {
			m.addFields(model, field.Type)
			continue
		}
		property := m.property(field.Type, descriptions[name])
		if strategy := field.Tag.Get("patchStrategy"); strategy != "" {
			property.AddExtension("x-kubernetes-patch-strategy", strategy)
		}
		if key := field.Tag.Get("patchMergeKey"); key != "" {
			property.AddExtension("x-kubernetes-patch-merge-key", key)
		}
		model.SetProperty(name, *property)
	}
}

func (m *Models) property(t reflect.Type, description string) *spec.Schema {
	property := m.schemaOf(t)
	if property.Ref.String() != "" && !m.V2 {
		// In version 3, whatever stands beside a reference is ignored.
		property = new(spec.Schema).WithAllOf(*property)
	}
	return property.WithDescription(description)
}

func (m *Models) schemaOf(t reflect.Type) *spec.Schema {
	switch t {
	case reflect.TypeFor[metav1.Time](), reflect.TypeFor[metav1.MicroTime]():
		return spec.DateTimeProperty()
	case reflect.TypeFor[[]byte]():
		return spec.StrFmtProperty("byte")
	}
	switch t.Kind() {
	case reflect.Pointer:
		return m.schemaOf(t.Elem())
	case reflect.Slice:
		return spec.ArrayProperty(m.schemaOf(t.Elem()))
	case reflect.Map:
		return spec.MapProperty(m.schemaOf(t.Elem()))
	case reflect.Bool:
		return spec.BoolProperty()
	case reflect.Int32:
		return spec.Int32Property()
	case reflect.Int64:
		return spec.Int64Property()
	case reflect.String:
		return spec.StringProperty()
	default:
		return m.Ref(m.addStruct(t))
	}
}

func docs(t reflect.Type) map[string]string {
	if documented, ok := reflect.Zero(t).Interface().(interface{ SwaggerDoc() map[string]string }); ok {
		return documented.SwaggerDoc()
	}
	return nil
}
