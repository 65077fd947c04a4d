package proxy

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"sync"
)

// maxSocketPath is below the length of sun_path on Linux (108) and macOS (104).
const maxSocketPath = 100

// withShortPath calls use with a name for a socket that fits sun_path, by way of a temporary link if it must.
func withShortPath[T any](socket string, use func(path string) (T, error)) (result T, err error) {
	if len(socket) <= maxSocketPath {
		return use(socket)
	}
	base := os.TempDir()
	if len(base) > maxSocketPath-32 {
		base = "/tmp"
	}
	dir, err := os.MkdirTemp(base, "kk")
	if err != nil {
		return result, err
	}
	defer os.Remove(dir)
	link := filepath.Join(dir, "l")
	if err := os.Symlink(filepath.Dir(socket), link); err != nil {
		return result, err
	}
	defer os.Remove(link)
	return use(filepath.Join(link, filepath.Base(socket)))
}

// listenSocket may be called only by the holder of the store, so a socket that is there is a dead holder's.
func listenSocket(socket string) (net.Listener, error) {
	dir := filepath.Dir(socket)
	if err := errors.Join(os.MkdirAll(dir, 0o700), os.Chmod(dir, 0o700)); err != nil {
		return nil, err
	}
	os.Remove(socket)
	listener, err := withShortPath(socket, func(path string) (*net.UnixListener, error) {
		return net.ListenUnix("unix", &net.UnixAddr{Name: path})
	})
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false)
	if err := os.Chmod(socket, 0o600); err != nil {
		listener.Close()
		return nil, err
	}
	return listener, nil
}

func dialSocket(ctx context.Context, socket string) (net.Conn, error) {
	return withShortPath(socket, func(path string) (net.Conn, error) { return new(net.Dialer).DialContext(ctx, "unix", path) })
}

// pipeListener connects the holder to itself, which goes on working if someone deletes the socket.
type pipeListener struct {
	connections chan net.Conn
	closed      chan struct{}
	once        sync.Once
}

func newPipeListener() *pipeListener {
	return &pipeListener{connections: make(chan net.Conn), closed: make(chan struct{})}
}

func (l *pipeListener) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	client, server := net.Pipe()
	select {
	case l.connections <- server:
		return client, nil
	case <-l.closed:
		return nil, errClosed
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case connection := <-l.connections:
		return connection, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

func (*pipeListener) Addr() net.Addr { return &net.UnixAddr{Net: "pipe"} }
