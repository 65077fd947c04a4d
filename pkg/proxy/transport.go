package proxy

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"kk.dev/kk/pkg/proxy/internal/apiserver"
	"kk.dev/kk/pkg/store"
)

const (
	// maxRetryPause is the longest wait between looks for a new holder.
	maxRetryPause = 50 * time.Millisecond
	// maxTries outlasts the probes, so it stops only a request that a live holder keeps hanging up on.
	maxTries = 600
)

var errClosed = errors.New("the connection to the embedded API has been closed")

// transport takes each request to whichever process holds the store, and becomes that process when none does.
type transport struct {
	home   folder
	remote *http.Transport
	notify func(string)
	// probeInterval paces the checks on a holder that is slow to answer, and stalled says that the user has been told.
	probeInterval time.Duration
	stalled       atomic.Bool

	requests gate
	// open ends with Close, and every watch with it.
	open  context.Context
	end   context.CancelCauseFunc
	Close func() error

	electing sync.Mutex
	holder   atomic.Pointer[holder]
}

func newTransport(home folder, notify func(string), probeInterval time.Duration) *transport {
	t := &transport{home: home, notify: notify, probeInterval: probeInterval}
	t.remote = newHTTPTransport(func(ctx context.Context, _, _ string) (net.Conn, error) { return dialSocket(ctx, home.socket()) })
	t.open, t.end = context.WithCancelCause(context.Background())
	t.Close = sync.OnceValue(t.close)
	return t
}

// ready returns when this process holds the store, or has heard from the one that does.
func (t *transport) ready(ctx context.Context) error {
	if err := t.elect(ctx); err != nil || t.holder.Load() != nil {
		return err
	}
	probe, err := newProbe(ctx)
	if err != nil {
		return err
	}
	answer, err := t.RoundTrip(probe)
	if err != nil {
		return err
	}
	return answer.Body.Close()
}

// elect takes the store if it is free.
func (t *transport) elect(ctx context.Context) error {
	t.electing.Lock()
	defer t.electing.Unlock()
	if t.holder.Load() != nil || t.open.Err() != nil {
		return context.Cause(t.open)
	}
	h, err := hold(ctx, t.home)
	if errors.Is(err, store.ErrLocked) {
		return nil
	}
	t.holder.Store(h)
	return err
}

func (t *transport) close() error {
	within(requestGrace, t.requests.shut())
	t.end(errClosed)
	t.remote.CloseIdleConnections()
	t.electing.Lock()
	defer t.electing.Unlock()
	if h := t.holder.Load(); h != nil {
		return h.close()
	}
	return nil
}

func (t *transport) RoundTrip(r *http.Request) (*http.Response, error) {
	var body []byte
	if r.Body != nil {
		defer r.Body.Close()
		var err error
		if body, err = io.ReadAll(r.Body); err != nil {
			return nil, err
		}
	}
	if !t.requests.enter() {
		return nil, errClosed
	}
	defer t.requests.leave()
	h, watching := t.holder.Load(), apiserver.IsWatch(r)
	switch {
	case watching && h != nil:
		return h.client.RoundTrip(withBody(r.Context(), r, nil))
	case watching:
		return t.watch(r)
	case r.Method != http.MethodGet && h == nil:
		r = r.Clone(r.Context())
		r.Header.Set(apiserver.WriteHeader, rand.Text())
	}
	ctx, cancel := t.supervise(r.Context())
	defer cancel()
	return t.send(ctx, r, body, true)
}

// send repeats a request until a holder answers. With whole, an answer counts only when all of it has been read.
func (t *transport) send(ctx context.Context, r *http.Request, body []byte, whole bool) (*http.Response, error) {
	for tries, pause := 1, time.Millisecond; ; tries, pause = tries+1, min(2*pause, maxRetryPause) {
		client, h := t.remote, t.holder.Load()
		if h != nil {
			client = h.client
		}
		answer, err := client.RoundTrip(withBody(ctx, r, body))
		if err == nil && whole {
			err = readWhole(answer)
		}
		if err == nil {
			return answer, nil
		}
		if cause := context.Cause(ctx); errors.Is(cause, errNoAnswer) && r.Method != http.MethodGet {
			return nil, fmt.Errorf("%w (this write may yet take effect)", cause)
		} else if cause != nil {
			return nil, cause
		}
		if h != nil || tries == maxTries {
			return nil, fmt.Errorf("the embedded API in %s: %w", t.home, err)
		}
		if err := t.elect(ctx); err != nil {
			return nil, err
		}
		if t.holder.Load() == nil {
			time.Sleep(pause)
		}
	}
}

func withBody(ctx context.Context, r *http.Request, body []byte) *http.Request {
	r = r.WithContext(ctx)
	r.Body, r.GetBody, r.ContentLength, r.TransferEncoding = nil, nil, int64(len(body)), nil
	if len(body) > 0 {
		r.Body = io.NopCloser(bytes.NewReader(body))
	}
	return r
}

func readWhole(answer *http.Response) error {
	defer answer.Body.Close()
	body, err := io.ReadAll(answer.Body)
	answer.Body = io.NopCloser(bytes.NewReader(body))
	return err
}
