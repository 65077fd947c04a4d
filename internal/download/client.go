// Package download brings files into a blob store over unreliable links.
package download

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"kk.dev/kk/internal/blob"
	"kk.dev/kk/internal/netrc"
)

const (
	parallel    = 6
	dialTimeout = 15 * time.Second
)

// Client downloads a few files at a time. It is safe for concurrent use.
type Client struct {
	// Stall is how long a server may stay silent. Pause is the wait after a first failure, which then doubles.
	Stall, Pause time.Duration

	blobs blob.Store
	plain *http.Client
	slots chan struct{}
}

// New returns a Client that honours the environment's proxies.
func New(blobs blob.Store) *Client {
	c := &Client{Stall: 30 * time.Second, Pause: 500 * time.Millisecond, blobs: blobs, slots: make(chan struct{}, parallel)}
	c.plain = &http.Client{Transport: c.Watch(NewTransport())}
	return c
}

// NewTransport returns a transport that delivers a file's bytes as they are stored.
func NewTransport() *http.Transport {
	return &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: dialTimeout}).DialContext,
		TLSHandshakeTimeout: dialTimeout,
		IdleConnTimeout:     30 * time.Second,
		MaxIdleConnsPerHost: parallel,
		DisableCompression:  true,
	}
}

// Request names something to download.
type Request struct {
	// URL is of the scheme http, https or file.
	URL *url.URL
	// Via, if set, makes the requests. Build it on Watch.
	Via    *http.Client
	Accept string
}

// Read returns a small file.
func (c *Client) Read(ctx context.Context, r Request, limit int64) (data []byte, header http.Header, err error) {
	read := func(body io.ReadCloser) error {
		defer body.Close()
		if data, err = io.ReadAll(io.LimitReader(body, limit+1)); int64(len(data)) > limit {
			return fmt.Errorf("it is longer than the %d bytes that kk expects at most", limit)
		}
		return err
	}
	if r.URL.Scheme == "file" {
		var file *os.File
		if file, err = os.Open(r.URL.Path); err == nil {
			err = read(file)
		}
		return data, nil, about(r.URL, err)
	}
	err = c.Retry(ctx, func() error {
		response, err := c.get(ctx, r, http.Header{}) //nolint:bodyclose // read closes it
		if err != nil {
			return err
		}
		header = response.Header
		return read(response.Body)
	})
	return data, header, about(r.URL, err)
}

// get makes one request, and turns every status but 200 and 206 into an error.
func (c *Client) get(ctx context.Context, r Request, header http.Header) (*http.Response, error) {
	request := (&http.Request{Method: http.MethodGet, URL: r.URL, Header: header}).Clone(ctx)
	request.Header.Set("User-Agent", "kk")
	request.Header.Set("Accept", cmp.Or(r.Accept, "*/*"))
	response, err := cmp.Or(r.Via, c.plain).Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode == http.StatusOK || response.StatusCode == http.StatusPartialContent {
		return response, nil
	}
	_ = response.Body.Close()
	// A login is offered only to a server that asks, so that .netrc's default one does not go to every site.
	if response.StatusCode == http.StatusUnauthorized && r.Via == nil && r.URL.User == nil {
		withLogin := *r.URL
		if withLogin.User = savedLogin(r.URL.Hostname()); withLogin.User != nil {
			r.URL = &withLogin
			return c.get(ctx, r, header)
		}
	}
	return nil, &StatusError{Code: response.StatusCode}
}

func savedLogin(host string) *url.Userinfo {
	home, _ := os.UserHomeDir()
	text, _ := os.ReadFile(cmp.Or(os.Getenv("NETRC"), filepath.Join(home, ".netrc")))
	return netrc.Login(string(text), host)
}

// StatusError is a server's refusal.
type StatusError struct{ Code int }

func (e *StatusError) Error() string {
	return fmt.Sprintf("the server answers %d %s", e.Code, http.StatusText(e.Code))
}

// Refused reports whether a server wanted a login, or a better one.
func Refused(err error) bool {
	status, ok := errors.AsType[*StatusError](err)
	return ok && (status.Code == http.StatusUnauthorized || status.Code == http.StatusForbidden)
}
