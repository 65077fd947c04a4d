package proxy

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"net/http"

	"kk.dev/kk/pkg/proxy/internal/apiserver"
)

// watchBody is the body of a watch on another process. To its reader it is one stream, however many holders come and go.
type watchBody struct {
	transport *transport
	request   *http.Request
	ctx       context.Context
	cancel    context.CancelFunc

	cursor apiserver.Cursor
	stream io.Closer
	frames *gob.Decoder
	unread []byte
	ended  bool
}

func (t *transport) watch(r *http.Request) (*http.Response, error) {
	w := &watchBody{transport: t, request: r.Clone(r.Context())}
	w.request.Header.Set(apiserver.ResumeHeader, "1")
	w.ctx, w.cancel = t.supervise(r.Context())
	answer, err := w.connect()
	if err != nil || answer.StatusCode != http.StatusOK {
		w.cancel()
		return answer, err
	}
	answer.Body = w
	return answer, nil
}

func (w *watchBody) connect() (*http.Response, error) {
	var cursor bytes.Buffer
	if err := gob.NewEncoder(&cursor).Encode(w.cursor); err != nil {
		return nil, err
	}
	for {
		answer, err := w.transport.send(w.ctx, w.request, cursor.Bytes(), false)
		if err != nil {
			return nil, err
		}
		if answer.StatusCode != http.StatusOK {
			return answer, readWhole(answer)
		}
		// The first frame says where the watch starts. Until it is here, the caller must not think that it has started.
		w.stream, w.frames = answer.Body, gob.NewDecoder(answer.Body)
		if err := w.next(); err == nil {
			return answer, nil
		} else if !isCut(err) {
			return nil, err
		}
	}
}

func (w *watchBody) next() error {
	var frame apiserver.Frame
	if err := w.frames.Decode(&frame); err != nil {
		w.stream.Close()
		return err
	}
	w.cursor.Advance(frame)
	w.unread, w.ended = frame.Event, frame.End
	return nil
}

// isCut tells a stream that stopped from one that makes no sense, which asking again would not mend.
func isCut(err error) bool {
	_, failed := errors.AsType[interface {
		error
		Timeout() bool
	}](err)
	return failed || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}

func (w *watchBody) Read(into []byte) (int, error) {
	for len(w.unread) == 0 {
		if w.ended {
			return 0, io.EOF
		}
		err := w.next()
		if isCut(err) && w.ctx.Err() == nil {
			err = w.resume()
		}
		if cause := context.Cause(w.ctx); errors.Is(cause, errNoAnswer) {
			return 0, cause
		} else if cause != nil {
			return 0, io.EOF
		} else if err != nil {
			return 0, err
		}
	}
	n := copy(into, w.unread)
	w.unread = w.unread[n:]
	return n, nil
}

func (w *watchBody) resume() error {
	answer, err := w.connect() //nolint:bodyclose // An accepted watch's body is now w.stream, and a refusal's is closed.
	if err == nil && answer.StatusCode != http.StatusOK {
		err = fmt.Errorf("the store's new holder refused to carry on the watch: %s", answer.Status)
	}
	return err
}

// Close may be called during a Read. Cancelling the request releases its connection.
func (w *watchBody) Close() error {
	w.cancel()
	return nil
}
