package workload

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/portforward"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"
)

// forward connects to a TCP port on the loopback of a pod in kube-system. The connection lasts until ctx ends.
// client-go's own forwarder would open a port on this machine, take no context, and not fail over.
func (c *Client) forward(ctx context.Context, pod string, port int32) (net.Conn, error) {
	raw, err := c.upgrade(ctx, pod)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = raw.Close() })
	session, err := spdy.NewClientConnection(streamConn{raw})
	if err != nil {
		return nil, err
	}
	// The kubelet reports on one stream why it could not carry the other.
	reports, err := openStream(ctx, session, corev1.StreamTypeError, port)
	if err != nil {
		return nil, err
	}
	data, err := openStream(ctx, session, corev1.StreamTypeData, port)
	if err != nil {
		return nil, err
	}
	forwarded := &forwarded{Stream: data, raw: raw, reported: make(chan struct{})}
	go func() {
		defer close(forwarded.reported)
		if forwarded.report, _ = io.ReadAll(io.LimitReader(reports, 1<<12)); len(forwarded.report) > 0 {
			_ = raw.Close()
		}
	}()
	return streamConn{forwarded}, nil
}

func (c *Client) upgrade(ctx context.Context, pod string) (io.ReadWriteCloser, error) {
	target := c.api.CoreV1().RESTClient().Get().Namespace(metav1.NamespaceSystem).Resource("pods").Name(pod).SubResource("portforward").URL()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set(httpstream.HeaderConnection, httpstream.HeaderUpgrade)
	request.Header.Set(httpstream.HeaderUpgrade, spdy.HeaderSpdy31)
	request.Header.Set(httpstream.HeaderProtocolVersion, portforward.PortForwardV1Name)
	response, err := c.router.RoundTrip(request)
	if err != nil {
		return nil, fmt.Errorf("port-forward: %w", err)
	}
	if raw, ok := response.Body.(io.ReadWriteCloser); ok && response.StatusCode == http.StatusSwitchingProtocols {
		return raw, nil
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(io.LimitReader(response.Body, 1<<12))
	status := metav1.Status{Message: string(text)}
	_ = json.Unmarshal(text, &status)
	return nil, fmt.Errorf("port-forward: HTTP status %d: %s", response.StatusCode, oneLine(status.Message))
}

func openStream(ctx context.Context, session httpstream.Connection, kind string, port int32) (httpstream.Stream, error) {
	headers := http.Header{}
	headers.Set(corev1.StreamType, kind)
	headers.Set(corev1.PortHeader, strconv.Itoa(int(port)))
	headers.Set(corev1.PortForwardRequestIDHeader, "0")
	var stream httpstream.Stream
	done := make(chan error, 1)
	// CreateStream waits half a minute for its reply, even on a closed connection.
	go func() {
		var err error
		stream, err = session.CreateStream(headers)
		done <- err
	}()
	select {
	case err := <-done:
		return stream, err
	case <-session.CloseChan():
		return nil, errors.New("port-forward: the connection was closed")
	case <-ctx.Done():
		return nil, fmt.Errorf("port-forward: %w", ctx.Err())
	}
}

// forwarded is a data stream whose errors carry the kubelet's report.
type forwarded struct {
	httpstream.Stream
	raw      io.Closer
	report   []byte
	reported chan struct{}
}

func (f *forwarded) Close() error { return f.raw.Close() }

func (f *forwarded) Read(p []byte) (int, error) {
	n, err := f.Stream.Read(p)
	return n, f.explain(err)
}

func (f *forwarded) Write(p []byte) (int, error) {
	n, err := f.Stream.Write(p)
	return n, f.explain(err)
}

func (f *forwarded) explain(err error) error {
	if err == nil {
		return nil
	}
	// The report follows the end of the data.
	select {
	case <-f.reported:
		if len(f.report) > 0 {
			return errors.New(oneLine(string(f.report)))
		}
	case <-time.After(pollEvery):
	}
	return err
}

// streamConn makes a net.Conn of a stream. It keeps no deadlines: a context closes the stream.
type streamConn struct{ io.ReadWriteCloser }

func (streamConn) LocalAddr() net.Addr              { return &net.TCPAddr{} }
func (streamConn) RemoteAddr() net.Addr             { return &net.TCPAddr{} }
func (streamConn) SetDeadline(time.Time) error      { return nil }
func (streamConn) SetReadDeadline(time.Time) error  { return nil }
func (streamConn) SetWriteDeadline(time.Time) error { return nil }
