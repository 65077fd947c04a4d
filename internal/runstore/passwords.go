package runstore

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kk.dev/kk/internal/kube"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

// Passwords replace those that a run began with. An empty one replaces nothing.
type Passwords struct{ Login, Become string }

const (
	loginKey  = "password"
	becomeKey = "becomePassword"
)

// PutPasswords stores a Secret for spec.retry.passwordsRef.
func (r Run) PutPasswords(ctx context.Context, passwords Passwords) (*v1alpha1.Reference, error) {
	meta := r.meta(partPasswords, "-"+rand.String(5))
	err := kube.Retry(ctx, func() error {
		return r.client.Create(ctx, &corev1.Secret{ObjectMeta: meta, Immutable: new(true), Data: map[string][]byte{
			loginKey: []byte(passwords.Login), becomeKey: []byte(passwords.Become),
		}})
	})
	if client.IgnoreAlreadyExists(err) != nil {
		return nil, fmt.Errorf("storing the passwords: %w", err)
	}
	return &v1alpha1.Reference{Name: meta.Name}, nil
}

// Passwords reads the Secret that retry names, if it names one.
func (r Run) Passwords(ctx context.Context, retry *v1alpha1.Retry) (Passwords, error) {
	if retry == nil || retry.PasswordsRef == nil {
		return Passwords{}, nil
	}
	var secret corev1.Secret
	if err := kube.Get(ctx, r.client, client.ObjectKey{Namespace: r.namespace, Name: retry.PasswordsRef.Name}, &secret); err != nil {
		return Passwords{}, fmt.Errorf("spec.retry.passwordsRef: %w", err)
	}
	return Passwords{Login: string(secret.Data[loginKey]), Become: string(secret.Data[becomeKey])}, nil
}
