package workload

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"kk.dev/kk/internal/cluster/pki"
	"kk.dev/kk/internal/cluster/pki/pkitest"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

var generate = sync.OnceValues(pki.Generate)

func testKeys(t *testing.T) *pki.Keys {
	t.Helper()
	keys, err := generate()
	require.NoError(t, err)
	return keys
}

// server answers with its name and the request's body. It holds /watch open. One that is mortal dies in the midst of a request.
type server struct {
	*httptest.Server
	address      string
	sick, mortal atomic.Bool
	served       atomic.Int32
}

func serve(t *testing.T, keys *pki.Keys, name string) *server {
	s := &server{}
	s.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/readyz" && s.sick.Load():
			http.Error(w, "[+]ping ok\n[-]etcd failed: reason withheld", http.StatusInternalServerError)
		case r.URL.Path == "/readyz":
		case r.URL.Path == "/watch":
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		case s.mortal.Load():
			s.sick.Store(true)
			panic(http.ErrAbortHandler)
		default:
			s.served.Add(1)
			body, _ := io.ReadAll(r.Body)
			_, _ = io.WriteString(w, name+" "+string(body))
		}
	}))
	s.TLS, s.EnableHTTP2 = pkitest.Server(t, keys, "ca", pki.ServerName), true
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.StartTLS()
	t.Cleanup(s.stop)
	s.address = s.Listener.Addr().String()
	return s
}

func (s *server) stop() { _ = s.Config.Close() }

// connect uses first, and knows second.
func connect(t *testing.T) (c *Client, first, second *server) {
	first, second = serve(t, testKeys(t), "first"), serve(t, testKeys(t), "second")
	second.sick.Store(true)
	c, err := Connect(t.Context(), testKeys(t), []string{first.address, second.address})
	require.NoError(t, err)
	t.Cleanup(c.Close)
	second.sick.Store(false)
	return c, first, second
}

func send(ctx context.Context, c *Client, method, path string) (*http.Response, error) {
	client, err := rest.HTTPClientFor(c.Config())
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, method, c.Config().Host+path, strings.NewReader("body"))
	if err != nil {
		return nil, err
	}
	return client.Do(request)
}

func answerTo(t *testing.T, c *Client, method string) string {
	t.Helper()
	response, err := send(t.Context(), c, method, "/")
	require.NoError(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return string(text)
}

func TestServers(t *testing.T) {
	assert.Equal(t, []string{"lb.example:443", "cp.example:6443", "[fd00::3]:6443"}, Servers(&v1alpha1.KKClusterSpec{
		Endpoint: v1alpha1.Endpoint{LoadBalancer: "lb.example:443"},
		Hosts: []v1alpha1.ClusterHost{
			{Role: v1alpha1.RoleControlPlane, Address: "fd00::1", AccessAddress: "cp.example"},
			{Role: v1alpha1.RoleWorker, Address: "fd00::2"},
			{Role: v1alpha1.RoleControlPlane, Address: "fd00::3"},
		},
	}))
}

func TestConnectPassesOverSilentAndUnreadyServers(t *testing.T) {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer silent.Close()
	sick, well := serve(t, testKeys(t), "sick"), serve(t, testKeys(t), "well")
	sick.sick.Store(true)
	ctx, cancel := context.WithCancel(t.Context())
	c, err := Connect(ctx, testKeys(t), []string{silent.Addr().String(), sick.address, well.address})
	cancel()
	require.NoError(t, err)
	assert.Equal(t, well.address, c.Server())
	assert.Equal(t, "well body", answerTo(t, c, http.MethodPut), "the client outlives the context of Connect")

	c.Close()
	_, err = send(t.Context(), c, http.MethodGet, "/") //nolint:bodyclose // there is no response
	assert.ErrorIs(t, err, errClosed)
}

func TestConnectSaysWhatIsWrongWithEachServer(t *testing.T) {
	otherKeys, err := pki.Generate()
	require.NoError(t, err)
	sick, foreign := serve(t, testKeys(t), "sick"), serve(t, otherKeys, "foreign")
	sick.sick.Store(true)
	_, err = Connect(t.Context(), testKeys(t), []string{sick.address, foreign.address})
	assert.ErrorContains(t, err, sick.address+`: not ready: failed checks ["etcd"]`)
	assert.ErrorContains(t, err, foreign.address+": tls: failed to verify certificate")
	assert.ErrorContains(t, err, "is another cluster at this address")
}

func TestARequestThatIsCutOffGoesToTheNextServer(t *testing.T) {
	c, first, second := connect(t)
	first.mortal.Store(true)
	assert.Equal(t, "second body", answerTo(t, c, http.MethodPatch))
	assert.Equal(t, second.address, c.Server())
}

func TestACreateThatMayHaveArrivedIsNotRepeated(t *testing.T) {
	c, first, second := connect(t)
	first.mortal.Store(true)
	_, err := send(t.Context(), c, http.MethodPost, "/") //nolint:bodyclose // there is no response
	assert.ErrorContains(t, err, first.address)
	assert.Zero(t, second.served.Load())
}

func TestACreateThatWasNeverSentIs(t *testing.T) {
	c, first, _ := connect(t)
	first.sick.Store(true)
	// A link that is closed before it connects can have sent nothing.
	unused, err := c.router.dialer.link(t.Context(), first.address)
	require.NoError(t, err)
	unused.close()
	c.router.current.Store(unused)
	assert.Equal(t, "second body", answerTo(t, c, http.MethodPost))
}

func TestAWatchEndsWhenItsServerIsNoLongerReady(t *testing.T) {
	c, first, _ := connect(t)
	watch, err := send(t.Context(), c, http.MethodGet, "/watch")
	require.NoError(t, err)
	defer watch.Body.Close()
	first.sick.Store(true)
	_, err = io.ReadAll(watch.Body)
	assert.Error(t, err)
	assert.Equal(t, "second body", answerTo(t, c, http.MethodGet))
}

func TestAServerIsKeptWhileNoOtherIsBetter(t *testing.T) {
	c, first, second := connect(t)
	before := c.router.link()
	first.sick.Store(true)
	second.sick.Store(true)
	assert.ErrorContains(t, c.router.keepOrReplace(), "no API server is ready")
	assert.Same(t, before, c.router.link())
	assert.Equal(t, "first body", answerTo(t, c, http.MethodGet))
}

func TestProxies(t *testing.T) {
	target := serve(t, testKeys(t), "target")
	var open atomic.Bool
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !open.Load() || r.Host != "api.invalid:6443" {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		far, err := net.Dial("tcp", target.address)
		if !assert.NoError(t, err) {
			return
		}
		defer far.Close()
		near, _, _ := http.NewResponseController(w).Hijack()
		defer near.Close()
		_, _ = io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(far, near) }()
		_, _ = io.Copy(near, far)
	}))
	defer proxy.Close()
	address := proxy.Listener.Addr().String()
	through := dialer{keys: testKeys(t), proxy: http.ProxyURL(&url.URL{Scheme: "http", Host: address, User: url.UserPassword("me", "hunter2")})}

	_, err := newRouter(t.Context(), through, []string{"api.invalid:6443"})
	assert.EqualError(t, err, "no API server is ready: api.invalid:6443, through the proxy "+address+" (add the address to $NO_PROXY to go direct): Forbidden")

	open.Store(true)
	r, err := newRouter(t.Context(), through, []string{"api.invalid:6443"})
	require.NoError(t, err)
	defer r.close()
	assert.Equal(t, "target body", answerTo(t, &Client{router: r}, http.MethodGet))
}
