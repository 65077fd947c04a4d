package objects

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"kk.dev/kk/internal/kube"
)

// Item is an object, or its row in a table.
type Item struct {
	metav1.ObjectMeta `json:"metadata"`
	// JSON is set for an object, and Row for a row.
	JSON json.RawMessage `json:"-"`
	Row  metav1.TableRow `json:"-"`
}

// Lister reads a Selection.
type Lister struct {
	Selection
	// Columns are those of the rows that were read.
	Columns []metav1.TableColumnDefinition

	client rest.Interface
	rows   bool
	// version is where a watch starts, and shown what it need not show again after a break.
	version string
	shown   map[types.UID]Item
}

// NewLister returns a Lister of whole objects, or of the rows that the API makes of them.
func NewLister(config *rest.Config, selection Selection, rows bool) (*Lister, error) {
	config = rest.CopyConfig(config)
	config.GroupVersion, config.APIPath = new(selection.Kind.GroupVersion()), "/apis"
	if selection.Kind.Group == "" {
		config.APIPath = "/api"
	}
	config.NegotiatedSerializer = serializer.NewCodecFactory(kube.Scheme()).WithoutConversion()
	client, err := rest.RESTClientFor(config)
	return &Lister{Selection: selection, client: client, rows: rows}, err
}

func (l *Lister) request() *rest.Request {
	request := l.client.Get().NamespaceIfScoped(l.Namespace, !l.Kind.ClusterWide && l.Namespace != "").Resource(l.Kind.Plural)
	if l.rows {
		request.SetHeader("Accept", "application/json;as=Table;v=v1;g=meta.k8s.io")
	}
	if l.Labels != "" {
		request.Param("labelSelector", l.Labels)
	}
	if len(l.Names) == 1 {
		request.Param("fieldSelector", fields.OneTermEqualSelector("metadata.name", l.Names[0]).String())
	}
	return request
}

// List returns the items, Pipelines oldest first. Each name in the selection must exist.
func (l *Lister) List(ctx context.Context) ([]Item, error) {
	items, err := l.list(ctx)
	if err != nil {
		return nil, err
	}
	var errs []error
	for _, name := range l.Names {
		if !slices.ContainsFunc(items, func(item Item) bool { return item.Name == name }) {
			errs = append(errs, l.missing(name, l.allNames(ctx)))
		}
	}
	l.shown = map[types.UID]Item{}
	for _, item := range items {
		l.shown[item.UID] = item
	}
	return items, errors.Join(errs...)
}

func (l *Lister) allNames(ctx context.Context) (names []string) {
	all := Lister{Selection: Selection{Kind: l.Kind, Namespace: l.Namespace}, client: l.client, rows: true}
	// The names only serve a hint.
	items, _ := all.list(ctx)
	for _, item := range items {
		names = append(names, item.Name)
	}
	return names
}

func (l *Lister) list(ctx context.Context) ([]Item, error) {
	var items []Item
	for next, first := "", true; first || next != ""; first = false {
		result := l.request().Param("limit", "500").Param("continue", next).Do(ctx)
		if err := result.Error(); err != nil {
			return nil, kube.Explain(err)
		}
		body, _ := result.Raw()
		page, meta, err := l.decode(body, true)
		if err != nil {
			return nil, err
		}
		items, next, l.version = append(items, page...), meta.Continue, meta.ResourceVersion
	}
	if l.Kind.Kind == kube.Pipelines.Kind {
		slices.SortStableFunc(items, func(a, b Item) int { return kube.Created(&a).Compare(kube.Created(&b)) })
	}
	return items, nil
}

// decode reads a table, a list or one object, and drops what the selection does not name.
func (l *Lister) decode(body []byte, isList bool) ([]Item, metav1.ListMeta, error) {
	var page struct {
		metav1.Table
		Items []json.RawMessage `json:"items"`
	}
	if !isList && !l.rows {
		page.Items = append(page.Items, body)
	} else if err := json.Unmarshal(body, &page); err != nil {
		return nil, page.ListMeta, err
	}
	if page.ColumnDefinitions != nil {
		l.Columns = page.ColumnDefinitions
	}
	var items []Item
	for _, object := range page.Items {
		items = append(items, Item{JSON: object})
	}
	for _, row := range page.Rows {
		items = append(items, Item{JSON: row.Object.Raw, Row: row})
	}
	for i := range items {
		if err := json.Unmarshal(items[i].JSON, &items[i]); err != nil {
			return nil, page.ListMeta, err
		}
	}
	return slices.DeleteFunc(items, func(item Item) bool {
		return len(l.Names) > 0 && !slices.Contains(l.Names, item.Name)
	}), page.ListMeta, nil
}

// Watch shows each change after List, until ctx ends. It outlasts the process that holds the embedded store.
func (l *Lister) Watch(ctx context.Context, show func(Item) error) error {
	for pause := time.Duration(0); ; pause = min(2*pause+time.Millisecond, time.Second) {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pause):
		}
		err := kube.Retry(ctx, func() error { return l.watch(ctx, show) })
		if apierrors.IsResourceExpired(err) || apierrors.IsGone(err) {
			err = l.catchUp(ctx, show)
		}
		if err != nil && ctx.Err() == nil {
			return err
		}
	}
}

func (l *Lister) watch(ctx context.Context, show func(Item) error) error {
	stream, err := l.request().Param("watch", "true").Param("resourceVersion", l.version).Stream(ctx)
	if err != nil {
		return err
	}
	defer stream.Close()
	for changes := json.NewDecoder(stream); ; {
		var change metav1.WatchEvent
		if changes.Decode(&change) != nil {
			return nil
		}
		if watch.EventType(change.Type) == watch.Error {
			var refusal apierrors.StatusError
			return errors.Join(json.Unmarshal(change.Object.Raw, &refusal.ErrStatus), &refusal)
		}
		items, _, err := l.decode(change.Object.Raw, false)
		if err != nil {
			return err
		}
		for _, item := range items {
			l.version, l.shown[item.UID] = item.ResourceVersion, item
			if watch.EventType(change.Type) == watch.Deleted {
				delete(l.shown, item.UID)
			}
			if err := show(item); err != nil {
				return err
			}
		}
	}
}

// catchUp shows what changed during a break in the watch that the API no longer remembers.
func (l *Lister) catchUp(ctx context.Context, show func(Item) error) error {
	var items []Item
	err := kube.Retry(ctx, func() (err error) {
		items, err = l.list(ctx)
		return err
	})
	if err != nil {
		return err
	}
	gone := l.shown
	l.shown = map[types.UID]Item{}
	for _, item := range items {
		if err == nil && gone[item.UID].ResourceVersion != item.ResourceVersion {
			err = show(item)
		}
		l.shown[item.UID] = item
		delete(gone, item.UID)
	}
	for _, item := range gone {
		if err == nil {
			err = show(item)
		}
	}
	return err
}
