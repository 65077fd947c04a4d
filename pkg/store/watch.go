package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/storage"
	flowcontrol "k8s.io/apiserver/pkg/util/flowcontrol"
)

const (
	watchBuffer = 16
	// lastBookmarkLead is how long before its deadline a watch gets a bookmark to resume from.
	lastBookmarkLead = 2 * time.Second
)

type watcher struct {
	resource *resource
	within   span
	options  storage.ListOptions
	// revision is the latest one that has been dealt with.
	revision uint64
	nudges   int
	events   chan watch.Event
	cancel   context.CancelFunc
}

func (w *watcher) ResultChan() <-chan watch.Event { return w.events }
func (w *watcher) Stop()                          { w.cancel() }

func (r *resource) RequestWatchProgress(context.Context) error {
	r.store.history.nudge()
	return nil
}

func (r *resource) Watch(ctx context.Context, key string, options storage.ListOptions) (watch.Interface, error) {
	path, err := r.path(key, options.Recursive)
	if err != nil {
		return nil, err
	}
	revision, err := versioner.ParseResourceVersion(options.ResourceVersion)
	if err != nil {
		return nil, err
	}
	now := r.store.history.position()
	if now.stopped != nil {
		return nil, now.stopped
	}
	w := &watcher{
		resource: r, within: span{path, options.Recursive}, options: options,
		revision: now.head, nudges: now.nudges, events: make(chan watch.Event, watchBuffer),
	}
	// The starting state is read before returning, so that every later write is an event of its own.
	var initial []change
	switch send := options.SendInitialEvents; {
	case revision > now.head:
		err = storage.NewTooLargeResourceVersionError(revision, now.head, 1)
	case send == nil && revision == 0, send != nil && *send:
		initial, err = w.readState()
	case revision != 0:
		w.revision = revision
	}
	flowcontrol.WatchInitialized(ctx)
	ctx, w.cancel = context.WithCancel(ctx)
	go func() {
		defer close(w.events)
		defer w.cancel()
		if err == nil {
			err = w.run(ctx, initial)
		}
		if err != nil {
			w.sendError(ctx, err)
		}
	}()
	return w, nil
}

// readState returns what is stored now, as creations.
func (w *watcher) readState() (state []change, err error) {
	s := &scan{within: w.within, needsData: func(stored *record) bool { return stored.mayMatch(w.options.Predicate.Label) }}
	err = s.run(w.resource.store, func(path string, stored *record) (bool, error) {
		if s.needsData(stored) {
			state = append(state, change{path: path, revision: stored.revision, after: stored})
		}
		return true, nil
	})
	w.revision = s.revision
	return state, err
}

func (w *watcher) run(ctx context.Context, initial []change) error {
	if err := w.sendChanges(ctx, initial); err != nil {
		return err
	}
	if send := w.options.SendInitialEvents; send != nil && *send && w.options.Predicate.AllowWatchBookmarks {
		marker := w.resource.New()
		if err := storage.AnnotateInitialEventsEndBookmark(marker); err != nil {
			return err
		}
		if err := w.sendBookmark(ctx, marker); err != nil {
			return err
		}
	}
	return w.follow(ctx)
}

func (w *watcher) follow(ctx context.Context) error {
	history := w.resource.store.history
	wantsBookmarks := w.options.Predicate.AllowWatchBookmarks || w.options.ProgressNotify
	timer := time.NewTimer(w.untilBookmark(ctx))
	defer timer.Stop()
	for due := false; ; {
		now := history.position()
		changes, ok := history.between(w.revision, now.head)
		if !ok {
			return apierrors.NewResourceExpired(fmt.Sprintf("too old resource version: %d (%d)", w.revision, now.head))
		}
		if err := w.sendChanges(ctx, changes); err != nil {
			return err
		}
		w.revision = now.head
		// A bookmark at closing lets the client resume at the next holder of the file without listing again.
		if wantsBookmarks && (due || now.stopped != nil) || w.options.ProgressNotify && now.nudges != w.nudges {
			if err := w.sendBookmark(ctx, w.resource.New()); err != nil {
				return err
			}
		}
		due, w.nudges = false, now.nudges
		if errors.Is(now.stopped, errClosed) {
			return nil
		} else if now.stopped != nil {
			return now.stopped
		}
		select {
		case <-ctx.Done():
			return nil
		case <-now.changed:
		case <-timer.C:
			due = true
			timer.Reset(w.untilBookmark(ctx))
		}
	}
}

func (w *watcher) untilBookmark(ctx context.Context) time.Duration {
	interval := w.resource.store.bookmarkInterval
	if deadline, ok := ctx.Deadline(); ok {
		if wait := time.Until(deadline) - lastBookmarkLead; wait > 0 {
			return min(interval, wait)
		}
	}
	return interval
}

// sendChanges clears changes as it goes, so that a long backlog is not held twice.
func (w *watcher) sendChanges(ctx context.Context, changes []change) error {
	for i, c := range changes {
		changes[i] = change{}
		if !w.within.contains(c.path) {
			continue
		}
		event, err := w.eventFor(ctx, c)
		if err == nil && event.Object != nil {
			err = w.send(ctx, event)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// eventFor describes a change as seen through the watch's selectors. The event has no object if it shows nothing.
func (w *watcher) eventFor(ctx context.Context, c change) (watch.Event, error) {
	predicate := w.options.Predicate
	after, err := w.resource.selected(ctx, c.path, c.after, predicate)
	if err != nil {
		return watch.Event{}, err
	}
	if after != nil && c.before != nil && predicate.Empty() {
		return watch.Event{Type: watch.Modified, Object: after}, nil
	}
	before, err := w.resource.selected(ctx, c.path, c.before, predicate)
	switch {
	case err != nil:
		return watch.Event{}, err
	case before == nil:
		return watch.Event{Type: watch.Added, Object: after}, nil
	case after == nil:
		return watch.Event{Type: watch.Deleted, Object: before}, versioner.UpdateObject(before, c.revision)
	}
	return watch.Event{Type: watch.Modified, Object: after}, nil
}

func (w *watcher) sendBookmark(ctx context.Context, marker runtime.Object) error {
	if err := versioner.UpdateObject(marker, w.revision); err != nil {
		return err
	}
	return w.send(ctx, watch.Event{Type: watch.Bookmark, Object: marker})
}

func (w *watcher) sendError(ctx context.Context, err error) {
	known, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		known = apierrors.NewInternalError(err)
	}
	_ = w.send(ctx, watch.Event{Type: watch.Error, Object: &known.ErrStatus})
}

func (w *watcher) send(ctx context.Context, event watch.Event) error {
	if ctx.Err() == nil {
		select {
		case w.events <- event:
			return nil
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}
