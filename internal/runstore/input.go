package runstore

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kk.dev/kk/internal/kube"
	"kk.dev/kk/pkg/apis/v1alpha1"
	consts "kk.dev/kk/pkg/const"
)

const inputPiece = 512 << 10

// ErrIncomplete means that the run's input is not stored, or not yet.
var ErrIncomplete = errors.New("its sources are not stored")

func digestOf(input []byte) string {
	digest := sha256.Sum256(input)
	return hex.EncodeToString(digest[:])
}

// Describe returns what the spec of the Pipeline with this name is to say of its input.
func Describe(name string, input []byte) *v1alpha1.Upload {
	return &v1alpha1.Upload{
		Name:   stemOf(name) + "-" + rand.String(8) + "-" + partInput,
		Pieces: int32((len(input) + inputPiece - 1) / inputPiece), Digest: digestOf(input),
	}
}

func inputMeta(namespace string, upload *v1alpha1.Upload, index int) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: namespace, Name: upload.Name + "-" + strconv.Itoa(index), Labels: map[string]string{consts.PartLabel: partInput},
	}
}

// PutInput stores a run's input before its Pipeline is created, so that every Pipeline can be
// resumed. The pieces have no owner until Input first reads them.
func PutInput(ctx context.Context, c client.Client, namespace string, upload *v1alpha1.Upload, input []byte) error {
	for index, piece := range slices.Collect(slices.Chunk(input, inputPiece)) {
		if err := putSecret(ctx, c, inputMeta(namespace, upload, index), piece); err != nil {
			return fmt.Errorf("storing the run's sources: %w", err)
		}
	}
	return nil
}

// DropInput undoes PutInput, for a Pipeline that could not be created.
func DropInput(ctx context.Context, c client.Client, namespace string, upload *v1alpha1.Upload) error {
	var errs []error
	for index := range int(upload.Pieces) {
		errs = append(errs, client.IgnoreNotFound(c.Delete(ctx, &corev1.Secret{ObjectMeta: inputMeta(namespace, upload, index)})))
	}
	return errors.Join(errs...)
}

// DropStrayInputs deletes the pieces from before a time that belong to none of these Pipelines, which must be all that the namespace has.
func DropStrayInputs(ctx context.Context, c client.Client, namespace string, pipelines []v1alpha1.Pipeline, before time.Time) error {
	unowned, err := labels.Parse(consts.PartLabel + "=" + partInput + ",!" + consts.PipelineLabel)
	if err != nil {
		return err
	}
	var pieces corev1.SecretList
	if err := c.List(ctx, &pieces, client.InNamespace(namespace), client.MatchingLabelsSelector{Selector: unowned}); err != nil {
		return err
	}
	for _, piece := range pieces.Items {
		wanted := slices.ContainsFunc(pipelines, func(p v1alpha1.Pipeline) bool {
			return p.Spec.Source.Upload != nil && strings.HasPrefix(piece.Name, p.Spec.Source.Upload.Name+"-")
		})
		if !wanted && piece.CreationTimestamp.Time.Before(before) {
			err = cmp.Or(err, client.IgnoreNotFound(c.Delete(ctx, &piece)))
		}
	}
	return err
}

// Input returns what PutInput stored, and makes the Pipeline its owner.
func (r Run) Input(ctx context.Context, upload *v1alpha1.Upload) ([]byte, error) {
	if upload == nil {
		return nil, ErrIncomplete
	}
	var input []byte
	pieces := make([]corev1.Secret, upload.Pieces)
	for i := range pieces {
		err := kube.Get(ctx, r.client, client.ObjectKey{Namespace: r.namespace, Name: inputMeta(r.namespace, upload, i).Name}, &pieces[i])
		if apierrors.IsNotFound(err) {
			return nil, ErrIncomplete
		}
		if err != nil {
			return nil, fmt.Errorf("reading the run's sources: %w", err)
		}
		input = append(input, pieces[i].Data[pieceKey]...)
	}
	if digestOf(input) != upload.Digest {
		return nil, errors.New("the run's stored sources do not match spec.source.upload.digest")
	}
	for i := range pieces {
		if err := r.adopt(ctx, &pieces[i]); err != nil {
			return nil, fmt.Errorf("taking over the run's sources: %w", err)
		}
	}
	return input, nil
}

func (r Run) adopt(ctx context.Context, piece *corev1.Secret) error {
	if len(piece.OwnerReferences) > 0 {
		return nil
	}
	meta := r.meta(partInput, "")
	piece.Labels, piece.OwnerReferences, piece.ResourceVersion = meta.Labels, meta.OwnerReferences, ""
	return kube.Retry(ctx, func() error { return r.client.Update(ctx, piece) })
}
