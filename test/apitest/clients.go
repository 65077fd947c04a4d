package apitest

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/discovery"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/openapi3"
	"k8s.io/client-go/rest"
)

var kkVersion = schema.GroupVersion{Group: "kk.dev", Version: "v1alpha1"}

func (s *session) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *session) nextEvent(w watch.Interface, want watch.EventType) runtime.Object {
	s.Helper()
	ctx, cancel := context.WithTimeout(s.Context(), patience)
	defer cancel()
	var event watch.Event
	select {
	case event = <-w.ResultChan():
	case <-ctx.Done():
	}
	if event.Type != want {
		s.Fatalf("want %s, got %+v", want, event)
	}
	return event.Object
}

// clientCases go through client-go.
var clientCases = []testCase{
	{"protobuf", func(s *session) {
		config := rest.CopyConfig(s.config)
		config.ContentType, config.AcceptContentTypes = runtime.ContentTypeProtobuf, runtime.ContentTypeProtobuf
		client := corev1client.NewForConfigOrDie(config).Secrets(s.namespace)
		made, err := client.Create(s.Context(), &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Name: "a"}, Data: map[string][]byte{"k": {0, 0xff}},
		}, metav1.CreateOptions{})
		s.must(err)
		if list, err := client.List(s.Context(), metav1.ListOptions{}); err != nil || len(list.Items) != 1 || list.Items[0].UID != made.UID {
			s.Fatal(list, err)
		}
		changes, err := client.Watch(s.Context(), metav1.ListOptions{ResourceVersion: made.ResourceVersion})
		s.must(err)
		defer changes.Stop()
		s.must(client.Delete(s.Context(), "a", *metav1.NewPreconditionDeleteOptions(string(made.UID))))
		if last := s.nextEvent(changes, watch.Deleted).(*corev1.Secret); string(last.Data["k"]) != "\x00\xff" {
			s.Fatalf("deleted %+v", last)
		}
		if _, err := client.Get(s.Context(), "a", metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			s.Fatal(err)
		}
	}},
	{"a custom kind's metadata in protobuf", func(s *session) {
		client := metadata.NewForConfigOrDie(s.config).Resource(kkVersion.WithResource("inventories")).Namespace(s.namespace)
		if _, err := client.Get(s.Context(), "a", metav1.GetOptions{}); !apierrors.IsNotFound(err) || !strings.Contains(err.Error(), `"a"`) {
			s.Fatal(err)
		}
		s.post(inventories, inventory+"metadata: {name: a}\nspec: {}").is(201)
		list, err := client.List(s.Context(), metav1.ListOptions{})
		if err != nil || len(list.Items) != 1 {
			s.Fatal(list, err)
		}
		changes, err := client.Watch(s.Context(), metav1.ListOptions{ResourceVersion: list.ResourceVersion})
		s.must(err)
		defer changes.Stop()
		s.must(client.Delete(s.Context(), "a", metav1.DeleteOptions{}))
		if last := s.nextEvent(changes, watch.Deleted).(*metav1.PartialObjectMetadata); last.Name != "a" {
			s.Fatalf("deleted %+v", last)
		}
	}},
	{"discovery", func(s *session) {
		client := discovery.NewDiscoveryClientForConfigOrDie(s.config)
		if version, err := client.ServerVersion(); err != nil || version.Major != "1" {
			s.Fatal(version, err)
		}
		_, lists, err := client.ServerGroupsAndResources()
		s.must(err)
		var found []string
		for _, list := range lists {
			for _, r := range list.APIResources {
				scope := map[bool]string{true: "namespaced", false: "cluster"}[r.Namespaced]
				found = append(found, strings.Join(slices.Concat(
					[]string{list.GroupVersion, r.Name, r.Kind, scope}, r.ShortNames, slices.Sorted(slices.Values(r.Verbs))), " "))
			}
		}
		const verbs = "create delete deletecollection get list patch update watch"
		for _, want := range []string{
			"v1 configmaps ConfigMap namespaced cm " + verbs,
			"v1 secrets Secret namespaced " + verbs,
			"v1 events Event namespaced ev " + verbs,
			"v1 namespaces Namespace cluster ns create delete get list patch update watch",
			"events.k8s.io/v1 events Event namespaced ev " + verbs,
			"coordination.k8s.io/v1 leases Lease namespaced " + verbs,
			"kk.dev/v1alpha1 inventories Inventory namespaced inv " + verbs,
			"kk.dev/v1alpha1 pipelines/status Pipeline namespaced get patch update",
		} {
			if !slices.Contains(found, want) {
				s.Errorf("discovery lacks %q", want)
			}
		}
	}},
	{"OpenAPI", func(s *session) {
		s.await("/openapi/v3", 200, `paths: {apis/kk.dev/v1alpha1: {}}`)
		root := openapi3.NewRoot(discovery.NewDiscoveryClientForConfigOrDie(s.config).OpenAPIV3())
		document, err := root.GVSpec(kkVersion)
		s.must(err)
		if model := document.Components.Schemas["dev.kk.v1alpha1.Pipeline"]; model == nil || model.Properties["spec"].Properties["inline"].Description == "" {
			s.Fatalf("Pipeline is %+v", model)
		}
		s.get("/openapi/v3/api/v1").is(200, `
components:
  schemas:
    io.k8s.api.core.v1.Secret:
      x-kubernetes-group-version-kind: [{group: "", version: v1, kind: Secret}]
      properties: {data: {type: object, additionalProperties: {type: string, format: byte}}, immutable: {type: boolean}}
    io.k8s.apimachinery.pkg.apis.meta.v1.OwnerReference: {x-kubernetes-map-type: atomic}
paths:
  /api/v1/namespaces/{namespace}/secrets/{name}:
    patch: {requestBody: {content: {application/strategic-merge-patch+json: {}}}}`)
	}},
}
