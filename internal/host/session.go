package host

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
)

var errSessionEnded = outage{unreachable(errors.New("the connection to the shell was lost"))}

// session is one running sh. It serves one request at a time.
type session struct {
	process *process
	// mark follows the byte \036 to end each part of an answer. No script sees it.
	mark      string
	delimiter []byte
	boot      string
	root      bool
	// entered is true once the shell has found the run's folder.
	entered bool

	chunks  chan []byte
	pending []byte
	ended   atomic.Bool
	closed  chan struct{}
	close   func()
}

func newSession(p *process) *session {
	s := &session{process: p, mark: rand.Text(), chunks: make(chan []byte, 1), closed: make(chan struct{})}
	s.delimiter = []byte("\036" + s.mark + " ")
	s.close = sync.OnceFunc(func() {
		s.ended.Store(true)
		close(s.closed)
		go p.close() // it may have to wait for a silent link
	})
	go s.pump()
	return s
}

// pump lets readers give up: a read from an SSH channel cannot be interrupted.
func (s *session) pump() {
	defer close(s.chunks)
	defer s.ended.Store(true)
	buffer := make([]byte, 2<<10)
	for {
		n, err := s.process.stdout.Read(buffer)
		if n > 0 {
			select {
			case s.chunks <- bytes.Clone(buffer[:n]):
			case <-s.closed:
				return
			}
		}
		if err != nil {
			return
		}
		if n == len(buffer) && n < 64<<10 {
			buffer = make([]byte, 2*n)
		}
	}
}

// fill waits for more output.
func (s *session) fill(ctx context.Context) error {
	select {
	case chunk, ok := <-s.chunks:
		if !ok {
			return errSessionEnded
		}
		if len(s.pending) == 0 {
			s.pending = chunk
		} else {
			s.pending = append(s.pending, chunk...)
		}
		return nil
	case <-s.closed:
		return errSessionEnded
	case <-ctx.Done():
		return ctx.Err()
	}
}

// write sends text. A failure shows as the end of the output.
func (s *session) write(text string) {
	if len(text) <= 4<<10 { // fits any pipe, so it cannot block
		_, _ = io.WriteString(s.process.stdin, text)
		return
	}
	go func() { _, _ = io.WriteString(s.process.stdin, text) }()
}

// request sends a command. The braces keep the shell from running any of it
// before all of it has arrived.
func (s *session) request(command string) { s.write("{ " + command + "\n}\n") }

// readPart copies one part of an answer to w, and returns the words that end it.
// After an error the session is out of step, and so is closed.
func (s *session) readPart(ctx context.Context, w io.Writer) (words []string, err error) {
	defer func() {
		if err != nil {
			s.close()
		}
	}()
	for {
		at := bytes.Index(s.pending, s.delimiter)
		payload := at
		if at < 0 {
			payload = max(0, len(s.pending)-len(s.delimiter))
		}
		if payload > 0 {
			if _, err := w.Write(s.pending[:payload]); err != nil {
				return nil, err
			}
			s.pending = s.pending[payload:]
		}
		if at >= 0 {
			if line, rest, ok := bytes.Cut(s.pending[len(s.delimiter):], []byte("\n")); ok {
				if words = strings.Fields(string(line)); len(words) == 0 {
					return nil, errors.New("the host's shell gave an empty answer")
				}
				s.pending = bytes.Clone(rest)
				return words, nil
			}
		}
		if err := s.fill(ctx); err != nil {
			return nil, err
		}
	}
}

// answer is what a request brought back.
type answer struct {
	word string
	args []string
	// out came before the word "out", and text after it.
	out, text []byte
}

// read returns the next answer. Those that any request can get become errors.
func (s *session) read(ctx context.Context) (answer, error) {
	var a answer
	for {
		var part boundedBuffer
		words, err := s.readPart(ctx, &part)
		if err != nil {
			return a, err
		}
		if words[0] == "out" {
			a.out = part
			continue
		}
		a.word, a.args, a.text = words[0], words[1:], part
		switch a.word {
		case "superseded":
			return a, ErrSuperseded
		case "absent":
			return a, errAbsent
		case "failed":
			return a, errors.New(strings.TrimSpace(string(a.text)))
		}
		return a, nil
	}
}

func (s *session) ask(ctx context.Context, command string) (answer, error) {
	s.request(command)
	return s.read(ctx)
}

var errAbsent = fmt.Errorf("%w and finished it, or the run's folder on the host was removed", ErrSuperseded)

// boundedBuffer keeps a host from filling kk's memory.
type boundedBuffer []byte

func (b *boundedBuffer) Write(data []byte) (int, error) {
	if len(*b)+len(data) > MaxOutput+1 {
		return 0, ErrOutputLimit
	}
	*b = append(*b, data...)
	return len(data), nil
}
