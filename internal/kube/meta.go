package kube

import (
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	consts "kk.dev/kk/pkg/const"
)

// Created returns when an object was made, as exactly as is known.
func Created(object metav1.Object) time.Time {
	if exact, err := time.Parse(time.RFC3339Nano, object.GetAnnotations()[consts.CreatedAnnotation]); err == nil {
		return exact
	}
	return object.GetCreationTimestamp().Time
}

// Explain adds the remedy to the answer of a cluster that does not serve kk's kinds, or to its silence.
func Explain(err error) error {
	if _, explained := errors.AsType[unreachableError](err); explained {
		return err
	}
	if dial, failed := failedDial(err); failed {
		return unreachableError{dial, err}
	}
	refusal, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !apierrors.IsNotFound(err) {
		return err
	}
	if details := refusal.ErrStatus.Details; details == nil || details.Name == "" || apierrors.IsUnexpectedServerError(err) {
		return fmt.Errorf("the cluster lacks kk's CRDs; install them with `kk crds | kubectl apply -f -`: %w", err)
	}
	return err
}
