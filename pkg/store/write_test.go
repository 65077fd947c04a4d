package store

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	bolt "go.etcd.io/bbolt"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/apis/example"
	"k8s.io/apiserver/pkg/storage"
)

func TestConcurrentUpdatesAllCount(t *testing.T) {
	r := pods(open(t, t.TempDir(), Options{}))
	put(t, r, pod("counter", 0))
	increment := storage.SimpleUpdate(func(object runtime.Object) (runtime.Object, error) {
		object.(*example.Pod).Generation++
		return object, nil
	})
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			for range 10 {
				assert.NoError(t, r.GuaranteedUpdate(t.Context(), "/pods/counter", &example.Pod{}, false, nil, increment, nil))
			}
		})
	}
	group.Wait()
	require.EqualValues(t, 80, list(t, r).Items[0].Generation)
}

func TestWaitingWritersShareACommit(t *testing.T) {
	s := open(t, t.TempDir(), Options{})
	commits := func() (id int) {
		require.NoError(t, s.db.View(func(tx *bolt.Tx) error { id = tx.ID(); return nil }))
		return id
	}
	before := commits()
	held, err := s.db.Begin(true)
	require.NoError(t, err)
	var started, finished sync.WaitGroup
	for i := range 100 {
		started.Add(1)
		finished.Go(func() {
			started.Done()
			_, err := s.swap(t.Context(), fmt.Sprint("/pods/", i), 0, &record{})
			assert.NoError(t, err)
		})
	}
	started.Wait()
	require.NoError(t, held.Rollback())
	finished.Wait()
	require.EqualValues(t, 101, s.history.position().head)
	require.Less(t, commits()-before, 50)
}

func TestPagesShowThePastAsItWas(t *testing.T) {
	r := pods(open(t, t.TempDir(), Options{}))
	random, stored := rand.New(rand.NewPCG(5, 6)), map[string]bool{}
	var past []*example.PodList
	for range 60 {
		name := fmt.Sprint("p", random.IntN(10))
		if stored[name] = !stored[name] || random.IntN(3) > 0; stored[name] {
			put(t, r, pod(name, random.IntN(2*maxInlineSize)))
		} else {
			remove(t, r, name)
		}
		past = append(past, list(t, r))
	}
	for _, want := range past {
		options := everything(want.ResourceVersion)
		options.ResourceVersionMatch, options.Predicate.Limit = metav1.ResourceVersionMatchExact, 3
		got := []example.Pod{}
		for more := true; more; {
			page := &example.PodList{}
			require.NoError(t, r.GetList(t.Context(), "/pods", options, page))
			got, more = append(got, page.Items...), page.Continue != ""
			options.ResourceVersion, options.ResourceVersionMatch, options.Predicate.Continue = "", "", page.Continue
		}
		require.Equal(t, want.Items, got)
	}
}

func TestALabelSelectorDecodesOnlyWhatMatches(t *testing.T) {
	s := newSubject(open(t, t.TempDir(), Options{}))
	for i := range 6 {
		object := pod(fmt.Sprint("p", i), 10_000)
		object.Labels = map[string]string{"run": fmt.Sprint(i % 3)}
		put(t, s.resource, object)
	}
	options, found := everything(""), &example.PodList{}
	options.Predicate.Label, options.Predicate.GetAttrs = labels.Set{"run": "1"}.AsSelector(), storage.DefaultClusterScopedAttr
	require.NoError(t, s.GetList(t.Context(), "/pods", options, found))
	require.Len(t, found.Items, 2)
	require.EqualValues(t, 2, s.prefix.GetReadsAndReset())
}

func TestOversizedWritesAreRefused(t *testing.T) {
	r := pods(open(t, t.TempDir(), Options{}))
	require.True(t, apierrors.IsRequestEntityTooLargeError(r.Create(t.Context(), "/pods/p", pod("p", maxObjectSize), nil, 0)))
	require.True(t, apierrors.IsBadRequest(r.Create(t.Context(), "/pods/"+strings.Repeat("p", 40_000), pod("p", 0), nil, 0)))
	require.Empty(t, list(t, r).Items)
}

func TestAClosedStoreRefusesEverything(t *testing.T) {
	r := pods(open(t, t.TempDir(), Options{}))
	require.NoError(t, r.store.Close())
	require.ErrorIs(t, r.Create(t.Context(), "/pods/p", pod("p", 0), nil, 0), errClosed)
	require.ErrorIs(t, r.Get(t.Context(), "/pods/p", storage.GetOptions{}, &example.Pod{}), errClosed)
	require.ErrorIs(t, r.ReadinessCheck(), errClosed)
	_, err := r.Watch(t.Context(), "/pods", everything(""))
	require.ErrorIs(t, err, errClosed)
}

func TestALongListIsOneRevision(t *testing.T) {
	r := pods(open(t, t.TempDir(), Options{}))
	var want, got []string
	for i := range 6 {
		want = append(want, "/pods/"+put(t, r, pod(fmt.Sprint("p", i), maxChunkBytes/4)).Name)
	}
	s := &scan{within: span{"/pods/", true}, needsData: func(*record) bool { return true }}
	require.NoError(t, s.run(r.store, func(path string, stored *record) (bool, error) {
		if got = append(got, path); len(got) == 1 {
			remove(t, r, "p5")
			put(t, r, pod("p6", 0))
		}
		require.Len(t, stored.data, stored.size)
		return true, nil
	}))
	require.Equal(t, want, got)
}
