package workload

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kk.dev/kk/internal/cluster/pki"
	"kk.dev/kk/internal/host/login"
)

// noPort can be dialled nowhere: the attempt fails before a packet is sent.
const noPort = "127.0.0.1:65536"

func tunnelTo(address string) *Tunnel {
	return &Tunnel{Host: "cp", Dial: func(ctx context.Context) (net.Conn, error) { return new(net.Dialer).DialContext(ctx, "tcp", address) }}
}

func failing(err error) *Tunnel {
	return &Tunnel{Host: "cp", Dial: func(context.Context) (net.Conn, error) { return nil, err }}
}

func only(tunnel *Tunnel) Tunnels { return func(string) *Tunnel { return tunnel } }

func stopped(t *testing.T) string {
	s := serve(t, testKeys(t), "stopped")
	s.Close()
	return s.address
}

func TestAServerThatAnswersDirectlyNeedsNoTunnel(t *testing.T) {
	var dials atomic.Int32
	tunnels := only(&Tunnel{Dial: func(context.Context) (net.Conn, error) { dials.Add(1); return nil, net.ErrClosed }})
	s := serve(t, testKeys(t), "direct")
	c, err := ConnectWith(t.Context(), testKeys(t), []string{s.address}, tunnels)
	require.NoError(t, err)
	assert.Equal(t, "direct body", answerTo(t, c, http.MethodGet))
	c.Close()

	s.sick.Store(true)
	_, err = ConnectWith(t.Context(), testKeys(t), []string{s.address}, tunnels)
	assert.EqualError(t, err, "no API server is ready: "+s.address+`: not ready: failed checks ["etcd"]`)
	assert.Zero(t, dials.Load())
}

func TestTheTunnelPassesAnotherClusterAtTheSameAddress(t *testing.T) {
	otherKeys, err := pki.Generate()
	require.NoError(t, err)
	near, far := serve(t, otherKeys, "near"), serve(t, testKeys(t), "far")
	c, err := ConnectWith(t.Context(), testKeys(t), []string{near.address}, only(tunnelTo(far.address)))
	require.NoError(t, err)
	defer c.Close()
	assert.Equal(t, "far body", answerTo(t, c, http.MethodGet))
	assert.Equal(t, near.address, c.Server())
}

func TestFailoverBetweenTunnels(t *testing.T) {
	first, second := serve(t, testKeys(t), "first"), serve(t, testKeys(t), "second")
	servers := []string{stopped(t), noPort}
	tunnels := map[string]*Tunnel{servers[0]: tunnelTo(first.address), servers[1]: tunnelTo(second.address)}
	second.sick.Store(true)
	c, err := ConnectWith(t.Context(), testKeys(t), servers, func(server string) *Tunnel { return tunnels[server] })
	require.NoError(t, err)
	defer c.Close()
	assert.Equal(t, "first body", answerTo(t, c, http.MethodPut))

	second.sick.Store(false)
	first.mortal.Store(true)
	assert.Equal(t, "second body", answerTo(t, c, http.MethodPut))
	assert.Equal(t, servers[1], c.Server())
}

func TestBothWaysShut(t *testing.T) {
	closed, forbidden := stopped(t), failing(fmt.Errorf("no: %w", login.ErrForbidden))
	_, err := ConnectWith(t.Context(), testKeys(t), []string{closed}, only(forbidden))
	assert.ErrorContains(t, err, "connection refused; "+closed+", through SSH to cp: no: its sshd forbids that")
	assert.ErrorContains(t, err, "open its port to this machine, or let sshd on cp forward to it")

	assert.ErrorContains(t, Blocked(t.Context(), noPort, forbidden), "invalid port; through SSH: no: its sshd forbids that")
	assert.NoError(t, Blocked(t.Context(), closed, forbidden), "a port that is only closed is within reach")
	assert.NoError(t, Blocked(t.Context(), noPort, tunnelTo(closed)), "and so it is through a tunnel")
	assert.NoError(t, Blocked(t.Context(), noPort, nil), "a host that did not answer is not judged")
}
