package lookup

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"kk.dev/kk/internal/jinja/py"
	"kk.dev/kk/internal/textfile"
	"kk.dev/kk/internal/value"
)

const maxStderr = 4 << 10

func pipe(ctx context.Context, c *call) (value.List, error) {
	return eachText(c, func(command string, _ *noOptions) (value.List, error) {
		output, err := shell(ctx, c.BaseDir, command)
		return value.List{strings.TrimRightFunc(output, py.IsSpace)}, err
	})
}

func lines(ctx context.Context, c *call) (value.List, error) {
	return eachText(c, func(command string, _ *noOptions) (value.List, error) {
		output, err := shell(ctx, c.BaseDir, command)
		return splitLines(output), err
	})
}

// splitLines breaks at LF, CRLF and CR, and at nothing else.
func splitLines(text string) (lines value.List) {
	for line := range strings.Lines(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)) {
		lines = append(lines, strings.TrimSuffix(line, "\n"))
	}
	return lines
}

// shell leaves the command in kk's process group, so that it can ask for a passphrase at the terminal.
func shell(ctx context.Context, dir, command string) (string, error) {
	running, stop := context.WithCancel(ctx)
	defer stop()
	cmd := exec.CommandContext(running, "/bin/sh", "-c", command)
	var stderr tail
	cmd.Dir, cmd.Stderr, cmd.WaitDelay = dir, &stderr, 100*time.Millisecond
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return "", fmt.Errorf("running %q in %s: %w", command, dir, err)
	}
	// Killing the shell does not end the read if a child of it holds the pipe.
	context.AfterFunc(running, func() { stdout.Close() })
	output, readErr := textfile.ReadAll(stdout)
	if readErr != nil {
		stop()
	}
	err = cmd.Wait()
	switch {
	case ctx.Err() != nil:
		return "", ctx.Err()
	case errors.Is(readErr, textfile.ErrTooLarge):
		return "", fmt.Errorf("%q printed more than the limit of %d MiB", command, textfile.MaxSize>>20)
	case err != nil && !errors.Is(err, exec.ErrWaitDelay):
		return "", fmt.Errorf("%q ended with %w%s", command, err, strings.TrimRight(": "+string(stderr), ": \n"))
	}
	return string(output), readErr
}

// tail keeps the end of what is written to it.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	*t = append(*t, p...)
	*t = (*t)[max(0, len(*t)-maxStderr):]
	return len(p), nil
}
