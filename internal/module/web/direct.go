package web

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"
)

// ForwardingRefused reports whether Host.Dial failed because sshd does not allow it. Only the wording tells.
func ForwardingRefused(err error) bool {
	return err != nil && strings.Contains(err.Error(), "AllowTcpForwarding")
}

// direct makes one request over a connection that starts at the host.
func (c *client) direct(req *http.Request, body *spool) (*http.Response, error) {
	proxy, err := c.settings.proxies.ProxyFunc()(req.URL)
	if err != nil {
		return nil, errors.New("the proxy variable in the task's environment is not a URL")
	}
	if c.settings.tls == nil && (req.URL.Scheme == "https" || proxy != nil && proxy.Scheme == "https") {
		if c.settings.tls, err = readTLS(req.Context(), c); err != nil {
			return nil, err
		}
	}
	if body != nil && body.size > 0 {
		req.Body, req.ContentLength = io.NopCloser(body.reader()), body.size
	}
	transport := &http.Transport{
		Proxy:           func(*http.Request) (*url.URL, error) { return proxy, nil },
		TLSClientConfig: c.settings.tls, DisableKeepAlives: true, DisableCompression: true,
		DialContext: func(_ context.Context, _, address string) (net.Conn, error) { return c.dial(req.Context(), address) },
	}
	return transport.RoundTrip(req)
}

func (c *client) dial(ctx context.Context, address string) (net.Conn, error) {
	if c.timeout <= 0 {
		return c.task.Host.Dial(ctx, address)
	}
	limited, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	conn, err := c.task.Host.Dial(limited, address)
	if err != nil {
		if limited.Err() != nil && ctx.Err() == nil {
			return nil, fmt.Errorf("connecting to %s timed out after %s", address, c.timeout)
		}
		return nil, err
	}
	watched := &watchedConn{Conn: conn, timeout: c.timeout}
	watched.timer = time.AfterFunc(c.timeout, func() {
		watched.expired.Store(true)
		conn.Close()
	})
	return watched, nil
}

// watchedConn closes itself after a silence, since an SSH channel has no deadlines.
type watchedConn struct {
	net.Conn
	timeout time.Duration
	timer   *time.Timer
	expired atomic.Bool
}

func (w *watchedConn) Read(p []byte) (int, error)  { return w.moved(w.Conn.Read(p)) }
func (w *watchedConn) Write(p []byte) (int, error) { return w.moved(w.Conn.Write(p)) }

func (w *watchedConn) moved(n int, err error) (int, error) {
	if err != nil && w.expired.Load() {
		return n, fmt.Errorf("timed out: the server was silent for %s", w.timeout)
	}
	if n > 0 {
		w.timer.Reset(w.timeout)
	}
	return n, err
}

func (w *watchedConn) Close() error {
	w.timer.Stop()
	return w.Conn.Close()
}
