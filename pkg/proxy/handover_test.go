package proxy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
)

func TestTakingOverInALongHome(t *testing.T) {
	t.Parallel()
	home := filepath.Join(t.TempDir(), strings.Repeat("long", 40))
	first := startChild(t, home)
	a, b := connect(t, Options{Home: home}), connect(t, Options{Home: home})
	create(t, a, "before")
	if holds(a) || holds(b) {
		t.Fatal("two processes hold the store")
	}
	for path, want := range map[string]os.FileMode{folder(home).socket(): 0o600, folder(home).private(): 0o700} {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm() != want {
			t.Errorf("%s: %v, %v", path, info, err)
		}
	}
	first.kill()
	create(t, a, "after")
	list, err := configMaps(b).List(t.Context(), metav1.ListOptions{})
	if err != nil || len(list.Items) != 2 || !holds(a) || holds(b) {
		t.Fatal(list, err, holds(a), holds(b))
	}
}

// Each worker's writes fail or show twice if they are repeated, and the holder goes while several are in flight.
func TestWritesHappenOnceWhenTheHolderGoes(t *testing.T) {
	t.Parallel()
	const workers, laps = 6, 6
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 12 {
		home := t.TempDir()
		holder := startChild(t, home)
		c := connect(t, Options{Home: home})
		client := configMaps(c)
		changes, err := client.Watch(t.Context(), metav1.ListOptions{})
		must(t, err)

		var group errgroup.Group
		var started atomic.Int64
		moment, now := 1+random.Int64N(workers*laps/2), make(chan struct{})
		for worker := range workers {
			group.Go(func() error {
				for lap := range laps {
					if started.Add(1) == moment {
						close(now)
					}
					if err := writeUnrepeatably(t.Context(), client, fmt.Sprintf("w%d-%d-", worker, lap)); err != nil {
						return err
					}
				}
				return nil
			})
		}
		<-now
		if round%4 == 0 {
			holder.exit(t)
		} else {
			holder.kill()
		}
		must(t, group.Wait())

		last := create(t, c, "last")
		stories := map[string][]watch.EventType{}
		for event := range changes.ResultChan() {
			changed, ok := event.Object.(*corev1.ConfigMap)
			if !ok {
				t.Fatalf("round %d: the watch gave %+v", round, event.Object)
			}
			if changed.UID == last.UID {
				break
			}
			stories[changed.Name] = append(stories[changed.Name], event.Type)
		}
		// A watcher that lagged by more than one write to an object is given only the latest, so a story may be short.
		for name, story := range stories {
			whole := []watch.EventType{watch.Added, watch.Modified, watch.Modified, watch.Deleted}
			short := len(story) >= 2 && len(story) < 4 && story[0] == watch.Added && slices.Index(story, watch.Deleted) == len(story)-1
			if !slices.Equal(story, whole) && (!short || round%4 == 0) {
				t.Errorf("round %d: %s was %v", round, name, story)
			}
		}
		if list, err := client.List(t.Context(), metav1.ListOptions{}); err != nil || len(list.Items) != 1 || round%4 == 0 && len(stories) != workers*laps {
			t.Fatalf("round %d: %d objects were seen, and these are left: %v, %v", round, len(stories), list, err)
		}
		if left, _ := os.ReadDir(folder(home).receipts()); len(left) > workers {
			t.Errorf("round %d: receipts pile up: %v", round, left)
		}
		must(t, c.Close())
	}
}

func writeUnrepeatably(ctx context.Context, client corev1client.ConfigMapInterface, prefix string) error {
	made, err := client.Create(ctx, &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{GenerateName: prefix}, Data: map[string]string{"k": "v"},
	}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	made.Data["other"] = "v"
	if _, err := client.Update(ctx, made, metav1.UpdateOptions{}); err != nil {
		return err
	}
	if _, err := client.Patch(ctx, made.Name, types.JSONPatchType, []byte(`[{"op":"remove","path":"/data/k"}]`), metav1.PatchOptions{}); err != nil {
		return err
	}
	return client.Delete(ctx, made.Name, metav1.DeleteOptions{})
}

// A watch moves to a new holder only as it is read, so here a whole holder comes and goes unseen.
func TestAWatchIsToldWhatItMissed(t *testing.T) {
	t.Parallel()
	options := Options{Home: t.TempDir()}
	first := connect(t, options)
	for _, name := range []string{"untouched", "changed", "deleted", "replaced"} {
		create(t, first, name)
	}
	watcher := connect(t, options)
	list, err := configMaps(watcher).List(t.Context(), metav1.ListOptions{})
	must(t, err)
	stream, err := corev1client.NewForConfigOrDie(watcher.Config).RESTClient().Get().Namespace("default").Resource("configmaps").
		Param("watch", "true").Param("resourceVersion", list.ResourceVersion).SetHeader("Accept", "application/json").Stream(t.Context())
	must(t, err)
	defer stream.Close()
	create(t, first, "seen")
	must(t, first.Close())

	second := connect(t, options)
	_, err = configMaps(second).Patch(t.Context(), "changed", types.MergePatchType, []byte(`{"data":{"k":"v"}}`), metav1.PatchOptions{})
	must(t, errors.Join(err, configMaps(second).Delete(t.Context(), "deleted", metav1.DeleteOptions{}),
		configMaps(second).Delete(t.Context(), "replaced", metav1.DeleteOptions{})))
	create(t, second, "replaced")
	must(t, second.Close())
	create(t, connect(t, options), "later")

	var got []string
	for events := json.NewDecoder(stream); len(got) < 6; {
		var event struct {
			Type   string
			Object corev1.ConfigMap
		}
		must(t, events.Decode(&event))
		got = append(got, event.Type+" "+event.Object.Name)
	}
	slices.Sort(got[1:3])
	if want := []string{"ADDED seen", "DELETED deleted", "DELETED replaced", "MODIFIED changed", "ADDED replaced", "ADDED later"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAnInformerCarriesOnWithoutListingAgain(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	holder := startChild(t, home)
	c := connect(t, Options{Home: home})
	create(t, c, "before")
	var requests atomic.Int32
	source := cache.NewFilteredListWatchFromClient(corev1client.NewForConfigOrDie(c.Config).RESTClient(), "configmaps", "default",
		func(*metav1.ListOptions) { requests.Add(1) })
	informer := cache.NewSharedInformer(source, &corev1.ConfigMap{}, 0)
	go informer.RunWithContext(t.Context())
	eventually(t, "the informer to fill", informer.HasSynced)
	atStart := requests.Load()

	holder.kill()
	must(t, configMaps(c).Delete(t.Context(), "before", metav1.DeleteOptions{}))
	create(t, c, "after")
	eventually(t, "the informer to follow", func() bool { return slices.Equal(informer.GetStore().ListKeys(), []string{"default/after"}) })
	if now := requests.Load(); now != atStart {
		t.Errorf("the informer made %d more requests", now-atStart)
	}
}

func TestAWatchEndsAtItsTimeoutAndAtClose(t *testing.T) {
	t.Parallel()
	options := Options{Home: t.TempDir()}
	holder, other := connect(t, options), connect(t, options)
	drain := func(c *Connection, seconds int64, then func() error) {
		changes, err := configMaps(c).Watch(t.Context(), metav1.ListOptions{TimeoutSeconds: &seconds})
		must(t, err)
		must(t, then())
		for event := range changes.ResultChan() {
			t.Errorf("the watch gave %+v", event)
		}
	}
	drain(other, 1, func() error { return nil })
	drain(other, 3600, other.Close)
	drain(holder, 3600, holder.Close)
	if _, err := configMaps(holder).List(t.Context(), metav1.ListOptions{}); !errors.Is(err, errClosed) {
		t.Errorf("after Close: %v", err)
	}
}

func TestAWatchFromBeforeTheHistoryExpires(t *testing.T) {
	t.Parallel()
	options := Options{Home: t.TempDir()}
	first := connect(t, options)
	old := create(t, first, "a").ResourceVersion
	create(t, first, "b")
	must(t, first.Close())
	for _, c := range []*Connection{connect(t, options), connect(t, options)} {
		changes, err := configMaps(c).Watch(t.Context(), metav1.ListOptions{ResourceVersion: old})
		must(t, err)
		if status, ok := (<-changes.ResultChan()).Object.(*metav1.Status); !ok || status.Reason != metav1.StatusReasonExpired {
			t.Errorf("got %+v", status)
		}
	}
}

func TestCloseLetsAnotherProcessFinishItsRequest(t *testing.T) {
	t.Parallel()
	options := Options{Home: t.TempDir()}
	holder := connect(t, options)
	socket, err := dialSocket(t.Context(), folder(options.Home).socket())
	must(t, err)
	defer socket.Close()
	const body = `{"metadata":{"name":"a"}}`
	fmt.Fprintf(socket, "POST /api/v1/namespaces/default/configmaps HTTP/1.1\r\nHost: kk\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n", len(body))
	_, err = io.ReadFull(socket, make([]byte, len("HTTP/1.1 100 Continue\r\n\r\n")))
	must(t, err)

	var closing sync.WaitGroup
	closing.Go(func() { holder.Close() })
	defer closing.Wait()
	eventually(t, "the socket to go", func() bool { _, err := os.Stat(folder(options.Home).socket()); return err != nil })
	fmt.Fprint(socket, body)
	if answer, _ := io.ReadAll(socket); !strings.HasPrefix(string(answer), "HTTP/1.1 201") {
		t.Errorf("the answer was %q", answer)
	}
}

func TestManyProcessesComeAndGo(t *testing.T) {
	t.Parallel()
	const workers, laps = 6, 8
	options := Options{Home: t.TempDir()}
	var group errgroup.Group
	for range workers {
		group.Go(func() error {
			for range laps {
				c, err := Connect(t.Context(), options)
				if err != nil {
					return err
				}
				_, err = configMaps(c).Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "a"}}, metav1.CreateOptions{})
				if err := errors.Join(err, c.Close()); err != nil {
					return err
				}
			}
			return nil
		})
	}
	must(t, group.Wait())
	if list, err := configMaps(connect(t, options)).List(t.Context(), metav1.ListOptions{}); err != nil || len(list.Items) != workers*laps {
		t.Fatal(len(list.Items), err)
	}
}
