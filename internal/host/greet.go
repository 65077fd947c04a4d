package host

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"
)

//go:embed receipts.sh
var receiptsSource string

// compact drops comments and indentation: bash reads a pipe a byte at a time.
func compact(script string) string {
	var kept strings.Builder
	for line := range strings.Lines(script) {
		if line = strings.TrimLeft(line, " "); line != "\n" && line[0] != '#' {
			kept.WriteString(line)
		}
	}
	return kept.String()
}

// greetingTime bounds a login's rc files and sudo, which may wait for a directory service.
const greetingTime = time.Minute

// connect starts a shell as the account's user. It writes nothing on the host.
func (a *account) connect(ctx context.Context) (*session, error) {
	changes := a.machine.changes()
	if err := errors.Join(a.link.refusal.check(changes), a.refusal.check(changes)); err != nil {
		return nil, err
	}
	s, err := a.startAsUser(ctx)
	if err == nil {
		err = a.greet(ctx, s)
	}
	switch {
	case err == nil:
		a.link.reached.Store(true)
		return s, nil
	case errors.Is(err, ErrUnreachable):
		a.link.refusal.note(err, changes)
	default:
		a.refusal.note(err, changes)
	}
	return nil, err
}

func (a *account) startAsUser(ctx context.Context) (*session, error) {
	if a.become.User != "" {
		login, err := a.link.user()
		if err != nil {
			return nil, err
		}
		if login != a.become.User {
			return a.escalate(ctx)
		}
	}
	p, err := a.link.start(ctx, "", false)
	if err != nil {
		return nil, err
	}
	return newSession(p), nil
}

func (a *account) greet(ctx context.Context, s *session) error {
	limited, cancel := context.WithTimeout(ctx, greetingTime)
	defer cancel()
	options := a.pool.options
	s.write(fmt.Sprintf("\n_kk_mark=%s _kk_name=kk-%s _kk_epoch=%d _kk_executor=%s _kk_limit=%d\n%s_kk_hello\n",
		s.mark, digest(options.RunID+"\n"+a.machine.key), options.Epoch, a.pool.executor, MaxOutput+1, a.pool.prelude))
	var noise boundedBuffer // from rc files
	words, err := s.readPart(limited, &noise)
	if err != nil {
		return s.startupError(ctx, err, append(noise, s.pending...))
	}
	if len(words) != 3 || words[0] != "hello" {
		s.close()
		return fmt.Errorf("the host lacks a POSIX sh or the id program: its shell answered %q", words)
	}
	s.boot, s.root = words[1], words[2] == "0"
	return nil
}

// startupError explains why a login's shell never answered.
func (s *session) startupError(ctx context.Context, err error, output []byte) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	cause := "the login ended before a shell answered"
	if errors.Is(err, context.DeadlineExceeded) {
		cause = fmt.Sprintf("no shell answered within %v of logging in", greetingTime)
	} else if s.process.stderr != nil {
		rest := make(chan []byte, 1)
		go func() {
			text, _ := io.ReadAll(io.LimitReader(s.process.stderr, 64<<10))
			rest <- text
		}()
		select {
		case text := <-rest:
			output = append(output, text...)
		case <-time.After(time.Second):
		}
	}
	if text := lastWords(output); text != "" {
		cause += ": " + text
	}
	return outage{unreachable(errors.New(cause))}
}

// lastWords returns the end of a program's output, on one line.
func lastWords(output []byte) string {
	return string(bytes.Join(bytes.Fields(output[max(0, len(output)-400):]), []byte(" ")))
}

// enter has the shell find the run's folder and shut older executors out.
// Unless create is set, a missing folder is errAbsent.
func (a *account) enter(ctx context.Context, s *session, create bool) error {
	if s.entered {
		return nil
	}
	mode := "visit"
	if sameBoot(a.enteredBoot(), s.boot) {
		// Making the folder anew would let a stale executor repeat a finished run.
		mode = "return"
	} else if create {
		mode = "create"
		if err := a.askSibling(ctx, s.boot); err != nil {
			return err
		}
	}
	// Only root can write to /var/lib, where nothing clears old files or mounts over them.
	bases := `/var/lib /var/tmp "${HOME:-/tmp}" /tmp`
	if state := a.pool.options.LocalState; a.link.local && a.become.User == "" && state != "" {
		if create {
			if err := os.MkdirAll(state, 0o700); err != nil {
				return err
			}
		}
		bases = absolute(state, "")
	}
	if _, err := s.ask(ctx, "_kk_enter "+mode+" "+bases); err != nil {
		return err
	}
	s.entered = true
	a.mu.Lock()
	defer a.mu.Unlock()
	a.entered = s.boot
	return nil
}

// askSibling checks that this executor still holds the run under another user of
// the machine, since a user that it has never been has no folder to tell it.
func (a *account) askSibling(ctx context.Context, boot string) error {
	for _, sibling := range a.machine.allAccounts() {
		if sibling == a || !sameBoot(sibling.enteredBoot(), boot) {
			continue
		}
		s, err := sibling.acquire(ctx)
		if err != nil {
			continue // the run may have removed that user
		}
		if err = sibling.enter(ctx, s, false); err == nil {
			_, err = s.ask(ctx, "_kk_current && _kk_say ok")
		}
		sibling.release(s)
		return err
	}
	return nil
}

// absolute returns a word for path, which starts from dir or else from the shell's folder.
func absolute(path, dir string) string {
	switch {
	case strings.HasPrefix(path, "/"):
		return Quote(path)
	case dir == "":
		return `"$PWD"/` + Quote(path)
	}
	return absolute(dir+"/"+path, "")
}
