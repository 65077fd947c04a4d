// Package apitest is one table of tests for any API that kk runs on. The embedded API and a real kube-apiserver must
// both give the answers written here.
package apitest

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilrand "k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"
)

// patience is how long a condition may take to come true. A real garbage collector is slow to start.
const patience = 90 * time.Second

type testCase struct {
	name string
	run  func(*session)
}

// Run runs every case, each in a new namespace. The API must have kk's CRDs, and collect garbage and namespaces.
func Run(t *testing.T, config *rest.Config) {
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range slices.Concat(objectCases, nativeCases, customCases, listCases, clientCases, deletionCases) {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			s := &session{T: t, config: config, client: client, namespace: "t-" + utilrand.String(10)}
			s.post("/api/v1/namespaces", `metadata: {name: $ns}`).is(201)
			c.run(s)
		})
	}
}

// Paths and bodies say $ns for the case's namespace.
const (
	namespace   = "/api/v1/namespaces/$ns"
	configMaps  = namespace + "/configmaps"
	secrets     = namespace + "/secrets"
	events      = namespace + "/events"
	newEvents   = "/apis/events.k8s.io/v1/namespaces/$ns/events"
	leases      = "/apis/coordination.k8s.io/v1/namespaces/$ns/leases"
	pipelines   = "/apis/kk.dev/v1alpha1/namespaces/$ns/pipelines"
	inventories = "/apis/kk.dev/v1alpha1/namespaces/$ns/inventories"

	pipeline  = "apiVersion: kk.dev/v1alpha1\nkind: Pipeline\n"
	inventory = "apiVersion: kk.dev/v1alpha1\nkind: Inventory\n"
	configMap = "apiVersion: v1\nkind: ConfigMap\n"
)

// session sends bodies that are written in YAML.
type session struct {
	*testing.T
	config    *rest.Config
	client    *http.Client
	namespace string
}

func (s *session) get(path string) *answer        { return s.getAs(path, "application/json") }
func (s *session) getAs(path, as string) *answer  { return s.send("GET", path, "Accept", as, "") }
func (s *session) post(path, body string) *answer { return s.write("POST", path, "json", body) }
func (s *session) put(path, body string) *answer  { return s.write("PUT", path, "json", body) }

func (s *session) delete(path, options string) *answer {
	return s.write("DELETE", path, "json", options)
}
func (s *session) merge(path, body string) *answer {
	return s.write("PATCH", path, "merge-patch+json", body)
}
func (s *session) apply(path, body string) *answer {
	return s.write("PATCH", path, "apply-patch+yaml", body)
}

func (s *session) write(method, path, subtype, body string) *answer {
	return s.send(method, path, "Content-Type", "application/"+subtype, body)
}

func (s *session) toJSON(text string) string {
	if text == "" {
		return ""
	}
	converted, err := yaml.YAMLToJSON([]byte(strings.ReplaceAll(text, "$ns", s.namespace)))
	if err != nil {
		s.Fatalf("%v in %s", err, text)
	}
	return string(converted)
}

func (s *session) open(method, path, header, value, body string) *http.Response {
	ctx, cancel := context.WithTimeout(s.Context(), patience)
	s.Cleanup(cancel)
	url := strings.TrimSuffix(s.config.Host, "/") + strings.ReplaceAll(path, "$ns", s.namespace)
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(s.toJSON(body)))
	if err != nil {
		s.Fatal(err)
	}
	request.Header.Set(header, value)
	request.Header.Set("User-Agent", "apitest")
	response, err := s.client.Do(request)
	if err != nil {
		s.Fatal(err)
	}
	return response
}

func (s *session) send(method, path, header, value, body string) *answer {
	response := s.open(method, path, header, value, body)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	a := &answer{session: s, request: method + " " + path, code: response.StatusCode, header: response.Header, text: string(text)}
	if err == nil {
		err = json.Unmarshal(text, &a.body)
	}
	if err != nil {
		s.Fatalf("%s: %d %v: %s", a.request, a.code, err, text)
	}
	return a
}

// await repeats a GET until the answer is the one given.
func (s *session) await(path string, code int, want ...string) {
	s.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		if a := s.get(path); a.mismatch(code, want) == "" || time.Now().After(deadline) {
			a.is(code, want...)
			return
		}
	}
}

// watch returns a function that waits for the next event.
func (s *session) watch(path, accept string) func() *answer {
	response := s.open("GET", path, "Accept", accept, "")
	s.Cleanup(func() { response.Body.Close() })
	stream := json.NewDecoder(response.Body)
	return func() *answer {
		s.Helper()
		a := &answer{session: s, request: "WATCH " + path, code: response.StatusCode}
		if err := stream.Decode(&a.body); err != nil {
			s.Fatalf("%s: %v", a.request, err)
		}
		a.text = fmt.Sprint(a.body)
		return a
	}
}

type answer struct {
	*session
	request string
	code    int
	header  http.Header
	text    string
	body    map[string]any
}

// is checks the status code, and that the body holds all that each YAML document does. There, null means absent.
func (a *answer) is(code int, want ...string) *answer {
	a.Helper()
	if problem := a.mismatch(code, want); problem != "" {
		a.Fatalf("%s: want %s\ngot %d %.3000s", a.request, problem, a.code, a.text)
	}
	return a
}

// invalid checks that a write was refused because of one field.
func (a *answer) invalid(field string) *answer {
	a.Helper()
	return a.is(422, `reason: Invalid`).says(`"field":"` + field + `"`)
}

func (a *answer) says(text string) *answer {
	a.Helper()
	if !strings.Contains(a.text, text) {
		a.Fatalf("%s: want %s in %.3000s", a.request, text, a.text)
	}
	return a
}

func (a *answer) mismatch(code int, want []string) string {
	if a.code != code {
		return fmt.Sprint("status ", code)
	}
	for _, document := range want {
		var parsed any
		if err := json.Unmarshal([]byte(a.toJSON(document)), &parsed); err != nil || !holds(a.body, parsed) {
			return document
		}
	}
	return ""
}

func holds(got, want any) bool {
	switch want := want.(type) {
	case map[string]any:
		object, ok := got.(map[string]any)
		for key := range want {
			ok = ok && holds(object[key], want[key])
		}
		return ok
	case []any:
		list, ok := got.([]any)
		return ok && slices.EqualFunc(list, want, holds)
	}
	return reflect.DeepEqual(got, want)
}

func (a *answer) meta(field string) string {
	value, _, _ := unstructured.NestedString(a.body, "metadata", field)
	return value
}

// version is the answer's resourceVersion, as a field of metadata.
func (a *answer) version() string {
	return fmt.Sprintf("resourceVersion: %q", a.meta("resourceVersion"))
}

// reference is an owner reference to the answer's object, without its braces.
func (a *answer) reference() string {
	return fmt.Sprintf("apiVersion: %s, kind: %s, name: %s, uid: %q", a.body["apiVersion"], a.body["kind"], a.meta("name"), a.meta("uid"))
}
