package workload

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptrace"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"
	"k8s.io/apimachinery/pkg/types"

	"kk.dev/kk/internal/clock"
)

const (
	// headStart is how long each server may take before the next is asked too.
	headStart = 100 * time.Millisecond
	// checkEvery is how often the server in use must show that it is ready.
	checkEvery = time.Second
	// grace is how long it may take over that. It is asked twice, since leaving it cuts every request and watch.
	grace = 2 * time.Second
	// patience is how long a request waits for any server to be ready.
	patience = 30 * time.Second
)

var errClosed = errors.New("the connection to the cluster is closed")

// router sends requests to one server while that is ready, and then to another.
type router struct {
	dialer  dialer
	servers []string
	life    context.Context
	close   context.CancelFunc
	current atomic.Pointer[link]
	checks  singleflight.Group
}

func newRouter(ctx context.Context, dialer dialer, servers []string) (*router, error) {
	r := &router{dialer: dialer}
	for _, server := range servers {
		if !slices.Contains(r.servers, server) {
			r.servers = append(r.servers, server)
		}
	}
	r.life, r.close = context.WithCancel(context.WithoutCancel(ctx))
	first, err := r.pick(ctx, r.servers)
	if err != nil {
		r.close()
		return nil, err
	}
	r.current.Store(first)
	// A watch cannot tell a quiet cluster from a server that has lost its power or its etcd.
	go func() {
		for clock.Sleep(r.life, checkEvery) == nil {
			_ = r.check(r.life)
		}
	}()
	return r, nil
}

func (r *router) link() *link { return r.current.Load() }

// pick returns a new link to the first of servers that says it is ready.
func (r *router) pick(ctx context.Context, servers []string) (*link, error) {
	// Each server has a direct link, and perhaps a tunnelled one.
	pairs := make([][2]*link, len(servers))
	var winner *link
	defer func() {
		for _, pair := range pairs {
			for _, l := range pair {
				if l != nil && l != winner {
					l.close()
				}
			}
		}
	}()
	var err error
	for i, server := range servers {
		if pairs[i][0], pairs[i][1], err = r.dialer.ways(r.life, server); err != nil {
			return nil, err
		}
	}
	winner, err = race(ctx, pairs, headStart, func(ctx context.Context, pair [2]*link) (*link, error) { return reach(ctx, pair[0], pair[1]) })
	if err != nil {
		return nil, fmt.Errorf("no API server is ready: %w", err)
	}
	return winner, nil
}

// check makes sure that the link in use is ready, by replacing it if need be. Callers share one check.
func (r *router) check(ctx context.Context) error {
	select {
	case result := <-r.checks.DoChan("", func() (any, error) { return nil, r.keepOrReplace() }):
		return result.Err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (r *router) keepOrReplace() error {
	old := r.link()
	if old.ready(r.life, grace) == nil {
		return nil
	}
	// The old server is asked too: a new connection may take a load balancer's other backend.
	next, err := r.pick(r.life, r.servers)
	if err != nil {
		return err
	}
	// All may have stalled together, as in one of etcd's elections.
	lastChance := grace
	if next.server == old.server {
		lastChance = 3 * grace
	}
	if old.ready(r.life, lastChance) == nil {
		next.close()
	} else {
		r.replace(old, next)
	}
	return nil
}

func (r *router) replace(old, next *link) {
	if r.current.CompareAndSwap(old, next) {
		old.close()
	} else {
		next.close()
	}
}

// leave moves off the server at an address, if it is in use and another is ready.
func (r *router) leave(ctx context.Context, address string) {
	isThere := func(server string) bool { return server == net.JoinHostPort(address, portOf(server)) }
	old := r.link()
	if !isThere(old.server) {
		return
	}
	if next, err := r.pick(ctx, slices.DeleteFunc(slices.Clone(r.servers), isThere)); err == nil {
		r.replace(old, next)
	}
}

func portOf(server string) string {
	_, port, _ := net.SplitHostPort(server)
	return port
}

// RoundTrip sends a request again, once a server is ready, unless that could do its work twice.
func (r *router) RoundTrip(request *http.Request) (*http.Response, error) {
	var giveUp time.Time
	for {
		var sent atomic.Bool
		trace := &httptrace.ClientTrace{WroteHeaders: func() { sent.Store(true) }}
		response, err := r.link().send(request.WithContext(httptrace.WithClientTrace(request.Context(), trace)))
		switch {
		case err == nil:
			return response, nil
		case r.life.Err() != nil:
			return nil, errClosed
		case request.Context().Err() != nil, sent.Load() && !repeatable(request):
			return nil, err
		case giveUp.IsZero():
			giveUp = time.Now().Add(patience)
		case time.Now().After(giveUp), clock.Sleep(request.Context(), pollEvery) != nil:
			return nil, err
		}
		if still := r.await(request.Context(), giveUp); still != nil {
			return nil, fmt.Errorf("%w; then %w", err, still)
		}
		if request.Body != nil && request.Body != http.NoBody {
			if request.GetBody == nil {
				return nil, err
			}
			request = request.Clone(request.Context())
			if request.Body, err = request.GetBody(); err != nil {
				return nil, err
			}
		}
	}
}

// await waits for a server to be ready.
func (r *router) await(ctx context.Context, until time.Time) error {
	ctx, cancel := context.WithDeadline(ctx, until)
	defer cancel()
	return poll(ctx, patience, func(ctx context.Context) error {
		if r.life.Err() != nil {
			return errClosed
		}
		return r.check(ctx)
	})
}

// repeatable is false for what could create a second object, or add to a list a second time.
func repeatable(request *http.Request) bool {
	switch request.Method {
	case http.MethodPost:
		return false
	case http.MethodPatch:
		return request.Header.Get("Content-Type") != string(types.JSONPatchType)
	}
	return true
}
