package runstore

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kk.dev/kk/internal/kube"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

const inputPiece = 512 << 10

// ErrIncomplete means that the run's input is not stored, or not yet.
var ErrIncomplete = errors.New("its sources were never stored in full")

// Describe returns what a Pipeline's spec says of this input.
func Describe(input []byte) *v1alpha1.Upload {
	digest := sha256.Sum256(input)
	return &v1alpha1.Upload{Pieces: int32((len(input) + inputPiece - 1) / inputPiece), Digest: hex.EncodeToString(digest[:])}
}

// PutInput stores the run's input. The last piece is written last, so it vouches for the rest.
func (r Run) PutInput(ctx context.Context, input []byte) error {
	for index, piece := range slices.Collect(slices.Chunk(input, inputPiece)) {
		if err := r.putSecret(ctx, partInput, index, piece); err != nil {
			return fmt.Errorf("storing the run's sources: %w", err)
		}
	}
	return nil
}

// Input returns what PutInput stored.
func (r Run) Input(ctx context.Context, upload *v1alpha1.Upload) ([]byte, error) {
	if upload == nil {
		return nil, ErrIncomplete
	}
	var input []byte
	for index := range int(upload.Pieces) {
		piece, err := r.getSecret(ctx, partInput, index)
		if apierrors.IsNotFound(err) {
			return nil, ErrIncomplete
		}
		if err != nil {
			return nil, fmt.Errorf("reading the run's sources: %w", err)
		}
		input = append(input, piece...)
	}
	if Describe(input).Digest != upload.Digest {
		return nil, errors.New("the run's stored sources do not match spec.source.upload.digest")
	}
	return input, nil
}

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
