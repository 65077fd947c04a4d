package download

import (
	"bytes"
	"context"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kk.dev/kk/internal/blob"
)

func content() []byte { return bytes.Repeat([]byte("0123456789"), 1000) }

// site is a server that tells its handler the number of each request, from 1, and notes the ranges asked for.
type site struct {
	*httptest.Server
	mu     sync.Mutex
	ranges []string
}

type handler func(n int, w http.ResponseWriter, r *http.Request)

func serve(t *testing.T, handle handler) (*site, Request) {
	s := &site{}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		s.ranges = append(s.ranges, r.Header.Get("Range"))
		n := len(s.ranges)
		s.mu.Unlock()
		handle(n, w, r)
	}))
	t.Cleanup(s.Close)
	u, err := Parse(s.URL + "/file")
	require.NoError(t, err)
	return s, Request{URL: u}
}

func (s *site) asked() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ranges
}

func whole(w http.ResponseWriter, r *http.Request, data []byte) {
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(data))
}

// cut promises all of data, and sends the first bytes.
func cut(w http.ResponseWriter, data []byte, first int) {
	w.Header().Set("Content-Length", strconv.Itoa(len(data)))
	_, _ = w.Write(data[:first])
	w.(http.Flusher).Flush()
}

func newClient(t *testing.T) *Client {
	c := New(blob.Store{Dir: t.TempDir()})
	c.Pause = 0
	return c
}

func requireStored(t *testing.T, c *Client, r Request, want blob.Digest, data []byte) {
	t.Helper()
	got, err := c.Store(t.Context(), r, want, nil)
	require.NoError(t, err)
	stored, err := c.blobs.Read(got)
	require.NoError(t, err)
	require.Equal(t, data, stored)
	left, _ := os.ReadDir(filepath.Join(c.blobs.Dir, "partial"))
	require.Empty(t, left)
}

func TestALaterRunCarriesOn(t *testing.T) {
	s, r := serve(t, func(n int, w http.ResponseWriter, r *http.Request) {
		switch {
		case n == 1:
			cut(w, content(), 4000)
		case n <= tries:
			w.WriteHeader(http.StatusServiceUnavailable)
		default:
			whole(w, r, content())
		}
	})
	first := newClient(t)
	_, err := first.Store(t.Context(), r, blob.Of(content()), nil)
	require.ErrorIs(t, err, ErrUnreachable)
	require.ErrorContains(t, err, "503")

	requireStored(t, New(first.blobs), r, blob.Of(content()), content())
	requireStored(t, New(first.blobs), r, blob.Of(content()), content())
	require.Equal(t, []string{"bytes=4000-"}, s.asked()[tries:])
}

func TestALinkThatKeepsBreakingIsEnough(t *testing.T) {
	s, r := serve(t, func(n int, w http.ResponseWriter, _ *http.Request) {
		from := (n - 1) * 1000
		if from > 0 {
			w.Header().Set("Content-Range", "bytes "+strconv.Itoa(from)+"-9999/10000")
			w.Header().Set("Content-Length", strconv.Itoa(10000-from))
			w.WriteHeader(http.StatusPartialContent)
		}
		cut(w, content()[from:], 1000)
	})
	requireStored(t, newClient(t), r, blob.Of(content()), content())
	require.Len(t, s.asked(), 10)
}

func TestAServerWithoutRangesThatAlwaysBreaksIsGivenUp(t *testing.T) {
	s, r := serve(t, func(_ int, w http.ResponseWriter, _ *http.Request) { cut(w, content(), 4000) })
	_, err := newClient(t).Store(t.Context(), r, blob.Of(content()), nil)
	require.ErrorIs(t, err, ErrUnreachable)
	require.Len(t, s.asked(), tries)
}

func TestHalvesOfDifferentFilesAreNeverJoined(t *testing.T) {
	old := bytes.Repeat([]byte("x"), 20000)
	for name, c := range map[string]struct {
		want   blob.Digest
		tagged bool
		first  int
	}{
		"by digest":    {blob.Of(content()), false, 4000},
		"past the end": {blob.Of(content()), false, 15000},
		"by validator": {"", true, 4000},
		"with neither": {"", false, 4000},
	} {
		t.Run(name, func(t *testing.T) {
			_, r := serve(t, func(n int, w http.ResponseWriter, r *http.Request) {
				if c.tagged {
					w.Header().Set("ETag", `"`+strconv.Itoa(n)+`"`)
				}
				if n == 1 {
					cut(w, old, c.first)
				} else {
					whole(w, r, content())
				}
			})
			requireStored(t, newClient(t), r, c.want, content())
		})
	}
}

func TestAFileWithNoChecksumResumesByItsTag(t *testing.T) {
	s, r := serve(t, func(n int, w http.ResponseWriter, r *http.Request) {
		w.Header().Set("ETag", `"same"`)
		if n == 1 {
			cut(w, content(), 4000)
		} else {
			whole(w, r, content())
		}
	})
	requireStored(t, newClient(t), r, "", content())
	require.Equal(t, []string{"", "bytes=4000-"}, s.asked())
}

func TestSilenceIsNoticed(t *testing.T) {
	for _, first := range []int{0, 4000} {
		_, r := serve(t, func(n int, w http.ResponseWriter, r *http.Request) {
			if first > 0 {
				cut(w, content(), first)
			}
			<-r.Context().Done()
		})
		c := newClient(t)
		c.Stall = 20 * time.Millisecond
		_, err := c.Store(t.Context(), r, blob.Of(content()), nil)
		require.ErrorIs(t, err, ErrUnreachable)
		require.ErrorContains(t, err, "nothing arrived for 20ms")
	}
}

func TestPermanentFailuresAreNotRetried(t *testing.T) {
	for want, handle := range map[string]handler{
		"404 Not Found": func(_ int, w http.ResponseWriter, r *http.Request) { http.NotFound(w, r) },
		"and should be": func(_ int, w http.ResponseWriter, r *http.Request) { whole(w, r, []byte("altered")) },
	} {
		s, r := serve(t, handle)
		c := newClient(t)
		_, err := c.Store(t.Context(), r, blob.Of(content()), nil)
		require.ErrorContains(t, err, want)
		require.NotErrorIs(t, err, ErrUnreachable)
		require.Len(t, s.asked(), 1)
		left, _ := filepath.Glob(filepath.Join(c.blobs.Dir, "*", "*"))
		require.Empty(t, left)
	}
}

func TestAnUnknownCertificateIsNoOutage(t *testing.T) {
	s := httptest.NewUnstartedServer(http.NotFoundHandler())
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.StartTLS()
	defer s.Close()
	u, _ := Parse(s.URL)
	_, _, err := newClient(t).Read(t.Context(), Request{URL: u}, 10)
	require.ErrorContains(t, err, "certificate")
	require.NotErrorIs(t, err, ErrUnreachable)
}

func TestRunsThatShareAStoreFetchOnce(t *testing.T) {
	s, r := serve(t, func(_ int, w http.ResponseWriter, r *http.Request) { whole(w, r, content()) })
	blobs := blob.Store{Dir: t.TempDir()}
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			_, err := New(blobs).Store(t.Context(), r, blob.Of(content()), nil)
			assert.NoError(t, err)
		})
	}
	group.Wait()
	require.Len(t, s.asked(), 1)
}

func TestDownloadsOverlap(t *testing.T) {
	var arrived, group sync.WaitGroup
	arrived.Add(parallel)
	_, r := serve(t, func(_ int, w http.ResponseWriter, r *http.Request) {
		arrived.Done()
		arrived.Wait()
		whole(w, r, []byte(r.URL.Path))
	})
	c := newClient(t)
	for i := range parallel {
		u := r.URL.JoinPath(strconv.Itoa(i))
		group.Go(func() {
			_, err := c.Store(t.Context(), Request{URL: u}, blob.Of([]byte(u.Path)), nil)
			assert.NoError(t, err)
		})
	}
	group.Wait()
}

func TestADamagedBlobIsFetchedAgain(t *testing.T) {
	_, r := serve(t, func(_ int, w http.ResponseWriter, r *http.Request) { whole(w, r, content()) })
	c := newClient(t)
	requireStored(t, c, r, blob.Of(content()), content())
	path, _ := c.blobs.Path(blob.Of(content()))
	require.NoError(t, os.WriteFile(path, make([]byte, len(content())), 0o600))
	requireStored(t, c, r, blob.Of(content()), content())
}

func TestInterruption(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	_, r := serve(t, func(_ int, _ http.ResponseWriter, r *http.Request) {
		cancel()
		<-r.Context().Done()
	})
	_, err := newClient(t).Store(ctx, r, "", nil)
	require.ErrorIs(t, err, context.Canceled)
}

func TestLogins(t *testing.T) {
	s, r := serve(t, func(_ int, w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "right" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		whole(w, r, content())
	})
	netrc := filepath.Join(t.TempDir(), "netrc")
	t.Setenv("NETRC", netrc)
	_, err := newClient(t).Store(t.Context(), r, "", nil)
	require.True(t, Refused(err))
	require.NoError(t, os.WriteFile(netrc, []byte("machine 127.0.0.1 login me password right"), 0o600))
	requireStored(t, newClient(t), r, "", content())

	secret, err := Parse(strings.Replace(s.URL, "//", "//secret1:secret2@", 1) + "/file?token=secret3")
	require.NoError(t, err)
	_, refused := newClient(t).Store(t.Context(), Request{URL: secret}, "", nil)
	s.Close()
	_, down := newClient(t).Store(t.Context(), Request{URL: secret}, "", nil)
	_, invalid := Parse("https://me:secret/4@files.example/")
	for _, err := range []error{refused, down, invalid} {
		require.Error(t, err)
		require.NotContains(t, err.Error(), "secret")
	}
}

func TestChecksumFiles(t *testing.T) {
	want := blob.Of(content())
	other := blob.Of(nil).Hex()
	for _, text := range []string{
		want.Hex(),
		strings.ToUpper(want.Hex()) + " *dist/runc.arm64\r\n",
		"-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n\n" + other + "  runc.amd64\n" + want.Hex() + "  runc.arm64\n-----BEGIN PGP SIGNATURE-----\n",
	} {
		got, err := Checksum([]byte(text), "runc.arm64")
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
	for _, text := range []string{"", "<html>Please log in</html>", other + "  runc.amd64\n"} {
		_, err := Checksum([]byte(text), "runc.arm64")
		require.ErrorContains(t, err, "no SHA-256 checksum of runc.arm64")
	}
}
