package bundletest

import (
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"regexp"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"
)

// The login that a Registry demands.
const (
	Username = "ops"
	Password = `p4ss "{{word}}" $x`
)

// Registry has TLS and a password. Like a real one, it shows a repository only its own blobs.
type Registry struct {
	*httptest.Server
	// Host is with the port, and CA is in PEM.
	Host string
	CA   []byte
	// Writes counts the requests that change something.
	Writes atomic.Int64
}

// NewRegistry serves on loopback until the test ends.
func NewRegistry(t testing.TB) *Registry {
	r, quiet := &Registry{}, log.New(io.Discard, "", 0)
	operation := regexp.MustCompile(`/(blobs|manifests|tags|referrers)/.*`)
	var repositories sync.Map
	r.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if user, password, _ := request.BasicAuth(); user != Username || password != Password {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		if request.Method != http.MethodGet && request.Method != http.MethodHead {
			r.Writes.Add(1)
		}
		handler, _ := repositories.LoadOrStore(operation.ReplaceAllString(request.URL.Path, ""), registry.New(registry.Logger(quiet)))
		handler.(http.Handler).ServeHTTP(w, request)
	}))
	r.Config.ErrorLog = quiet
	r.StartTLS()
	t.Cleanup(r.Close)
	r.Host, r.CA = r.Listener.Addr().String(), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: r.Certificate().Raw})
	return r
}
