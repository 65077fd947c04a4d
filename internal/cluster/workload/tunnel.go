package workload

import (
	"context"
	"errors"
	"fmt"
	"net"
	"syscall"
	"time"

	"kk.dev/kk/internal/host/login"
)

// directStart is how long a direct connection may take to open before the tunnel is tried too.
const directStart = 200 * time.Millisecond

// Tunnel is a second way to one API server, through the SSH login of its host.
type Tunnel struct {
	Host string
	Dial func(context.Context) (net.Conn, error)
}

// Tunnels returns the tunnel to a server, or nil if it has none.
type Tunnels func(server string) *Tunnel

// reach returns the link on which a server is ready. tunnelled may be nil.
// A server that can be dialled costs no SSH login, however slow or unready it is.
func reach(ctx context.Context, direct, tunnelled *link) (*link, error) {
	if tunnelled == nil {
		return direct, direct.ready(ctx, answerTimeout)
	}
	var directErr, tunnelErr error
	directEnded := make(chan struct{})
	winner, err := race(ctx, []*link{direct, tunnelled}, directStart, func(ctx context.Context, l *link) (*link, error) {
		if l == direct {
			defer close(directEnded)
			directErr = l.ready(ctx, answerTimeout)
			return l, directErr
		}
		// What took the connection may yet turn out to be another machine, which has the address on this side of a bastion.
		if direct.proxy == nil && direct.dialled.Load() {
			<-directEnded
		}
		if direct.answered.Load() {
			return nil, errors.New("the tunnel is not needed")
		}
		tunnelErr = l.ready(ctx, answerTimeout)
		return l, tunnelErr
	})
	switch {
	case err == nil:
		return winner, nil
	case direct.answered.Load():
		return nil, directErr
	case errors.Is(tunnelErr, login.ErrForbidden):
		return nil, fmt.Errorf("%w; if the API is up, open its port to this machine, or let sshd on %s forward to it", err, tunnelled.tunnel.Host)
	}
	return nil, err
}

// Blocked says why neither way leads to a server that has yet to be started. It returns nil unless it is sure.
func Blocked(ctx context.Context, server string, tunnel *Tunnel) error {
	if proxy, err := proxyFor(environmentProxy(), server); tunnel == nil || proxy != nil || err != nil {
		return nil
	}
	limited, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	// Each way returns only an error that shows it to be shut. A refused connection has been to the host.
	direct := func(ctx context.Context) error {
		conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", server)
		if err == nil {
			_ = conn.Close()
		} else if !errors.Is(err, syscall.ECONNREFUSED) {
			return err
		}
		return nil
	}
	tunnelled := func(ctx context.Context) error {
		conn, err := tunnel.Dial(ctx)
		if err == nil {
			_ = conn.Close()
		} else if errors.Is(err, login.ErrForbidden) {
			return fmt.Errorf("through SSH: %w", err)
		}
		return nil
	}
	type way = func(context.Context) error
	_, err := race(limited, []way{direct, tunnelled}, directStart, func(ctx context.Context, try way) (struct{}, error) { return struct{}{}, try(ctx) })
	return err
}
