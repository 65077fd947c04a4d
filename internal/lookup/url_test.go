package lookup

import (
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func newServer(t *testing.T) *httptest.Server {
	mux := http.NewServeMux()
	mux.HandleFunc("/lines", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "a\r\n{{ b }}\n") })
	mux.HandleFunc("/headers", func(w http.ResponseWriter, r *http.Request) {
		user, _, _ := r.BasicAuth()
		fmt.Fprintf(w, "%s|%s|%s", r.UserAgent(), r.Header.Get("X-Token"), user)
	})
	mux.Handle("/moved", http.RedirectHandler("/headers", http.StatusFound))
	mux.HandleFunc("/silent", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	mux.HandleFunc("/private", func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "hunter2" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		fmt.Fprint(w, "in")
	})
	server := httptest.NewUnstartedServer(mux)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	t.Cleanup(server.Close)
	return server
}

func TestURL(t *testing.T) {
	server := newServer(t)
	server.Start()
	c := newContext(t, "netrc", "# machine 127.0.0.1 login no\nmachine other login no\nmachine 127.0.0.1 login me password hunter2\n")
	t.Setenv("NETRC", c.BaseDir+"/absent")
	at := func(rest string) string { return "'url', '" + server.URL + rest }
	for rest, want := range map[string]string{
		`/lines'`:                    `['a', '{{ b }}']`,
		`/lines', split_lines=false`: `['a\r\n{{ b }}\n']`,
		`/moved', headers={'X-Token': 't'}, http_agent='me'`:                  `['me|t|']`,
		`/moved', headers={'X-Token': 't'}, unredirected_headers=['x-token']`: `['ansible-httpget||']`,
		`/headers', username='me'`:                                            `['ansible-httpget||']`,
		`/headers', username='me', force_basic_auth=true`:                     `['ansible-httpget||me']`,
		`/private', username='me', password='hunter2'`:                        `['in']`,
	} {
		assert.Equal(t, want, query(t, c, at(rest)), rest)
	}
	for rest, want := range map[string]string{
		`/absent'`: "404", `/private', username='me', password='no'`: "401",
		`/moved', follow_redirects='none'`: "302", `/silent', timeout=0.01`: "Timeout",
	} {
		assert.Contains(t, failure(t, c, at(rest)), want, rest)
	}
	withLogin := func(rest string) string { return strings.Replace(at(rest), "//", "//me:hunter2@", 1) }
	assert.Equal(t, "['in']", query(t, c, withLogin(`/private'`)))
	assert.NotContains(t, failure(t, c, withLogin(`/absent'`)), "hunter2")
	assert.NotContains(t, failure(t, c, withLogin(`:bad/'`)), "hunter2")

	t.Setenv("NETRC", c.BaseDir+"/netrc")
	assert.Equal(t, "['in']", query(t, c, at(`/private'`)))
	assert.Contains(t, failure(t, c, at(`/private', use_netrc=false`)), "401")
}

func TestURLChecksCertificates(t *testing.T) {
	server := newServer(t)
	server.StartTLS()
	c := newContext(t, "ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	lines := "'url', '" + server.URL + "/lines', use_netrc=false"
	require.Contains(t, failure(t, c, lines), "certificate")
	require.Equal(t, `['a', '{{ b }}']`, query(t, c, lines+", ca_path='ca.pem'"))
	require.Equal(t, `['a', '{{ b }}']`, query(t, c, lines+", validate_certs=false"))
}

func TestURLOverASocket(t *testing.T) {
	// A socket's path must be short, and t.TempDir's is not.
	dir, err := os.MkdirTemp("", "url")
	require.NoError(t, err)
	defer os.RemoveAll(dir)
	server, socket := newServer(t), filepath.Join(dir, "s")
	server.Listener.Close()
	server.Listener, err = net.Listen("unix", socket)
	require.NoError(t, err)
	server.Start()
	require.Equal(t, `['a', '{{ b }}']`, query(t, newContext(t), "'url', 'http://localhost/lines', use_netrc=false, unix_socket='"+socket+"'"))
}
