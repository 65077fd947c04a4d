package apiserver

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"

	"kk.dev/kk/pkg/proxy/internal/kinds"
	"kk.dev/kk/pkg/store"
)

const (
	configMaps = "/api/v1/namespaces/default/configmaps"
	secrets    = "/api/v1/namespaces/default/secrets"
)

// fixture is a Server that can be restarted on the same files.
type fixture struct {
	*testing.T
	dir    string
	kinds  []*kinds.Kind
	server *Server
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	f := &fixture{T: t, dir: t.TempDir(), kinds: kinds.Native()}
	f.open()
	t.Cleanup(f.close)
	return f
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) open() {
	db, err := store.Open(f.dir, store.Options{})
	f.must(err)
	f.server, err = New(f.Context(), db, f.kinds, filepath.Join(f.dir, "receipts"))
	f.must(err)
}

func (f *fixture) close() {
	f.server.collector.cancel()
	f.stopCollector(0)
	f.must(f.server.store.Close())
}

func (f *fixture) stopCollector(grace time.Duration) {
	select {
	case <-f.server.collector.done:
	default:
		f.server.Stop(grace)
	}
}

func (f *fixture) restart() { f.close(); f.open() }

func (f *fixture) rules(kind string) *kinds.Rules {
	rules, err := f.server.find(schema.GroupVersionResource{Version: "v1", Resource: kind}).kind.Load()
	f.must(err)
	return rules
}

func newRequest(method, path, body string) *http.Request {
	r := httptest.NewRequest(method, path, strings.NewReader(body))
	if method == http.MethodPatch {
		r.Header.Set("Content-Type", "application/json-patch+json")
	}
	return r
}

func (f *fixture) serve(r *http.Request) *httptest.ResponseRecorder {
	answer := httptest.NewRecorder()
	f.server.ServeHTTP(answer, r)
	return answer
}

func (f *fixture) expect(code int, r *http.Request) (o metav1.PartialObjectMetadata) {
	f.Helper()
	answer := f.serve(r)
	if answer.Code != code {
		f.Fatalf("%s %s: %d %s", r.Method, r.URL, answer.Code, answer.Body)
	}
	f.must(json.Unmarshal(answer.Body.Bytes(), &o))
	return o
}

func (f *fixture) count(path string) int {
	var list metav1.PartialObjectMetadataList
	f.must(json.Unmarshal(f.serve(newRequest("GET", path, "")).Body.Bytes(), &list))
	return len(list.Items)
}

func (f *fixture) awaitGone(path string) {
	f.Helper()
	f.must(wait.PollUntilContextTimeout(f.Context(), 5*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		return f.serve(newRequest("GET", path, "")).Code == http.StatusNotFound, nil
	}))
}

// family makes a ConfigMap that owns some Secrets.
func (f *fixture) family(name string, size int) {
	owner := f.expect(201, newRequest("POST", configMaps, `{"metadata":{"name":"`+name+`"}}`))
	for range size {
		f.expect(201, newRequest("POST", secrets, fmt.Sprintf(`{"metadata":{"generateName":"s","ownerReferences":
			[{"apiVersion":"v1","kind":"ConfigMap","name":%q,"uid":%q,"blockOwnerDeletion":true}]}}`, name, owner.UID)))
	}
}

func TestTheNextHolderFinishesCollecting(t *testing.T) {
	f := newFixture(t)
	f.stopCollector(0)
	for policy, size := range map[string]int{"Background": pageSize + 5, "Foreground": 3, "Orphan": 2} {
		f.family(strings.ToLower(policy), size)
		f.expect(200, newRequest("DELETE", configMaps+"/"+strings.ToLower(policy), `{"propagationPolicy":"`+policy+`"}`))
	}
	f.expect(201, newRequest("POST", secrets, `{"metadata":{"name":"stray","ownerReferences":
		[{"apiVersion":"v1","kind":"ConfigMap","name":"../secrets","uid":"../x"}]}}`))
	f.expect(201, newRequest("POST", "/api/v1/namespaces", `{"metadata":{"name":"going"}}`))
	f.expect(201, newRequest("POST", "/api/v1/namespaces/going/secrets", `{"metadata":{"name":"a"}}`))
	f.expect(200, newRequest("DELETE", "/api/v1/namespaces/going", ""))

	f.restart()
	f.stopCollector(time.Minute)
	if s, c, n := f.count("/api/v1/secrets"), f.count(configMaps), f.count("/api/v1/namespaces"); s != 2 || c != 0 || n != 1 {
		t.Errorf("%d Secrets, %d ConfigMaps and %d namespaces are left; want the two orphans and default", s, c, n)
	}
	for _, set := range []identitySet{f.server.collector.owners, f.server.collector.pending} {
		if left, err := set.list(t.Context(), f.server); len(left) > 0 || err != nil {
			t.Errorf("%s still has %v, %v", set.prefix, left, err)
		}
	}
}

func TestDependentsMadeWhileTheirOwnerGoesAreCollected(t *testing.T) {
	f := newFixture(t)
	for range 30 {
		owner := f.expect(201, newRequest("POST", configMaps, `{"metadata":{"generateName":"c"}}`))
		var group wait.Group
		for range 4 {
			group.Start(func() {
				f.serve(newRequest("POST", secrets, fmt.Sprintf(`{"metadata":{"generateName":"s","ownerReferences":
					[{"apiVersion":"v1","kind":"ConfigMap","name":%q,"uid":%q}]}}`, owner.Name, owner.UID)))
			})
		}
		f.expect(200, newRequest("DELETE", configMaps+"/"+owner.Name, ""))
		group.Wait()
	}
	f.stopCollector(time.Minute)
	if left := f.count(secrets); left != 0 {
		t.Errorf("%d Secrets are left", left)
	}
}

type countingCodec struct {
	runtime.Codec
	decoded *atomic.Int64
}

func (c countingCodec) Decode(data []byte, kind *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	c.decoded.Add(1)
	return c.Codec.Decode(data, kind, into)
}

func TestStartingAndCollectingDecodeOnlyDependents(t *testing.T) {
	const bystanders = 50
	f := newFixture(t)
	f.family("stays", bystanders)
	f.family("goes", 1)
	f.close()
	var decoded atomic.Int64
	f.rules("secrets").Stored = countingCodec{f.rules("secrets").Stored, &decoded}
	f.open()
	f.expect(200, newRequest("DELETE", configMaps+"/goes", ""))
	f.stopCollector(time.Minute)
	if n := decoded.Load(); n == 0 || n > 10 || f.count(secrets) != bystanders {
		t.Errorf("%d Secrets were decoded, and %d are left", n, f.count(secrets))
	}
}

func TestEventsExpire(t *testing.T) {
	f := newFixture(t)
	if ttl := f.rules("events").TTL; ttl != 3600 {
		t.Errorf("Events last %d s", ttl)
	}
	f.rules("events").TTL = 1
	const events = "/api/v1/namespaces/default/events"
	f.expect(201, newRequest("POST", events, `{"metadata":{"name":"a"}}`))
	f.awaitGone(events + "/a")
}

type brokenConnection struct{ http.ResponseWriter }

func (brokenConnection) Write([]byte) (int, error) { return 0, errors.New("broken") }

func TestAWriteWhoseAnswerWasLostIsNotRepeated(t *testing.T) {
	f := newFixture(t)
	name := strings.Repeat("A", 26)
	file := filepath.Join(f.dir, "receipts", name)
	named := func(method, path, body string) *http.Request {
		r := newRequest(method, path, body)
		r.Header.Set(WriteHeader, name)
		return r
	}
	for _, diedBeforeMarking := range []bool{false, true} {
		twice := func(code int, method, path, body string) metav1.PartialObjectMetadata {
			t.Helper()
			f.server.ServeHTTP(brokenConnection{httptest.NewRecorder()}, named(method, path, body))
			if diedBeforeMarking {
				f.must(os.Rename(file+doneSuffix, file))
			}
			f.restart()
			return f.expect(code, named(method, path, body))
		}
		path := configMaps + "/" + twice(201, "POST", configMaps, `{"metadata":{"generateName":"a","labels":{"k":"v"}}}`).Name
		if patched := twice(200, "PATCH", path, `[{"op":"remove","path":"/metadata/labels"}]`); patched.Labels != nil {
			t.Errorf("the patch was answered with %+v", patched)
		}
		twice(200, "DELETE", path, "")
		if left, _ := os.ReadDir(filepath.Dir(file)); f.count(configMaps) != 0 || len(left) != 0 {
			t.Errorf("%d ConfigMaps are left, and receipts %v", f.count(configMaps), left)
		}
	}

	for _, unfulfilled := range []string{``, `{"Resource":{"Version":"v1","Resource":"configmaps"},"Key":"/configmaps/default/b"}`} {
		f.must(os.WriteFile(file, []byte(unfulfilled), 0o600))
		f.restart()
		f.expect(201, named("POST", configMaps, `{"metadata":{"name":"b"}}`))
		f.expect(200, newRequest("DELETE", configMaps+"/b", ""))
	}
}
