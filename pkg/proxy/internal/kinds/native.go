package kinds

import (
	"context"
	"reflect"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metatable "k8s.io/apimachinery/pkg/api/meta/table"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/storage/names"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// Native returns the kinds of Kubernetes itself that are served.
func Native() []*Kind {
	events := coreEvents()
	return []*Kind{configMaps(), events, namespaces(), secrets(), leases(), newEvents(events)}
}

// scheme holds only what is served; client-go's has hundreds of types.
var scheme = sync.OnceValue(func() *runtime.Scheme {
	s := runtime.NewScheme()
	s.AddKnownTypes(corev1.SchemeGroupVersion,
		&corev1.ConfigMap{}, &corev1.ConfigMapList{}, &corev1.Event{}, &corev1.EventList{},
		&corev1.Namespace{}, &corev1.NamespaceList{}, &corev1.Secret{}, &corev1.SecretList{})
	s.AddKnownTypes(coordinationv1.SchemeGroupVersion, &coordinationv1.Lease{}, &coordinationv1.LeaseList{})
	s.AddKnownTypes(eventsv1.SchemeGroupVersion, &eventsv1.Event{}, &eventsv1.EventList{})
	for _, version := range []schema.GroupVersion{corev1.SchemeGroupVersion, coordinationv1.SchemeGroupVersion, eventsv1.SchemeGroupVersion} {
		metav1.AddToGroupVersion(s, version)
	}
	s.AddTypeDefaultingFunc(&corev1.Secret{}, func(object any) { defaultSecret(object.(*corev1.Secret)) })
	s.AddTypeDefaultingFunc(&corev1.Namespace{}, func(object any) { labelNamespace(object.(*corev1.Namespace)) })
	return s
})

// Codecs encodes Kubernetes' own kinds, and the statuses and discovery documents of every group.
var Codecs = sync.OnceValue(func() serializer.CodecFactory { return serializer.NewCodecFactory(scheme()) })

type object interface {
	runtime.Object
	metav1.Object
}

// native is the one strategy for all of Kubernetes' own kinds; T is a pointer to the kind's struct.
type native[T object] struct {
	// validName is the rule for a DNS subdomain unless set.
	validName apivalidation.ValidateNameFunc
	// prepare and validate are given a nil old object on creation.
	prepare  func(object, old T)
	validate func(object, old T) field.ErrorList
	fields   func(T) fields.Set
	columns  []column[T]
	// createOnUpdate lets a PUT create the object, and needVersion refuses a PUT that has no resourceVersion.
	createOnUpdate, needVersion bool
	ttl                         time.Duration
	// stored wraps the codec, for a kind that is kept in another's shape.
	stored func(runtime.Codec) runtime.Codec

	runtime.ObjectTyper
	names.NameGenerator
	kind *Kind
}

type column[T object] struct {
	name, typ string
	// wide columns are shown by `-o wide` only.
	wide bool
	cell func(T) any
}

func nameColumn[T object]() column[T] {
	return column[T]{name: "Name", typ: "string", cell: func(o T) any { return o.GetName() }}
}

func ageColumn[T object]() column[T] {
	return column[T]{name: "Age", typ: "string", cell: func(o T) any { return age(o.GetCreationTimestamp().Time) }}
}

func age(since time.Time) string {
	return metatable.ConvertToHumanReadableDateType(metav1.NewTime(since))
}

func (n *native[T]) define(kind Kind) *Kind {
	n.kind = &kind
	kind.Load = sync.OnceValues(func() (*Rules, error) { return n.rules(), nil })
	return &kind
}

func (n *native[T]) rules() *Rules {
	s := scheme()
	n.ObjectTyper, n.NameGenerator = s, names.SimpleNameGenerator
	if n.validName == nil {
		n.validName = apivalidation.NameIsDNSSubdomain
	}
	maker := func(kind string) func() runtime.Object {
		t := s.KnownTypes(n.kind.GroupVersion())[kind]
		return func() runtime.Object { return reflect.New(t).Interface().(runtime.Object) }
	}
	wire := protobuf.NewSerializer(s, s)
	rules := &Rules{
		New: maker(n.kind.Kind), NewList: maker(n.kind.Kind + "List"),
		Wire:   Codecs(),
		Stored: runtime.NewCodec(Codecs().WithoutConversion().EncoderForVersion(wire, nil), wire),
		Typer:  s, Creator: s, Defaulter: s, UnsafeConvertor: runtime.UnsafeObjectConvertor(s),
		Strategy: n, Fields: n.selectableFields, Table: n, TTL: uint64(n.ttl.Seconds()),
		Describe: func(m *Models) { m.addGoKind(reflect.TypeFor[T]().Elem(), n.kind.GroupVersionKind) },
	}
	if n.stored != nil {
		rules.Stored = n.stored(rules.Stored)
	}
	known, _ := n.selectableFields(rules.New())
	rules.Convertor = selectable{s, known}
	return rules
}

func (n *native[T]) selectableFields(o runtime.Object) (fields.Set, error) {
	set := nameFields(o.(T), n.kind.Namespaced)
	if n.fields != nil {
		for name, value := range n.fields(o.(T)) {
			set[name] = value
		}
	}
	return set, nil
}

func (n *native[T]) NamespaceScoped() bool                         { return n.kind.Namespaced }
func (n *native[T]) AllowCreateOnUpdate(context.Context) bool      { return n.createOnUpdate }
func (n *native[T]) AllowUnconditionalUpdate(context.Context) bool { return !n.needVersion }
func (n *native[T]) Canonicalize(runtime.Object)                   {}

func (n *native[T]) GetResetFields() map[fieldpath.APIVersion]*fieldpath.Set { return nil }

func (n *native[T]) WarningsOnCreate(context.Context, runtime.Object) []string        { return nil }
func (n *native[T]) WarningsOnUpdate(_ context.Context, _, _ runtime.Object) []string { return nil }

func (n *native[T]) PrepareForCreate(_ context.Context, o runtime.Object) {
	var none T
	if n.prepare != nil {
		n.prepare(o.(T), none)
	}
}

func (n *native[T]) PrepareForUpdate(_ context.Context, o, old runtime.Object) {
	// Decoders differ in whether they fill this in, and a difference would make a write of an update that changes nothing.
	o.GetObjectKind().SetGroupVersionKind(old.GetObjectKind().GroupVersionKind())
	if n.prepare != nil {
		n.prepare(o.(T), old.(T))
	}
}

func (n *native[T]) Validate(_ context.Context, o runtime.Object) field.ErrorList {
	var none T
	return n.check(o.(T), none)
}

func (n *native[T]) ValidateUpdate(_ context.Context, o, old runtime.Object) field.ErrorList {
	return n.check(o.(T), old.(T))
}

func (n *native[T]) check(o, old T) field.ErrorList {
	errs := apivalidation.ValidateObjectMetaAccessor(o, n.kind.Namespaced, n.validName, field.NewPath("metadata"))
	errs = append(errs, validateFinalizers(o.GetFinalizers())...)
	return append(errs, n.validate(o, old)...)
}

func (n *native[T]) ConvertToTable(_ context.Context, from, options runtime.Object) (*metav1.Table, error) {
	table := &metav1.Table{}
	if list, err := meta.ListAccessor(from); err == nil {
		table.ResourceVersion, table.Continue = list.GetResourceVersion(), list.GetContinue()
		table.RemainingItemCount = list.GetRemainingItemCount()
	} else {
		table.ResourceVersion = from.(T).GetResourceVersion()
	}
	if given, ok := options.(*metav1.TableOptions); !ok || given == nil || !given.NoHeaders {
		for _, c := range n.columns {
			definition := metav1.TableColumnDefinition{Name: c.name, Type: c.typ}
			if c.name == "Name" {
				definition.Format = "name"
			}
			if c.wide {
				definition.Priority = 1
			}
			table.ColumnDefinitions = append(table.ColumnDefinitions, definition)
		}
	}
	var err error
	table.Rows, err = metatable.MetaToTableRow(from, func(o runtime.Object, _ metav1.Object, _, _ string) ([]any, error) {
		cells := make([]any, len(n.columns))
		for i, c := range n.columns {
			cells[i] = c.cell(o.(T))
		}
		return cells, nil
	})
	return table, err
}
