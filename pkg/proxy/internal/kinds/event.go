package kinds

import (
	"cmp"
	"io"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

const eventTTL = time.Hour

func coreEvents() *Kind {
	type event = *corev1.Event
	return (&native[event]{
		createOnUpdate: true,
		ttl:            eventTTL,
		validName:      func(name string, _ bool) []string { return content.IsPathSegmentName(name) },
		validate:       func(e, _ event) field.ErrorList { return validateEvent(e) },
		fields: func(e event) fields.Set {
			set := eventFields("involvedObject", e)
			set["source"], set["reportingComponent"] = cmp.Or(e.Source.Component, e.ReportingController), e.ReportingController
			return set
		},
		columns: eventColumns(func(e event) event { return e }),
	}).define(Kind{
		GroupVersionKind: corev1.SchemeGroupVersion.WithKind("Event"),
		Plural:           "events", Singular: "event", ShortNames: []string{"ev"}, Namespaced: true,
	})
}

// newEvents is events.k8s.io, which current event recorders write to: the same objects under other field names.
func newEvents(core *Kind) *Kind {
	type event = *eventsv1.Event
	return (&native[event]{
		createOnUpdate: true,
		ttl:            eventTTL,
		validate:       validateNewEvent,
		fields: func(e event) fields.Set {
			set := eventFields("regarding", asCoreEvent(e))
			set["reportingController"] = e.ReportingController
			return set
		},
		columns: eventColumns(asCoreEvent),
		stored:  func(codec runtime.Codec) runtime.Codec { return eventCodec{codec} },
	}).define(Kind{
		GroupVersionKind: eventsv1.SchemeGroupVersion.WithKind("Event"),
		Plural:           "events", Singular: "event", ShortNames: []string{"ev"}, Namespaced: true, ViewOf: core,
	})
}

func validateEvent(e *corev1.Event) (errs field.ErrorList) {
	if e.EventTime.IsZero() {
		if cmp.Or(e.InvolvedObject.Namespace, metav1.NamespaceDefault) != e.Namespace {
			errs = append(errs, field.Invalid(field.NewPath("involvedObject", "namespace"), e.InvolvedObject.Namespace, "must be the event's namespace"))
		}
		return errs
	}
	for _, text := range []struct {
		name, value string
		limit       int
	}{
		{"reportingComponent", e.ReportingController, 317}, {"reportingInstance", e.ReportingInstance, 128},
		{"action", e.Action, 128}, {"reason", e.Reason, 128}, {"message", e.Message, 1024},
	} {
		if text.value == "" && text.name != "message" {
			errs = append(errs, field.Required(field.NewPath(text.name), ""))
		} else if len(text.value) > text.limit {
			errs = append(errs, field.TooLong(field.NewPath(text.name), "", text.limit))
		}
	}
	return errs
}

func validateNewEvent(e, old *eventsv1.Event) field.ErrorList {
	errs := validateEvent(asCoreEvent(e))
	if old == nil && e.EventTime.IsZero() {
		errs = append(errs, field.Required(field.NewPath("eventTime"), ""))
	}
	if old == nil && e.Type != corev1.EventTypeNormal && e.Type != corev1.EventTypeWarning {
		errs = append(errs, field.Invalid(field.NewPath("type"), e.Type, "must be Normal or Warning"))
	}
	return errs
}

func eventFields(subject string, e *corev1.Event) fields.Set {
	o := e.InvolvedObject
	return fields.Set{
		"reason": e.Reason, "type": e.Type,
		subject + ".kind": o.Kind, subject + ".namespace": o.Namespace, subject + ".name": o.Name,
		subject + ".uid": string(o.UID), subject + ".apiVersion": o.APIVersion,
		subject + ".resourceVersion": o.ResourceVersion, subject + ".fieldPath": o.FieldPath,
	}
}

func eventColumns[T object](core func(T) *corev1.Event) []column[T] {
	text := func(name string, wide bool, cell func(*corev1.Event) string) column[T] {
		return column[T]{name: name, typ: "string", wide: wide, cell: func(e T) any { return cell(core(e)) }}
	}
	first := func(e *corev1.Event) time.Time { return cmp.Or(e.FirstTimestamp.Time, e.EventTime.Time) }
	return []column[T]{
		text("Last Seen", false, func(e *corev1.Event) string {
			if e.Series != nil {
				return age(e.Series.LastObservedTime.Time)
			}
			return age(cmp.Or(e.LastTimestamp.Time, first(e)))
		}),
		text("Type", false, func(e *corev1.Event) string { return e.Type }),
		text("Reason", false, func(e *corev1.Event) string { return e.Reason }),
		text("Object", false, func(e *corev1.Event) string {
			return strings.TrimSuffix(strings.ToLower(e.InvolvedObject.Kind)+"/"+e.InvolvedObject.Name, "/")
		}),
		text("Subobject", true, func(e *corev1.Event) string { return e.InvolvedObject.FieldPath }),
		text("Source", true, func(e *corev1.Event) string { return cmp.Or(e.Source.Component, e.ReportingController) }),
		text("Message", false, func(e *corev1.Event) string { return strings.TrimSpace(e.Message) }),
		text("First Seen", true, func(e *corev1.Event) string { return age(first(e)) }),
		{name: "Count", typ: "string", wide: true, cell: func(e T) any {
			if series := core(e).Series; series != nil {
				return int64(series.Count)
			}
			return int64(max(core(e).Count, 1))
		}},
		text("Name", true, func(e *corev1.Event) string { return e.Name }),
	}
}

// eventCodec stores an Event of events.k8s.io as a core one.
type eventCodec struct{ runtime.Codec }

func (c eventCodec) Encode(o runtime.Object, w io.Writer) error {
	return c.Codec.Encode(asCoreEvent(o.(*eventsv1.Event)), w)
}

func (c eventCodec) Decode(data []byte, _ *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	var e corev1.Event
	if _, _, err := c.Codec.Decode(data, nil, &e); err != nil {
		return nil, nil, err
	}
	out, ok := into.(*eventsv1.Event)
	if !ok {
		out = &eventsv1.Event{}
	}
	*out = eventsv1.Event{
		ObjectMeta: e.ObjectMeta, EventTime: e.EventTime, Series: (*eventsv1.EventSeries)(e.Series),
		ReportingController: e.ReportingController, ReportingInstance: e.ReportingInstance,
		Action: e.Action, Reason: e.Reason, Type: e.Type, Note: e.Message, Regarding: e.InvolvedObject, Related: e.Related,
		DeprecatedSource: e.Source, DeprecatedCount: e.Count,
		DeprecatedFirstTimestamp: e.FirstTimestamp, DeprecatedLastTimestamp: e.LastTimestamp,
	}
	kind := eventsv1.SchemeGroupVersion.WithKind("Event")
	out.SetGroupVersionKind(kind)
	return out, &kind, nil
}

func asCoreEvent(e *eventsv1.Event) *corev1.Event {
	return &corev1.Event{
		ObjectMeta: e.ObjectMeta, EventTime: e.EventTime, Series: (*corev1.EventSeries)(e.Series),
		ReportingController: e.ReportingController, ReportingInstance: e.ReportingInstance,
		Action: e.Action, Reason: e.Reason, Type: e.Type, Message: e.Note, InvolvedObject: e.Regarding, Related: e.Related,
		Source: e.DeprecatedSource, Count: e.DeprecatedCount,
		FirstTimestamp: e.DeprecatedFirstTimestamp, LastTimestamp: e.DeprecatedLastTimestamp,
	}
}
