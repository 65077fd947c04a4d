package host

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
)

// maxInline is the largest input that travels inside its call's request.
const maxInline = 64 << 10

func errResized(input *Input) error {
	return fmt.Errorf("the file to send is no longer %d bytes long", input.Size)
}

func readSmall(input *Input) ([]byte, error) {
	source, err := input.Open()
	if err != nil {
		return nil, err
	}
	defer source.Close()
	data, err := io.ReadAll(io.LimitReader(source, input.Size+1))
	if err == nil && int64(len(data)) != input.Size {
		err = errResized(input)
	}
	return data, err
}

// inlineStep spells data as a printf format, in ASCII, which every shell reads alike in every locale.
func inlineStep(data []byte) string {
	var step strings.Builder
	step.Grow(len(data) + 32)
	step.WriteString("_kk_inline '")
	for i, b := range data {
		if b < ' ' && b != '\n' || b > '~' || b == '\'' || b == '\\' || b == '-' && i == 0 {
			step.Write([]byte{'\\', '0' + b>>6, '0' + b>>3&7, '0' + b&7})
		} else if step.WriteByte(b); b == '%' {
			step.WriteByte(b)
		}
	}
	step.WriteByte('\'')
	return step.String()
}

func receiveStep(input *Input, dir string) string {
	near := "''"
	if input.Near != "" {
		near = absolute(input.Near, dir)
	}
	return fmt.Sprintf("_kk_receive %d %s .kk-%s", input.Size, near, rand.Text())
}

// upload sends input if the host asks for it, and returns the answer to the whole
// request. It calls delivered once the host may have all of it.
func upload(ctx context.Context, s *session, input *Input, killed *atomic.Bool, delivered func()) (answer, error) {
	a, err := s.read(ctx)
	if err != nil || a.word != "ready" {
		return a, err
	}
	// A write can be stuck on a silent link long after this function has returned.
	var mu sync.Mutex
	wanted := true
	var sourceErr error
	ifWanted := func(f func()) {
		mu.Lock()
		defer mu.Unlock()
		if wanted {
			f()
		}
	}
	go func() {
		err := stream(s.process.stdin, input, func() { ifWanted(delivered) }, func(sent int64) error {
			if killed.Load() {
				return errKilled
			}
			if input.Progress != nil {
				ifWanted(func() { input.Progress(sent) })
			}
			return nil
		})
		if err != nil {
			ifWanted(func() { sourceErr = err })
			s.close()
		}
	}()
	a, err = s.read(ctx)
	ifWanted(func() { wanted = false })
	if err != nil {
		s.close()
	} else if input.Progress != nil {
		input.Progress(input.Size)
	}
	if sourceErr != nil {
		return a, sourceErr
	}
	return a, err
}

// stream copies input to w, and returns none of w's errors: the reader of
// the session learns of those. The last piece is held back until the source is known
// to end there, so that the host never takes a wrong file for whole.
func stream(w io.Writer, input *Input, beforeLast func(), progress func(int64) error) error {
	source, err := input.Open()
	if err != nil {
		return err
	}
	defer source.Close()
	buffer := make([]byte, 128<<10)
	for sent := int64(0); sent < input.Size; {
		piece := buffer[:min(int64(len(buffer)), input.Size-sent)]
		if _, err := io.ReadFull(source, piece); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return errResized(input)
		} else if err != nil {
			return err
		}
		if sent += int64(len(piece)); sent == input.Size {
			if _, err := io.ReadFull(source, make([]byte, 1)); err == nil {
				return errResized(input)
			} else if !errors.Is(err, io.EOF) {
				return err
			}
			beforeLast()
		}
		if _, err := w.Write(piece); err != nil {
			break
		}
		if sent < input.Size {
			if err := progress(sent); err != nil {
				return err
			}
		}
	}
	return nil
}
