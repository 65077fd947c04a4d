package kube

import (
	"context"
	"errors"
	"io"
	"net/url"
	"strings"
	"syscall"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kk.dev/kk/internal/clock"
)

// Patience is how long an API that was working may be away before kk gives up on it.
const Patience = time.Minute

// Retry repeats request while the API is away, as when the embedded store changes
// hands. An attempt that failed may have been carried out, so request must be safe to repeat.
func Retry(ctx context.Context, request func() error) error {
	var away time.Duration
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		err := request()
		if !Transient(err) || away > Patience || clock.Sleep(ctx, pause) != nil {
			return err
		}
		away += pause
	}
}

// Transient reports whether err says nothing about the request, only about the way to the API.
func Transient(err error) bool {
	var transport *url.Error
	switch {
	case err == nil, errors.Is(err, context.Canceled), errors.Is(err, syscall.ENOSPC):
		return false
	case apierrors.IsInternalError(err):
		return strings.Contains(err.Error(), "etcdserver: leader changed") || strings.Contains(err.Error(), "etcdserver: request timed out")
	}
	return errors.As(err, &transport) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.ErrClosedPipe) ||
		utilnet.IsProbableEOF(err) || utilnet.IsConnectionReset(err) || apierrors.IsServiceUnavailable(err) ||
		apierrors.IsTooManyRequests(err) || apierrors.IsTimeout(err) || apierrors.IsServerTimeout(err)
}

// Get is a read under Retry.
func Get(ctx context.Context, c client.Reader, key client.ObjectKey, object client.Object) error {
	return Retry(ctx, func() error { return c.Get(ctx, key, object) })
}
