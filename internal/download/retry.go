package download

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"kk.dev/kk/internal/clock"
)

const (
	tries = 5
	// A machine with no way out should hear so soon.
	connectTries = 2
)

// ErrUnreachable matches the error of a source that gave no usable answer, as opposed to one that said no.
var ErrUnreachable = errors.New("unreachable")

type unreachable struct{ error }

func (e unreachable) Unwrap() error      { return e.error }
func (unreachable) Is(target error) bool { return target == ErrUnreachable }

// advanced marks the failure of a try that got further than any before it.
type advanced struct{ error }

func (e advanced) Unwrap() error { return e.error }

// Retry calls try until it succeeds, fails for good, or has failed several times without getting further.
func (c *Client) Retry(ctx context.Context, try func() error) error {
	for failures := 1; ; failures++ {
		err := try()
		if err == nil {
			return nil
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if _, ok := errors.AsType[advanced](err); ok {
			failures = 1
		}
		if certificate, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
			return certificate
		}
		if answer, ok := errors.AsType[*transport.Error](err); ok {
			err = &StatusError{Code: answer.StatusCode} // a token server's reply may echo the login
		}
		limit := triesFor(err)
		if limit == 1 {
			return withoutURLs(err)
		}
		if failures >= limit {
			return unreachable{withoutURLs(err)}
		}
		if err := clock.Sleep(ctx, c.Pause<<(failures-1)); err != nil {
			return err
		}
	}
}

func triesFor(err error) int {
	if status, ok := errors.AsType[*StatusError](err); ok {
		if status.Code >= 500 || status.Code == http.StatusTooManyRequests || status.Code == http.StatusRequestTimeout {
			return tries
		}
		return 1
	}
	if errors.Is(err, http.ErrSchemeMismatch) {
		return 1
	}
	if errors.Is(err, ErrUnreachable) {
		return tries
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && (op.Op == "dial" || op.Op == "proxyconnect") {
		return connectTries
	}
	if _, ok := errors.AsType[*url.Error](err); ok {
		return tries
	}
	return 1
}

// Watch returns a transport that gives up on a server that stays silent, before or during its answer.
func (c *Client) Watch(inner http.RoundTripper) http.RoundTripper { return watcher{c, inner} }

type watcher struct {
	client *Client
	inner  http.RoundTripper
}

func (w watcher) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(request.Context())
	stall := w.client.Stall
	timer := time.AfterFunc(stall, func() { cancel(fmt.Errorf("nothing arrived for %s", stall)) })
	response, err := w.inner.RoundTrip(request.WithContext(ctx))
	timer.Stop()
	if err != nil {
		cancel(nil)
		return nil, err
	}
	response.Body = &watchedBody{response.Body, timer, stall, cancel}
	return response, nil
}

type watchedBody struct {
	body   io.ReadCloser
	timer  *time.Timer
	stall  time.Duration
	cancel context.CancelCauseFunc
}

// Read runs the timer only while it waits, so that a slow disk is not taken for a silent server.
func (b *watchedBody) Read(p []byte) (int, error) {
	b.timer.Reset(b.stall)
	n, err := b.body.Read(p)
	b.timer.Stop()
	if err != nil && !errors.Is(err, io.EOF) {
		err = unreachable{err}
	}
	return n, err
}

func (b *watchedBody) Close() error {
	defer b.cancel(nil)
	return b.body.Close()
}
