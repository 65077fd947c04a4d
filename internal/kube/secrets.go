package kube

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kk.dev/kk/internal/suggest"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

// SecretReader reads the Secrets of one namespace, each once.
type SecretReader struct {
	client    client.Reader
	namespace string
	known     map[string]map[string][]byte
}

// NewSecretReader returns a reader that has read nothing yet.
func NewSecretReader(c client.Reader, namespace string) *SecretReader {
	return &SecretReader{c, namespace, map[string]map[string][]byte{}}
}

// Assume makes the reader see a Secret that is about to be stored.
func (r *SecretReader) Assume(secret *corev1.Secret) {
	data := map[string][]byte{}
	maps.Copy(data, secret.Data)
	for key, text := range secret.StringData {
		data[key] = []byte(text)
	}
	r.known[secret.Name] = data
}

// Read returns one value.
func (r *SecretReader) Read(ctx context.Context, ref v1alpha1.SecretKey) ([]byte, error) {
	if r.known[ref.Name] == nil {
		var secret corev1.Secret
		err := Get(ctx, r.client, client.ObjectKey{Namespace: r.namespace, Name: ref.Name}, &secret)
		if apierrors.IsNotFound(err) {
			return nil, fmt.Errorf("there is no Secret %q in namespace %q; create it with `kk apply -f`", ref.Name, r.namespace)
		}
		if err != nil {
			return nil, err
		}
		r.Assume(&secret)
	}
	data, ok := r.known[ref.Name][ref.Key]
	if !ok {
		keys := slices.Collect(maps.Keys(r.known[ref.Name]))
		return nil, fmt.Errorf("the Secret %q has no key %q%s", ref.Name, ref.Key, suggest.Hint(ref.Key, keys))
	}
	return data, nil
}
