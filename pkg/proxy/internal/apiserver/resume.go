package apiserver

import (
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/endpoints/handlers"
	"k8s.io/apiserver/pkg/storage"
)

// ResumeHeader asks for a watch that a later holder of the store can carry on, although the store's history ends with
// each holder. The request's body is a Cursor and the answer is a stream of Frames, both in gob.
const ResumeHeader = "Kk-Resume"

// Cursor is what a watch's client has been told. A new watch has the zero Cursor.
type Cursor struct {
	// Revision is the one up to which the client knows everything, or zero while it is getting the initial state.
	Revision uint64
	// Known has the revision of each object that matches the watch.
	Known map[Name]uint64
}

// Name tells an object from all others of its kind.
type Name struct {
	Namespace, Name string
	UID             types.UID
}

// Frame is at most one event, as a plain watch would send it, with what that does to the Cursor.
type Frame struct {
	Event []byte
	// Revision is zero to leave the Cursor's as it is. In Changed, zero means that the object is gone.
	Revision uint64
	Changed  map[Name]uint64
	// End says that the watch is over. A stream that stops without it is to be resumed.
	End bool
}

// Advance notes that the client has been given a Frame.
func (c *Cursor) Advance(f Frame) {
	c.Revision = cmp.Or(f.Revision, c.Revision)
	if c.Known == nil {
		c.Known = map[Name]uint64{}
	}
	for name, revision := range f.Changed {
		if c.Known[name] = revision; revision == 0 {
			delete(c.Known, name)
		}
	}
}

// resumable is the source of one watch's events and also the writer that they come back to, encoded.
type resumable struct {
	http.ResponseWriter
	server   *Server
	endpoint *endpoint
	cursor   Cursor

	// frames is nil until the watch has been accepted: a refusal is an ordinary answer.
	frames  *gob.Encoder
	opening *Frame
	event   []byte
	// effects has a Frame for each event on its way through the handler, which flushes once after each.
	effects chan Frame
}

func (s *Server) serveResumable(w http.ResponseWriter, req *http.Request, e *endpoint) error {
	r := &resumable{ResponseWriter: w, server: s, endpoint: e, effects: make(chan Frame, 2)}
	if err := gob.NewDecoder(req.Body).Decode(&r.cursor); err != nil {
		return apierrors.NewBadRequest("reading the watch's cursor: " + err.Error())
	}
	handlers.ListResource(e, r, &e.scope, true, minWatchTimeout)(r, req)
	if r.frames != nil && e.Storage.Storage.ReadinessCheck() == nil {
		_ = r.frames.Encode(Frame{End: true})
	}
	return nil
}

func (r *resumable) WriteHeader(code int) {
	if code == http.StatusOK {
		r.frames = gob.NewEncoder(r.ResponseWriter)
	}
	r.ResponseWriter.WriteHeader(code)
}

func (r *resumable) Write(data []byte) (int, error) {
	if r.frames == nil {
		return r.ResponseWriter.Write(data)
	}
	r.event = append(r.event, data...)
	return len(data), nil
}

func (r *resumable) Flush() {
	var frame Frame
	switch {
	case r.frames == nil:
		return
	case r.opening != nil:
		frame, r.opening = *r.opening, nil
	case len(r.event) == 0:
		return
	default:
		frame = <-r.effects
		frame.Event, r.event = r.event, nil
	}
	// A failed write cancels the request, which ends the watch.
	if r.frames.Encode(frame) == nil {
		_ = http.NewResponseController(r.ResponseWriter).Flush()
	}
}

func (r *resumable) Watch(ctx context.Context, options *internalversion.ListOptions) (watch.Interface, error) {
	r.opening = &Frame{}
	missed, from, err := r.catchUp(ctx, options)
	if refusal, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsResourceExpired(err) {
		// Clients expect this one as an event.
		expired := watch.Event{Type: watch.Error, Object: &refusal.ErrStatus}
		return r.relay(ctx, []watch.Event{expired}, 0, watch.NewEmptyWatch()), nil
	} else if err != nil {
		return nil, err
	}
	later := *options
	later.ResourceVersion, later.ResourceVersionMatch, later.SendInitialEvents = strconv.FormatUint(from, 10), "", nil
	source, err := r.endpoint.Watch(ctx, &later)
	if err != nil {
		return nil, err
	}
	if len(missed) == 0 {
		r.opening.Revision = from
	}
	return r.relay(ctx, missed, from, source), nil
}

// catchUp returns the events that bring the client to a revision from which this holder has history.
func (r *resumable) catchUp(ctx context.Context, options *internalversion.ListOptions) ([]watch.Event, uint64, error) {
	asked, err := storage.APIObjectVersioner{}.ParseResourceVersion(options.ResourceVersion)
	if err != nil {
		return nil, 0, apierrors.NewBadRequest(err.Error())
	}
	initial := options.SendInitialEvents
	switch {
	case r.cursor.Revision >= r.server.opened:
		return nil, r.cursor.Revision, nil
	case r.cursor.Revision != 0:
		state, revision, err := r.list(ctx, options, r.server.opened)
		return r.difference(state, revision), revision, err
	case initial == nil && asked == 0, initial != nil && *initial:
		state, revision, err := r.list(ctx, options, 0)
		if err != nil {
			return nil, 0, err
		}
		if asked > revision {
			return nil, 0, storage.NewTooLargeResourceVersionError(asked, revision, 1)
		}
		missed := r.difference(state, revision)
		if initial != nil && options.AllowWatchBookmarks {
			marker := r.stub(Name{}, revision)
			marker.SetAnnotations(map[string]string{metav1.InitialEventsAnnotationKey: "true"})
			missed = append(missed, watch.Event{Type: watch.Bookmark, Object: marker})
		}
		return missed, revision, nil
	}
	// The client knows the state already, but its Cursor does not.
	state, revision, err := r.list(ctx, options, asked)
	r.opening.Changed = map[Name]uint64{}
	for _, o := range state {
		r.opening.Changed[nameOf(o)] = revisionOf(o)
	}
	return nil, revision, err
}

// list returns what the watch matches at a revision, or with zero at the latest.
func (r *resumable) list(ctx context.Context, watched *internalversion.ListOptions, revision uint64) ([]object, uint64, error) {
	options := &internalversion.ListOptions{LabelSelector: watched.LabelSelector, FieldSelector: watched.FieldSelector}
	if revision != 0 {
		options.ResourceVersion, options.ResourceVersionMatch = strconv.FormatUint(revision, 10), metav1.ResourceVersionMatchExact
	}
	list, err := r.endpoint.List(ctx, options)
	if err != nil {
		return nil, 0, err
	}
	items, err := itemsOf(list)
	return items, revisionOf(list.(metav1.ListInterface)), err
}

// difference puts deletions first, since a name may have been taken again.
func (r *resumable) difference(state []object, revision uint64) (events []watch.Event) {
	gone := maps.Clone(r.cursor.Known)
	for _, o := range state {
		delete(gone, nameOf(o))
	}
	for name := range gone {
		events = append(events, watch.Event{Type: watch.Deleted, Object: r.stub(name, revision)})
	}
	if r.cursor.Revision != 0 {
		slices.SortFunc(state, func(a, b object) int { return cmp.Compare(revisionOf(a), revisionOf(b)) })
	}
	for _, o := range state {
		if known := r.cursor.Known[nameOf(o)]; known == 0 {
			events = append(events, watch.Event{Type: watch.Added, Object: o})
		} else if known != revisionOf(o) {
			events = append(events, watch.Event{Type: watch.Modified, Object: o})
		}
	}
	return events
}

func (r *resumable) stub(name Name, revision uint64) object {
	o := r.endpoint.New().(object)
	o.SetNamespace(name.Namespace)
	o.SetName(name.Name)
	o.SetUID(name.UID)
	o.SetResourceVersion(strconv.FormatUint(revision, 10))
	return o
}

// relay passes on the missed events, which lead to revision from, and then those of source.
func (r *resumable) relay(ctx context.Context, missed []watch.Event, from uint64, source watch.Interface) watch.Interface {
	events := make(chan watch.Event)
	relayed := watch.NewProxyWatcher(events)
	send := func(event watch.Event, revision uint64) bool {
		effect := Frame{Revision: revision}
		switch o, _ := event.Object.(object); event.Type {
		case watch.Added, watch.Modified:
			effect.Changed = map[Name]uint64{nameOf(o): revisionOf(o)}
		case watch.Deleted:
			effect.Changed = map[Name]uint64{nameOf(o): 0}
		}
		select {
		case r.effects <- effect:
		case <-ctx.Done():
			return false
		}
		select {
		case events <- event:
			return true
		case <-ctx.Done():
			return false
		}
	}
	go func() {
		defer close(events)
		defer source.Stop()
		for i, event := range missed {
			var reached uint64
			if i == len(missed)-1 {
				reached = from
			}
			if !send(event, reached) {
				return
			}
		}
		for event := range source.ResultChan() {
			var reached uint64
			if o, ok := event.Object.(object); ok {
				reached = revisionOf(o)
			}
			if !send(event, reached) {
				return
			}
		}
	}()
	return relayed
}

func nameOf(o object) Name { return Name{o.GetNamespace(), o.GetName(), o.GetUID()} }

func revisionOf(o interface{ GetResourceVersion() string }) uint64 {
	revision, _ := strconv.ParseUint(o.GetResourceVersion(), 10, 64)
	return revision
}
