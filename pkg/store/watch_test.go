package store

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/apis/example"
	"k8s.io/apiserver/pkg/storage"
)

func startWatch(t *testing.T, r *resource, options storage.ListOptions) <-chan watch.Event {
	t.Helper()
	w, err := r.Watch(t.Context(), r.Prefix, options)
	require.NoError(t, err)
	return w.ResultChan()
}

func nextPod(t *testing.T, events <-chan watch.Event, kind watch.EventType) *example.Pod {
	t.Helper()
	event := <-events
	require.Equal(t, kind, event.Type, event.Object)
	return event.Object.(*example.Pod)
}

func requireEndsWith(t *testing.T, code int, event watch.Event, events <-chan watch.Event) {
	t.Helper()
	require.Equal(t, watch.Error, event.Type)
	require.EqualValues(t, code, event.Object.(*metav1.Status).Code)
	_, open := <-events
	require.False(t, open)
}

func TestAWatchAcrossATakeoverMissesNothing(t *testing.T) {
	dir := t.TempDir()
	first := open(t, dir, Options{})
	old := put(t, pods(first), pod("old", 0))
	options := everything(old.ResourceVersion)
	options.Predicate.AllowWatchBookmarks = true
	before := startWatch(t, pods(first), options)
	put(t, pods(first), pod("seen", 0))
	put(t, storageAt(first, "/other"), pod("unrelated", 0))
	require.NoError(t, first.Close())
	require.Equal(t, "seen", nextPod(t, before, watch.Added).Name)
	bookmark := nextPod(t, before, watch.Bookmark)
	require.Empty(t, <-before)

	second := pods(open(t, dir, Options{}))
	behind := startWatch(t, second, everything(old.ResourceVersion))
	requireEndsWith(t, http.StatusGone, <-behind, behind)
	ahead := startWatch(t, second, everything("1000"))
	requireEndsWith(t, http.StatusGatewayTimeout, <-ahead, ahead)
	put(t, second, pod("new", 0))
	require.Equal(t, "new", nextPod(t, startWatch(t, second, everything(bookmark.ResourceVersion)), watch.Added).Name)
}

func TestHistoryIsBounded(t *testing.T) {
	for name, options := range map[string]Options{"by count": {HistoryCount: 5}, "by bytes": {HistoryBytes: 55_000}} {
		t.Run(name, func(t *testing.T) {
			r := pods(open(t, t.TempDir(), options))
			var versions []string
			for i := range 10 {
				versions = append(versions, put(t, r, pod(fmt.Sprint("p", i), 10_000)).ResourceVersion)
			}
			require.Equal(t, "p5", nextPod(t, startWatch(t, r, everything(versions[4])), watch.Added).Name)
			late := startWatch(t, r, everything(versions[3]))
			requireEndsWith(t, http.StatusGone, <-late, late)
		})
	}
}

func TestASlowWatchHoldsUpNoWriterAndSkipsNothing(t *testing.T) {
	r := pods(open(t, t.TempDir(), Options{HistoryCount: 4}))
	events := startWatch(t, r, everything(""))
	for i := range 3 * watchBuffer {
		put(t, r, pod(fmt.Sprint("p", i), 0))
	}
	event := <-events
	for i := 0; event.Type == watch.Added; i++ {
		require.Equal(t, fmt.Sprint("p", i), event.Object.(*example.Pod).Name)
		event = <-events
	}
	requireEndsWith(t, http.StatusGone, event, events)
}

func TestProgressOnRequest(t *testing.T) {
	s := open(t, t.TempDir(), Options{})
	options := everything("")
	options.ProgressNotify = true
	events := startWatch(t, pods(s), options)
	latest := put(t, storageAt(s, "/other"), pod("unrelated", 0))
	require.NoError(t, pods(s).RequestWatchProgress(t.Context()))
	require.Equal(t, latest.ResourceVersion, nextPod(t, events, watch.Bookmark).ResourceVersion)
}

func TestExpiryOutlivesUpdatesAndTheProcess(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	first := pods(open(t, dir, Options{}))
	require.NoError(t, first.Create(t.Context(), "/pods/long", pod("long", 0), nil, 1<<62))
	require.NoError(t, first.Create(t.Context(), "/pods/short", pod("short", 0), nil, 2))
	put(t, first, pod("short", 20_000))
	require.NoError(t, first.store.Close())

	second := pods(open(t, dir, Options{}))
	events := startWatch(t, second, everything(""))
	for len(list(t, second).Items) > 1 {
		<-events
	}
	require.Equal(t, "long", list(t, second).Items[0].Name)
}
