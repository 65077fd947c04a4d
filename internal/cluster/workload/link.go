package workload

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"

	"kk.dev/kk/internal/cluster/pki"
)

const (
	// dialTimeout allows for one lost SYN. A host that is off sends no refusal.
	dialTimeout = 3 * time.Second
	// answerTimeout is for a server that is there, and may be busy.
	answerTimeout = 10 * time.Second
)

// dialer makes links.
type dialer struct {
	keys  *pki.Keys
	proxy proxier
	// tunnels may be nil.
	tunnels Tunnels
}

type proxier = func(*http.Request) (*url.URL, error)

func environmentProxy() proxier { return utilnet.NewProxierWithNoProxyCIDR(http.ProxyFromEnvironment) }

func proxyFor(proxy proxier, server string) (*url.URL, error) {
	found, err := proxy(&http.Request{URL: &url.URL{Scheme: "https", Host: server}})
	if err != nil {
		// The cause would quote the variable, password and all.
		return nil, errors.New("$HTTPS_PROXY is not a URL such as http://proxy.example:3128")
	}
	return found, nil
}

// link holds the connections to one server, so that they can be dropped together.
type link struct {
	server string
	// At most one of proxy and tunnel is set.
	proxy       *url.URL
	tunnel      *Tunnel
	credentials *tls.Config
	// upgrades speaks HTTP/1.1, as a port-forward needs.
	requests, upgrades *http.Transport
	life               context.Context
	close              context.CancelFunc
	// offset is the server's clock less kk's.
	offset atomic.Int64
	// dialled is true once a connection was opened, and answered once the cluster's own server has replied on one.
	dialled, answered atomic.Bool
}

// ways returns the direct link to a server, and the one through its tunnel if it has one.
func (d dialer) ways(life context.Context, server string) (direct, tunnelled *link, err error) {
	if direct, err = d.link(life, server); err != nil || d.tunnels == nil {
		return direct, nil, err
	}
	if tunnel := d.tunnels(server); tunnel != nil {
		tunnelled = &link{server: server, tunnel: tunnel}
		tunnelled.open(life, direct.credentials)
	}
	return direct, tunnelled, nil
}

// link connects on first use, and is closed at the latest when life ends.
func (d dialer) link(life context.Context, server string) (*link, error) {
	credentials, err := d.keys.APIClient()
	if err != nil {
		return nil, err
	}
	l := &link{server: server}
	if l.proxy, err = proxyFor(d.proxy, server); err != nil {
		return nil, err
	}
	l.open(life, credentials)
	return l, nil
}

func (l *link) open(life context.Context, credentials *tls.Config) {
	l.credentials = credentials
	l.life, l.close = context.WithCancel(life)
	l.requests, l.upgrades = l.transport(credentials), l.transport(credentials)
	l.requests.ForceAttemptHTTP2 = true
	l.requests.HTTP2 = &http.HTTP2Config{SendPingTimeout: answerTimeout, PingTimeout: answerTimeout}
}

func (l *link) transport(credentials *tls.Config) *http.Transport {
	transport := &http.Transport{
		Proxy: http.ProxyURL(l.proxy), DialContext: l.dial, TLSClientConfig: credentials.Clone(), TLSHandshakeTimeout: answerTimeout,
	}
	if l.proxy != nil && l.proxy.Scheme == "https" {
		// Otherwise the proxy would be checked against the cluster's CA.
		transport.DialTLSContext = func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := l.dial(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return tls.Client(conn, &tls.Config{ServerName: l.proxy.Hostname(), MinVersion: tls.VersionTLS12}), nil
		}
	}
	return transport
}

func (l *link) dial(_ context.Context, network, address string) (conn net.Conn, err error) {
	if l.tunnel != nil {
		// This may include a login.
		limited, cancel := context.WithTimeout(l.life, answerTimeout)
		defer cancel()
		conn, err = l.tunnel.Dial(limited)
	} else {
		conn, err = (&net.Dialer{Timeout: dialTimeout}).DialContext(l.life, network, address)
	}
	if err != nil {
		return nil, err
	}
	l.dialled.Store(true)
	return linkConn{conn, context.AfterFunc(l.life, func() { _ = conn.Close() })}, nil
}

type linkConn struct {
	net.Conn
	forget func() bool
}

func (c linkConn) Close() error {
	c.forget()
	return c.Conn.Close()
}

// send addresses a copy of request to this server.
func (l *link) send(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.URL.Scheme, request.URL.Host, request.Host = "https", l.server, ""
	transport := l.requests
	if request.Header.Get("Upgrade") != "" {
		transport = l.upgrades
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, l.blame(err)
	}
	return response, nil
}

// blame says which way a request took.
func (l *link) blame(err error) error {
	if unknown := (*tls.CertificateVerificationError)(nil); errors.As(err, &unknown) {
		err = fmt.Errorf("%w (is another cluster at this address, or is a clock wrong?)", err)
	}
	if l.tunnel != nil {
		return fmt.Errorf("%s, through SSH to %s: %w", l.server, l.tunnel.Host, err)
	}
	if l.proxy != nil {
		return fmt.Errorf("%s, through the proxy %s (add the address to $NO_PROXY to go direct): %w", l.server, l.proxy.Host, err)
	}
	return fmt.Errorf("%s: %w", l.server, err)
}

// ready asks the server whether it, and its etcd, can serve.
func (l *link) ready(ctx context.Context, within time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, within)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "/readyz", nil)
	if err != nil {
		return err
	}
	response, err := l.send(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	l.answered.Store(true)
	if date, err := http.ParseTime(response.Header.Get("Date")); err == nil {
		l.offset.Store(int64(time.Until(date)))
	}
	if response.StatusCode == http.StatusOK {
		return nil
	}
	report, _ := io.ReadAll(io.LimitReader(response.Body, 1<<16))
	var failed []string
	for line := range strings.Lines(string(report)) {
		if rest, ok := strings.CutPrefix(line, "[-]"); ok {
			check, _, _ := strings.Cut(rest, " ")
			failed = append(failed, check)
		}
	}
	if len(failed) == 0 {
		return l.blame(fmt.Errorf("not ready: HTTP status %d", response.StatusCode))
	}
	return l.blame(fmt.Errorf("not ready: failed checks %q", failed))
}

// now is the time by the server's clock, up to a second early.
func (l *link) now() time.Time { return time.Now().Add(time.Duration(l.offset.Load())) }
