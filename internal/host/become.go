package host

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/shlex"

	"kk.dev/kk/internal/host/login"
)

// escalate starts a shell as the become user. sudo is tried without a terminal
// first; su and doas read passwords only from one.
func (a *account) escalate(ctx context.Context) (*session, error) {
	if strings.ContainsAny(a.become.Password, "\r\n\x00") {
		return nil, errors.New("the become password holds a line break or a NUL byte")
	}
	method := a.become.Method[strings.LastIndexByte(a.become.Method, '.')+1:] // as in ansible.builtin.sudo
	e := escalation{Become: a.become, link: a.link, terminal: a.terminal.Load() || method != "sudo"}
	e.Method = method
	s, err := e.try(ctx)
	// The complaint about requiretty comes in the host's language. No password has been spent.
	if errors.As(err, new(declined)) && !e.terminal && !e.answered {
		e.terminal = true
		var again error
		if s, again = e.try(ctx); !errors.Is(again, login.ErrNoTerminal) {
			err = again
		}
		a.terminal.Store(err == nil)
	}
	return s, err
}

// declined is a become program's exit before it started the shell.
type declined struct{ error }

// escalation is one dialogue with sudo, su or doas.
type escalation struct {
	Become
	link     *link
	terminal bool
	// answered is true once the password has been sent.
	answered bool
	nonce    string
}

func (e *escalation) try(ctx context.Context) (*session, error) {
	e.nonce = rand.Text()
	command, err := e.command()
	if err != nil {
		return nil, err
	}
	// This much is read alike by every login shell, and the rest comes on stdin.
	p, err := e.link.start(ctx, `read -r line; eval "$line"`, e.terminal)
	if err != nil {
		return nil, err
	}
	s := newSession(p)
	line := fmt.Sprintf("exec 2>&1; %s; %s; %s", e.signal("start"), command, e.signal("exit"))
	if e.terminal {
		line = "stty -echo; " + line
	}
	s.write(line + "\n")
	if err := e.converse(ctx, s); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

// signal returns a command that prints a word which its own text does not hold,
// since terminals and error messages repeat that text.
func (e *escalation) signal(word string) string { return "printf %s-%s " + e.nonce + " " + word }

func (e *escalation) command() (string, error) {
	// The read takes the empty line that kk sends first, or else a password that
	// nobody asked for. There is no dollar sign here: sudo -i would expand it.
	inner := e.signal("ready") + "; read -r line; exec /bin/sh"
	if e.terminal {
		// The shell gets pipes and a session of its own, so that it outlives the terminal.
		inner = "stty raw -echo -iexten; " + e.signal("ready") + "; read -r line; cat | { " +
			"if command -v setsid >/dev/null; then setsid /bin/sh; else trap '' HUP; /bin/sh; fi 2>&1 | cat; kill 0; }"
	}
	program, err := shlex.Split(cmp.Or(e.Exe, e.Method))
	if err != nil {
		return "", fmt.Errorf("become_exe: %w", err)
	}
	flags, err := shlex.Split(e.Flags)
	if err != nil {
		return "", fmt.Errorf("become_flags: %w", err)
	}
	switch e.Method {
	case "sudo":
		flags = append(e.sudoFlags(flags), "-u", e.User, "/bin/sh", "-c", inner)
	case "su":
		if strings.HasPrefix(e.User, "-") {
			return "", fmt.Errorf("become_user %q is not a user's name", e.User)
		}
		flags = append(flags, e.User, "-c", "/bin/sh -c "+Quote(inner))
	case "doas":
		if e.Password == "" {
			flags = append(flags, "-n")
		}
		flags = append(flags, "-u", e.User, "/bin/sh", "-c", inner)
	default:
		return "", fmt.Errorf("become_method %q is not supported; use sudo, su or doas", e.Method)
	}
	words := append(program, flags...)
	for i, word := range words {
		if strings.ContainsAny(word, "\r\n\x00") {
			return "", fmt.Errorf("a become setting holds a line break or a NUL byte: %q", word)
		}
		words[i] = Quote(word)
	}
	return strings.Join(words, " "), nil
}

// sudoFlags makes sudo ask for a password on stdin, with a prompt that cannot be mistaken.
func (e *escalation) sudoFlags(flags []string) []string {
	if len(flags) == 0 {
		flags = []string{"-H"}
	}
	flags = slices.DeleteFunc(flags, func(flag string) bool { return flag == "-n" || flag == "--non-interactive" })
	return append(flags, "-S", "-p", e.nonce+"-password")
}

// converse answers a password prompt, once, and returns when the shell is ready.
func (e *escalation) converse(ctx context.Context, s *session) error {
	limited, cancel := context.WithTimeout(ctx, greetingTime)
	defer cancel()
	take := func(word string) (before []byte, found bool) {
		before, after, found := bytes.Cut(s.pending, []byte(e.nonce+"-"+word))
		if found {
			s.pending = after
		}
		return before, found
	}
	for _, started := take("start"); !started; _, started = take("start") {
		s.pending = s.pending[max(0, len(s.pending)-4<<10):]
		if err := s.fill(limited); err != nil {
			return s.startupError(ctx, err, s.pending)
		}
	}
	for {
		if _, ready := take("ready"); ready {
			return nil
		}
		if said, exited := take("exit"); exited {
			return declined{e.failure(said)}
		}
		_, prompted := take("password")
		if !prompted {
			var err error
			if prompted, err = e.await(limited, s); isOutage(err) || ctx.Err() != nil {
				return cmp.Or(ctx.Err(), err)
			} else if err != nil {
				return fmt.Errorf("%s did not start a shell within %v: %s", e.Method, greetingTime, e.scrub(s.pending))
			}
		}
		switch {
		case !prompted:
		case e.Password == "":
			return fmt.Errorf("missing %s password: give one with --ask-become-pass or ansible_become_password", e.Method)
		case e.answered:
			return fmt.Errorf("incorrect %s password", e.Method)
		default:
			e.answered, s.pending = true, nil
			s.write(e.Password + "\n")
		}
	}
}

// await waits for more output. An unfinished line that is followed by silence is a
// prompt, in whatever language.
func (e *escalation) await(ctx context.Context, s *session) (prompted bool, err error) {
	if len(s.pending) > 64<<10 {
		return false, ErrOutputLimit
	}
	line := s.pending[bytes.LastIndexByte(s.pending, '\n')+1:]
	if len(bytes.TrimSpace(line)) == 0 {
		return false, s.fill(ctx)
	}
	silence := 300 * time.Millisecond
	if e.Method == "sudo" { // which uses kk's prompt, unless a PAM module insists on its own
		silence = 3 * time.Second
	}
	brief, cancel := context.WithTimeout(ctx, silence)
	defer cancel()
	if err = s.fill(brief); errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		return true, nil
	}
	return false, err
}

func (e *escalation) failure(said []byte) error {
	if e.answered && e.Method != "sudo" {
		return fmt.Errorf("incorrect %s password, or no right to become %s: %s", e.Method, e.User, e.scrub(said))
	}
	return fmt.Errorf("cannot become %s with %s: %s", e.User, e.Method, e.scrub(said))
}

func (e *escalation) scrub(said []byte) string {
	if e.answered {
		said = bytes.ReplaceAll(said, []byte(e.Password), []byte("********"))
	}
	// sudo quotes the command that it refuses, which means nothing to the operator.
	if before, _, quoted := bytes.Cut(said, []byte(" -c ")); quoted && bytes.Contains(said, []byte(e.nonce)) {
		said = append(before, "'"...)
	}
	return lastWords(said)
}
