package proxy

import (
	"context"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"k8s.io/klog/v2"

	"kk.dev/kk/builtin"
	"kk.dev/kk/pkg/proxy/internal/apiserver"
	"kk.dev/kk/pkg/proxy/internal/kinds"
	"kk.dev/kk/pkg/store"
)

// How long a holder that is leaving waits for each thing. Whatever is cut short, the next holder takes up.
const (
	collectorGrace = 500 * time.Millisecond
	requestGrace   = 2 * time.Second
	watchGrace     = 200 * time.Millisecond
)

var servedKinds = sync.OnceValues(func() ([]*kinds.Kind, error) {
	custom, err := kinds.Custom(builtin.CRDs)
	return append(kinds.Native(), custom...), err
})

// warm prepares the one kind that nearly every command uses, on another core, while the command gets ready.
func warm() {
	go kinds.WarmCEL()
	served, _ := servedKinds()
	for _, kind := range served {
		if kind.Kind != "Pipeline" {
			continue
		}
		if rules, err := kind.Load(); err == nil {
			rules.Warm()
		}
	}
}

// holder has the store open, and serves it to this process and, on a socket, to the others.
type holder struct {
	home              folder
	store             *store.Store
	api               *apiserver.Server
	server            *http.Server
	socket            net.Listener
	client            *http.Transport
	requests, watches gate
}

// hold fails with store.ErrLocked if there is a holder already.
func hold(ctx context.Context, home folder) (_ *holder, err error) {
	h := &holder{home: home}
	if h.store, err = store.Open(string(home), store.Options{}); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			h.store.Close()
		}
	}()
	go warm()
	if h.socket, err = listenSocket(home.socket()); err != nil {
		return nil, fmt.Errorf("opening a socket for other kk processes: %w", err)
	}
	// This only improves a message, so a full disk need not stop us here.
	_ = os.WriteFile(home.pidFile(), []byte(strconv.Itoa(os.Getpid())), 0o600)
	served, err := servedKinds()
	if err == nil {
		h.api, err = apiserver.New(ctx, h.store, served, home.receipts())
	}
	if err != nil {
		h.socket.Close()
		return nil, err
	}
	pipe := newPipeListener()
	h.client = newHTTPTransport(pipe.dial)
	h.server = &http.Server{Handler: h, ErrorLog: log.New(verboseLog{}, "", 0)}
	for _, listener := range []net.Listener{pipe, h.socket} {
		go func() { _ = h.server.Serve(listener) }()
	}
	return h, nil
}

func newHTTPTransport(dial func(ctx context.Context, network, address string) (net.Conn, error)) *http.Transport {
	return &http.Transport{DialContext: dial, DisableCompression: true, MaxIdleConnsPerHost: 32}
}

func (h *holder) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	entrance := &h.requests
	if apiserver.IsWatch(r) {
		entrance = &h.watches
	}
	if !entrance.enter() {
		// Hanging up sends the client to the next holder.
		panic(http.ErrAbortHandler)
	}
	defer entrance.leave()
	h.api.ServeHTTP(w, r)
	// The server would send the rest only after this request has left the gate.
	_ = http.NewResponseController(w).Flush()
}

func (h *holder) close() error {
	h.api.Stop(collectorGrace)
	h.socket.Close()
	os.Remove(h.home.socket())
	os.Remove(h.home.pidFile())
	watchesEnded := h.watches.shut()
	if !within(requestGrace, h.requests.shut()) {
		// Better that they go to the next holder than hear that the store is closed.
		h.server.Close()
	}
	// This ends each watch once it has sent every change.
	err := h.store.Close()
	within(watchGrace, watchesEnded)
	h.server.Close()
	h.client.CloseIdleConnections()
	return err
}

// gate counts those inside, and once shut admits nobody.
type gate struct {
	mu     sync.Mutex
	closed bool
	inside sync.WaitGroup
}

func (g *gate) enter() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.closed {
		g.inside.Add(1)
	}
	return !g.closed
}

func (g *gate) leave() { g.inside.Done() }

func (g *gate) shut() (empty <-chan struct{}) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.closed = true
	done := make(chan struct{})
	go func() {
		g.inside.Wait()
		close(done)
	}()
	return done
}

func within(limit time.Duration, done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	case <-time.After(limit):
		return false
	}
}

// verboseLog keeps net/http's complaints off the terminal unless they are asked for.
type verboseLog struct{}

func (verboseLog) Write(line []byte) (int, error) {
	klog.V(2).InfoS("HTTP server", "message", strings.TrimSpace(string(line)))
	return len(line), nil
}
