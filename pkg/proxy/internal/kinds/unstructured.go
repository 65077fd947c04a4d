package kinds

import (
	"fmt"
	"io"

	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/crdserverscheme"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer/json"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// customShape stands in for a runtime.Scheme for one custom kind, whose objects are maps held to a schema.
type customShape struct {
	kind   schema.GroupVersionKind
	schema *structuralschema.Structural
	media  []runtime.SerializerInfo
}

func (c *customShape) rules() *Rules {
	typer := crdserverscheme.NewUnstructuredObjectTyper()
	text := func(options json.SerializerOptions) runtime.Serializer {
		return json.NewSerializerWithOptions(json.DefaultMetaFactory, c, typer, options)
	}
	c.media = []runtime.SerializerInfo{{
		MediaType: runtime.ContentTypeJSON, MediaTypeType: "application", MediaTypeSubType: "json", EncodesAsText: true,
		Serializer:       text(json.SerializerOptions{}),
		PrettySerializer: text(json.SerializerOptions{Pretty: true}),
		StrictSerializer: text(json.SerializerOptions{Strict: true}),
		StreamSerializer: &runtime.StreamSerializerInfo{EncodesAsText: true, Serializer: text(json.SerializerOptions{}), Framer: json.Framer},
	}, {
		MediaType: runtime.ContentTypeYAML, MediaTypeType: "application", MediaTypeSubType: "yaml", EncodesAsText: true,
		Serializer:       text(json.SerializerOptions{Yaml: true}),
		StrictSerializer: text(json.SerializerOptions{Yaml: true, Strict: true}),
	}, {
		MediaType: runtime.ContentTypeProtobuf, MediaTypeType: "application", MediaTypeSubType: "vnd.kubernetes.protobuf",
		Serializer:       protobuf.NewSerializer(c, typer),
		StrictSerializer: protobuf.NewSerializer(c, typer),
		StreamSerializer: &runtime.StreamSerializerInfo{Serializer: protobuf.NewRawSerializer(c, typer), Framer: protobuf.LengthDelimitedFramer},
	}}
	return &Rules{
		New:  func() runtime.Object { o, _ := c.New(c.kind); return o },
		Wire: c, Stored: storedCustom{c}, ObjectMedia: c.media[:2],
		Typer: typer, Creator: c, Defaulter: c,
		Convertor: oneVersion{copies: true}, UnsafeConvertor: oneVersion{},
	}
}

func (c *customShape) New(kind schema.GroupVersionKind) (runtime.Object, error) {
	u := &unstructured.Unstructured{}
	u.SetGroupVersionKind(kind)
	return u, nil
}

func (c *customShape) Default(o runtime.Object) {
	if u, ok := o.(*unstructured.Unstructured); ok && u.GroupVersionKind() == c.kind {
		defaulting.Default(u.Object, c.schema)
	}
}

func (c *customShape) SupportedMediaTypes() []runtime.SerializerInfo { return c.media }

func (c *customShape) EncoderForVersion(encoder runtime.Encoder, _ runtime.GroupVersioner) runtime.Encoder {
	return customEncoder{encoder}
}

func (c *customShape) DecoderToVersion(decoder runtime.Decoder, _ runtime.GroupVersioner) runtime.Decoder {
	text, ok := decoder.(*json.Serializer)
	return customDecoder{decoder, c, ok && text.IsStrict()}
}

// conform drops what the schema does not know, and returns the paths of what it dropped.
func (c *customShape) conform(u *unstructured.Unstructured) ([]string, error) {
	metadata, found, unknown, err := objectmeta.GetObjectMetaWithOptions(u.Object, objectmeta.ObjectMetaOptions{ReturnUnknownFieldPaths: true})
	if err != nil {
		return nil, err
	}
	if found {
		if err := objectmeta.SetObjectMeta(u.Object, metadata); err != nil {
			return nil, err
		}
	}
	unknown = append(unknown, pruning.PruneWithOptions(u.Object, c.schema, true, structuralschema.UnknownFieldPathOptions{TrackUnknownFieldPaths: true})...)
	defaulting.PruneNonNullableNullsWithoutDefaults(u.Object, c.schema)
	invalid, embedded := objectmeta.CoerceWithOptions(nil, u.Object, c.schema, false, objectmeta.CoerceOptions{ReturnUnknownFieldPaths: true})
	if invalid != nil {
		return nil, invalid
	}
	return append(unknown, embedded...), nil
}

type customEncoder struct{ runtime.Encoder }

func (e customEncoder) Encode(o runtime.Object, w io.Writer) error {
	if status, ok := o.(*metav1.Status); ok {
		status = status.DeepCopy()
		status.APIVersion, status.Kind = "v1", "Status"
		o = status
	}
	return e.Encoder.Encode(o, w)
}

type customDecoder struct {
	runtime.Decoder
	shape  *customShape
	strict bool
}

func (d customDecoder) Decode(data []byte, defaults *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	o, kind, err := d.Decoder.Decode(data, defaults, into)
	var complaints []error
	if strict, ok := runtime.AsStrictDecodingError(err); ok && o != nil {
		complaints = strict.Errors()
	} else if err != nil {
		return nil, kind, err
	}
	if u, ok := o.(*unstructured.Unstructured); ok && u.GroupVersionKind() == d.shape.kind {
		unknown, err := d.shape.conform(u)
		if err != nil {
			return nil, kind, err
		}
		d.shape.Default(u)
		for _, path := range unknown {
			complaints = append(complaints, fmt.Errorf("unknown field %q", path))
		}
	}
	if d.strict && len(complaints) > 0 {
		return o, kind, runtime.NewStrictDecodingError(complaints)
	}
	return o, kind, nil
}

// storedCustom keeps objects as JSON. Reading applies today's schema, which may be newer than the object.
type storedCustom struct{ shape *customShape }

func (storedCustom) Identifier() runtime.Identifier { return "storedCustom" }

func (s storedCustom) Encode(o runtime.Object, w io.Writer) error {
	// Server-side apply reaches the store without passing the decoder.
	u := o.DeepCopyObject().(*unstructured.Unstructured)
	s.prune(u)
	return unstructured.UnstructuredJSONScheme.Encode(u, w)
}

func (s storedCustom) Decode(data []byte, _ *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	u, ok := into.(*unstructured.Unstructured)
	if !ok {
		u = &unstructured.Unstructured{}
	}
	u.Object = nil
	if err := utiljson.Unmarshal(data, &u.Object); err != nil {
		return nil, nil, err
	}
	s.prune(u)
	s.shape.Default(u)
	return u, &s.shape.kind, nil
}

func (s storedCustom) prune(u *unstructured.Unstructured) {
	pruning.Prune(u.Object, s.shape.schema, true)
	defaulting.PruneNonNullableNullsWithoutDefaults(u.Object, s.shape.schema)
}

// oneVersion converts objects of a kind that has nothing to be converted to.
type oneVersion struct{ copies bool }

func (v oneVersion) ConvertToVersion(in runtime.Object, target runtime.GroupVersioner) (runtime.Object, error) {
	kind := in.GetObjectKind().GroupVersionKind()
	if wanted, ok := target.KindForGroupVersionKinds([]schema.GroupVersionKind{kind}); !ok || wanted != kind {
		return nil, runtime.NewNotRegisteredGVKErrForTarget("crd", kind, target)
	}
	if v.copies {
		return in.DeepCopyObject(), nil
	}
	return in, nil
}

func (oneVersion) Convert(in, out, _ any) error {
	return fmt.Errorf("a custom kind cannot be converted from %T to %T", in, out)
}

func (oneVersion) ConvertFieldLabel(_ schema.GroupVersionKind, label, value string) (string, string, error) {
	return runtime.DefaultMetaV1FieldSelectorConversion(label, value)
}
