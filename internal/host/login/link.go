package login

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"

	"kk.dev/kk/internal/host/sshconfig"
)

// ErrNoTerminal means that a host refused to give a session a terminal.
var ErrNoTerminal = errors.New("the host refused a terminal")

// A jump host's refusal is given to all the hosts behind it for this long, without asking again.
const bastionMemory = 30 * time.Second

// Link is one login on one host. It has one connection, and more if the host
// limits the sessions on each. It is safe for concurrent use.
type Link struct {
	dialer   *Dialer
	request  Request
	settings func() (sshconfig.Settings, error)

	mu          sync.Mutex
	connections []*connection
	attempt     *attempt
}

// attempt is one try at a connection, whose result all who wait share.
type attempt struct {
	cancel context.CancelFunc
	done   chan struct{}
	err    error
}

// connection is a logged-in client.
type connection struct {
	*ssh.Client
	wire    *wire
	hostKey string
	// used is true once a session has been opened, and full while no more can be.
	used, full atomic.Bool
}

// User returns the name that the link logs in with.
func (l *Link) User() (string, error) {
	settings, err := l.settings()
	return settings.User, err
}

// Drop closes the link's connections. Its next use makes a new one.
func (l *Link) Drop() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, c := range l.connections {
		c.wire.Close()
	}
	if l.attempt != nil {
		l.attempt.cancel()
	}
	l.connections, l.attempt = nil, nil
}

func (l *Link) connection(ctx context.Context, forSession bool) (*connection, error) {
	for waited := false; ; waited = true {
		l.mu.Lock()
		l.connections = slices.DeleteFunc(l.connections, func(c *connection) bool { return c.wire.broken.Load() })
		if i := slices.IndexFunc(l.connections, func(c *connection) bool { return !forSession || !c.full.Load() }); i >= 0 {
			defer l.mu.Unlock()
			return l.connections[i], nil
		}
		if waited && len(l.connections) == 0 {
			l.mu.Unlock()
			return nil, errors.New("the connection closed just after the login")
		}
		if l.attempt == nil {
			l.begin()
		}
		a := l.attempt
		l.mu.Unlock()
		select {
		case <-a.done:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		if a.err != nil {
			return nil, a.err
		}
	}
}

func (l *Link) begin() {
	ctx, cancel := context.WithCancel(l.dialer.life)
	a := &attempt{cancel: cancel, done: make(chan struct{})}
	l.attempt = a
	over := func() {
		if l.attempt == a {
			l.attempt = nil
		}
	}
	go func() {
		defer close(a.done)
		defer cancel()
		c, err := l.connect(ctx)
		l.mu.Lock()
		defer l.mu.Unlock()
		switch a.err = err; {
		case ctx.Err() != nil:
			if a.err = errors.New("the connection was reset while it was being made"); c != nil {
				c.wire.Close()
			}
		case err == nil:
			l.connections = append(l.connections, c)
		case l.request.depth > 0 && IsPermanent(err):
			time.AfterFunc(bastionMemory, func() { l.mu.Lock(); defer l.mu.Unlock(); over() })
			return
		}
		over()
	}()
}

// Session is a command's streams. Closing it sends the command no signal.
type Session struct {
	ssh.Channel
	connection *connection
}

// Close closes the streams.
func (s Session) Close() error {
	_ = s.CloseWrite()
	s.connection.full.Store(false)
	return s.Channel.Close()
}

// Start has the user's login shell run a command.
func (l *Link) Start(ctx context.Context, command string, terminal bool) (Session, error) {
	for {
		c, err := l.connection(ctx, true)
		if err != nil {
			return Session{}, err
		}
		settings, _ := l.settings() // they made the connection
		var s Session
		done := make(chan error, 1)
		go func() {
			var err error
			s, err = c.start(settings, command, terminal)
			done <- err
		}()
		select {
		case err = <-done:
		case <-ctx.Done():
			go func() {
				if <-done == nil {
					s.Close()
				}
			}()
			return Session{}, ctx.Err()
		}
		if !errors.As(err, new(*ssh.OpenChannelError)) {
			return s, err
		}
		if !c.used.Load() {
			c.wire.Close()
			return s, permanent{fmt.Errorf("the host allows this login no session: %w", err)}
		}
		c.full.Store(true) // MaxSessions
	}
}

func (c *connection) start(settings sshconfig.Settings, command string, terminal bool) (Session, error) {
	channel, requests, err := c.OpenChannel("session", nil)
	if err != nil {
		return Session{}, err
	}
	c.used.Store(true)
	go ssh.DiscardRequests(requests)
	s := Session{Channel: channel, connection: c}
	// A failure to send these shows in the requests that want a reply.
	for _, pair := range settings.Env {
		name, value, _ := strings.Cut(pair, "=")
		_, _ = s.SendRequest("env", false, ssh.Marshal(struct{ Name, Value string }{name, value}))
	}
	if settings.ForwardAgent != "" {
		_, _ = s.SendRequest("auth-agent-req@openssh.com", false, nil)
	}
	require := func(request string, payload []byte, refusal error) {
		if err != nil {
			return
		}
		var ok bool
		if ok, err = s.SendRequest(request, true, payload); err == nil && !ok {
			err = permanent{refusal}
		}
	}
	if terminal {
		require("pty-req", ssh.Marshal(struct {
			Term                         string
			Columns, Rows, Width, Height uint32
			Modes                        string
		}{Term: "dumb", Columns: 200, Rows: 50, Modes: string([]byte{ssh.ECHO, 0, 0, 0, 0, 0})}), ErrNoTerminal)
	}
	require("exec", ssh.Marshal(struct{ Command string }{command}), errors.New("the host refused to run a command"))
	if err != nil {
		s.Close()
	}
	return s, err
}

// ErrDial wraps a host's own failure to reach an address.
var ErrDial = errors.New("the host cannot connect")

// ErrForbidden is the ErrDial of an sshd that does not forward.
var ErrForbidden = errors.New("its sshd forbids that (see AllowTcpForwarding and PermitOpen)")

// Dial opens a TCP connection from the host.
func (l *Link) Dial(ctx context.Context, address string) (net.Conn, error) {
	c, err := l.connection(ctx, false)
	if err != nil {
		return nil, err
	}
	channel, err := c.DialContext(ctx, "tcp", address)
	var refusal *ssh.OpenChannelError
	switch {
	case err == nil:
		return interruptible(channel), nil
	case !errors.As(err, &refusal):
		return nil, err
	case refusal.Reason == ssh.Prohibited:
		return nil, permanent{fmt.Errorf("%w to %s: %w", ErrDial, address, ErrForbidden)}
	}
	return nil, fmt.Errorf("%w to %s: %s", ErrDial, address, refusal.Message)
}
