package host

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"
)

func streamOf(data []byte) *Input {
	input := inputOf(data, "")
	input.Stream = true
	return input
}

func TestStreamIsTheScriptsStandardInput(t *testing.T) {
	eachShell(t, func(t *testing.T, r *rig) {
		sh := r.shell(1)
		for _, lines := range []int{0, 1, 100_000} {
			data := bytes.Repeat([]byte("touch ran\n"), lines)
			got := mustRun(t, sh, Call{ID: fmt.Sprint("all", lines), Input: streamOf(data), Repeatable: true, Script: "cat >copy; echo $$"})
			if r.read("copy") != string(data) {
				t.Errorf("%d lines: the script read %d bytes", lines, len(r.read("copy")))
			}
			unread := mustRun(t, sh, Call{ID: fmt.Sprint("none", lines), Input: streamOf(data), Repeatable: true, Script: "echo $$; exit 3"})
			if unread.ExitCode != 3 || !bytes.Equal(unread.Stdout, got.Stdout) {
				t.Errorf("%d lines left unread: exit %d from shell %q, after shell %q", lines, unread.ExitCode, unread.Stdout, got.Stdout)
			}
		}
		if got := mustRun(t, sh, Call{ID: "after", Script: "cat; ls"}); string(got.Stdout) != "copy\n" {
			t.Errorf("a later call saw %q", got.Stdout)
		}
	})
}

func TestKilledStreamIsNotReadAsCommands(t *testing.T) {
	eachShell(t, func(t *testing.T, r *rig) {
		sh := r.shell(1)
		data := bytes.Repeat([]byte("\ntouch ran\n"), 1<<20)
		_, err := sh.Run(t.Context(), Call{ID: "slow", Input: streamOf(data), Repeatable: true, Script: "sleep 600", Timeout: 50 * time.Millisecond})
		if !errors.Is(err, ErrTimeout) {
			t.Errorf("got %v, want a timeout", err)
		}
		if got := mustRun(t, sh, Call{ID: "after", Script: "ls"}); len(got.Stdout) != 0 {
			t.Errorf("the stream made %q", got.Stdout)
		}
	})
}

func TestStreamThatStalledIsStoppedAndSentAnew(t *testing.T) {
	eachShell(t, func(t *testing.T, r *rig) {
		data := strings.Repeat("x", 1<<20)
		silence, end := io.Pipe()
		defer end.Close()
		call := Call{ID: "load", Repeatable: true, Script: "echo run >>runs; cat >copy"}
		stalled := call
		stalled.Input = &Input{Size: int64(len(data)), Stream: true, Open: func() (io.ReadCloser, error) {
			return io.NopCloser(io.MultiReader(strings.NewReader(data[:1<<19]), silence)), nil
		}}
		sh, first := r.shell(1), make(chan error)
		go func() {
			result, err := sh.Run(t.Context(), stalled)
			if err == nil && result.ExitCode != 0 {
				err = errors.New("killed")
			}
			first <- err
		}()
		r.awaitFile("copy")

		call.Input = streamOf([]byte(data))
		if got := mustRun(t, r.shell(2), call); got.ExitCode != 0 || r.read("copy") != data || r.read("runs") != "run\nrun\n" {
			t.Errorf("exit %d with %d bytes, after %q", got.ExitCode, len(r.read("copy")), r.read("runs"))
		}
		if <-first == nil {
			t.Error("the stalled call succeeded")
		}
	})
}
