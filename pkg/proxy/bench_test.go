package proxy

import (
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
)

func createPipeline(b *testing.B, c *Connection) (dynamic.ResourceInterface, *unstructured.Unstructured) {
	client := dynamic.NewForConfigOrDie(c.Config).
		Resource(schema.GroupVersionResource{Group: "kk.dev", Version: "v1alpha1", Resource: "pipelines"}).Namespace("default")
	made, err := client.Create(b.Context(), &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "kk.dev/v1alpha1", "kind": "Pipeline",
		"metadata": map[string]any{"generateName": "run-"}, "spec": map[string]any{"inline": "- hosts: all"},
	}}, metav1.CreateOptions{})
	must(b, err)
	return client, made
}

func secretMaker(b *testing.B, c *Connection) (createSecret, deleteOwner func()) {
	pipelines, owner := createPipeline(b, c)
	config := rest.CopyConfig(c.Config)
	config.ContentType = runtime.ContentTypeProtobuf
	client := corev1client.NewForConfigOrDie(config).Secrets("default")
	secret := &corev1.Secret{Data: map[string][]byte{"k": make([]byte, 2048)}}
	secret.GenerateName, secret.OwnerReferences = "piece-", []metav1.OwnerReference{*metav1.NewControllerRef(owner, owner.GroupVersionKind())}
	return func() {
		_, err := client.Create(b.Context(), secret, metav1.CreateOptions{})
		must(b, err)
	}, func() { must(b, pipelines.Delete(b.Context(), owner.GetName(), metav1.DeleteOptions{})) }
}

// storeWith5000Secrets returns a closed store.
func storeWith5000Secrets(b *testing.B) Options {
	options := Options{Home: b.TempDir()}
	c := connect(b, options)
	createSecret, _ := secretMaker(b, c)
	for range 5000 {
		createSecret()
	}
	must(b, c.Close())
	return options
}

func BenchmarkCreateOwnedSecret(b *testing.B) {
	options := Options{Home: b.TempDir()}
	holder, other := connect(b, options), connect(b, options)
	for name, c := range map[string]*Connection{"holder": holder, "socket": other} {
		b.Run(name, func(b *testing.B) {
			for createSecret, _ := secretMaker(b, c); b.Loop(); {
				createSecret()
			}
		})
	}
}

func BenchmarkPatchPipelineStatus(b *testing.B) {
	client, pipeline := createPipeline(b, connect(b, Options{Home: b.TempDir()}))
	for i := 0; b.Loop(); i++ {
		patch := []byte(`{"status":{"message":"` + strconv.Itoa(i) + `"}}`)
		_, err := client.Patch(b.Context(), pipeline.GetName(), types.MergePatchType, patch, metav1.PatchOptions{}, "status")
		must(b, err)
	}
}

func BenchmarkOpenAndCloseWith5000Secrets(b *testing.B) {
	for options := storeWith5000Secrets(b); b.Loop(); {
		must(b, connect(b, options).Close())
	}
}

func BenchmarkCollect100SecretsAmong5000(b *testing.B) {
	for options := storeWith5000Secrets(b); b.Loop(); {
		b.StopTimer()
		c := connect(b, options)
		createSecret, deleteOwner := secretMaker(b, c)
		for range 100 {
			createSecret()
		}
		b.StartTimer()
		deleteOwner()
		// This waits for the collector.
		must(b, c.Close())
	}
}
