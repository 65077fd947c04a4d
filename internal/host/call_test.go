package host

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"time"
)

func TestRunReturnsExactlyWhatTheScriptDid(t *testing.T) {
	eachShell(t, func(t *testing.T, r *rig) {
		sh := r.shell(1)
		for i, c := range []struct {
			script, stdout, stderr string
			code                   int
		}{
			{script: ""},
			{script: "echo out; echo err >&2; exit 3", stdout: "out\n", stderr: "err\n", code: 3},
			{script: `printf '  a\\b %%s \n\n\n no newline '`, stdout: "  a\\b %s \n\n\n no newline "},
			{script: `printf 'a\000b\036\001\201\377'; printf '\000' >&2`, stdout: "a\x00b\036\x01\x81\xff", stderr: "\x00"},
			{script: `printf '\001\177\201\210\303\n\303\251'`, stdout: "\x01\x7f\x81\x88\xc3\né"},
			{script: "cat; echo $#", stdout: "0\n"},
			{script: "cd /; x=1; set -e; umask 777; exec true"},
			{script: `echo "$x"; pwd -P; false; echo a >f; echo b >f; cat f`, stdout: "\n" + r.dir + "\nb\n"},
			{script: "echo 'it'\\''s' # }", stdout: "it's\n"},
			{script: "echo a; echo b >/dev/stdout; echo c >&2; echo d >/dev/stderr", stdout: "a\nb\n", stderr: "c\nd\n"},
			{script: "yes | head -n 5000", stdout: strings.Repeat("y\n", 5000)},
			{script: "trap '' TERM; kill 0; echo alive", stdout: "alive\n"},
		} {
			got := mustRun(t, sh, Call{ID: fmt.Sprint(i), Script: c.script})
			if string(got.Stdout) != c.stdout || string(got.Stderr) != c.stderr || got.ExitCode != c.code || got.Recovered {
				t.Errorf("%s: got %q, %q, exit %d", c.script, got.Stdout, got.Stderr, got.ExitCode)
			}
		}
		if got := mustRun(t, sh, Call{ID: "syntax", Script: "if ' ("}); got.ExitCode == 0 || len(got.Stderr) == 0 {
			t.Errorf("a syntax error gave %+v", got)
		}
	})
}

func TestScriptGetsTheUsersUmaskAndEnvironment(t *testing.T) {
	t.Setenv("KK_TEST_VALUE", "a b")
	eachShell(t, func(t *testing.T, r *rig) {
		got := mustRun(t, r.shell(1), Call{ID: "a", Script: `umask; echo "$KK_TEST_VALUE"; env | grep -c '^_*kk_'`})
		if want := r.outside("umask") + "a b\n0\n"; string(got.Stdout) != want {
			t.Errorf("got %q, want %q", got.Stdout, want)
		}
	})
}

func TestBadCallsAreRefused(t *testing.T) {
	sh := newRig(t).shell(1)
	for _, call := range []Call{{ID: ""}, {ID: "../x"}, {ID: "a b"}, {ID: strings.Repeat("a", 101)}, {ID: "a", Script: "echo \x00"}} {
		if _, err := sh.Run(t.Context(), call); err == nil {
			t.Errorf("%+v was accepted", call)
		}
	}
}

func TestInputAndDownloadAreByteExact(t *testing.T) {
	eachShell(t, func(t *testing.T, r *rig) {
		sh := r.shell(1)
		random := rand.NewChaCha8([32]byte{1})
		for _, size := range []int{0, 1, 300, maxInline, maxInline + 1, 1<<20 + 7} {
			data := make([]byte, size)
			_, _ = random.Read(data)
			copy(data, "-%s\\c'\x001")
			input, sent := inputOf(data, r.dir+"/not/yet"), int64(-1)
			input.Progress = func(n int64) { sent = n }
			got := mustRun(t, sh, Call{ID: fmt.Sprint(size), Input: input, Script: `ls -l "$kk_input" | cut -c1-10; cat "$kk_input" >copy; cat copy >&2`})
			if !bytes.Equal(got.Stderr, data) || string(got.Stdout) != "-rw-------\n" || sent != int64(size) {
				t.Errorf("%d bytes: got %d back, mode %q, progress %d", size, len(got.Stderr), got.Stdout, sent)
			}
			var back bytes.Buffer
			if err := sh.Download(t.Context(), "copy", &back); err != nil || !bytes.Equal(back.Bytes(), data) {
				t.Errorf("%d bytes: downloaded %d, %v", size, back.Len(), err)
			}
		}
		if left := r.outside("ls -A"); left != "copy\n" {
			t.Errorf("left behind: %q", left)
		}
		if err := sh.Download(t.Context(), "missing", io.Discard); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("a missing file gave %v", err)
		}
		if err := sh.Download(t.Context(), r.dir, io.Discard); err == nil || !strings.Contains(err.Error(), "directory") {
			t.Errorf("a folder gave %v", err)
		}
	})
}

func TestLargeInputIsStagedNearItsFolderAndSentOnce(t *testing.T) {
	r := newRig(t)
	call := Call{ID: "a", Script: `dirname "$kk_input"`, Input: inputOf(make([]byte, 1<<20), r.dir)}
	mustRun(t, r.shell(1), call)
	call.Input.Open = func() (io.ReadCloser, error) { return nil, errors.New("opened again") }
	if got := mustRun(t, r.shell(2), call); string(got.Stdout) != r.dir+"\n" {
		t.Errorf("staged in %q", got.Stdout)
	}
}

func TestPartOfAnInputNeverRuns(t *testing.T) {
	eachShell(t, func(t *testing.T, r *rig) {
		sh := r.shell(1)
		commands := bytes.Repeat([]byte("\ntouch "+r.dir+"/ran\n"), 10_000)
		size := int64(len(commands))
		for i, c := range []struct {
			size   int64
			source io.Reader
			want   string
		}{
			{10, bytes.NewReader(commands), "no longer 10 bytes"},
			{size + 1, bytes.NewReader(commands), "no longer"},
			{size - 1, bytes.NewReader(commands), "no longer"},
			{2 * size, io.MultiReader(bytes.NewReader(commands), iotest.ErrReader(errors.New("bad disk"))), "bad disk"},
		} {
			input := &Input{Size: c.size, Near: r.dir, Open: func() (io.ReadCloser, error) { return io.NopCloser(c.source), nil }}
			if _, err := sh.Run(t.Context(), Call{ID: fmt.Sprint(i), Script: "touch ran", Input: input}); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("case %d: got %v", i, err)
			}
		}
		eventually(t, "the folder is empty", func() bool { return r.outside("ls -A") == "" })
	})
}

func TestPartOfARequestNeverRuns(t *testing.T) {
	eachShell(t, func(t *testing.T, r *rig) {
		var request strings.Builder
		(&session{process: &process{stdin: &request}}).request("touch " + Quote("it's") + " b")
		for cut := range request.Len() - 1 {
			r.feed(request.String()[:cut])
		}
		if left := r.outside("ls -A"); left != "" {
			t.Fatalf("a part made %q", left)
		}
		if r.feed(request.String()); r.outside("ls -A") != "b\nit's\n" {
			t.Error("the whole request did not run")
		}
	})
}

func TestDaemonNeitherHangsItsCallNorDiesWithALaterOne(t *testing.T) {
	eachShell(t, func(t *testing.T, r *rig) {
		sh := r.shell(1)
		mustRun(t, sh, Call{ID: "piped", Script: "sleep 600 >/dev/stdout & echo $! >piped"})
		mustRun(t, sh, Call{ID: "daemon", Script: "sleep 600 & echo $! >daemon"})
		defer r.outside("kill $(cat daemon piped)")
		got, err := sh.Run(t.Context(), Call{ID: "slow", Timeout: 1200 * time.Millisecond, Script: stubbornTree})
		if !errors.Is(err, ErrTimeout) || string(got.Stdout) != "started\n" {
			t.Fatalf("got %q, %v", got.Stdout, err)
		}
		r.awaitDeath("child", "orphan", "grandchild")
		if !r.alive("daemon") || !r.alive("piped") {
			t.Error("an earlier call's daemon was killed")
		}
		if _, err := r.shell(2).Run(t.Context(), Call{ID: "slow", Repeatable: true}); !errors.Is(err, ErrTimeout) {
			t.Errorf("after a resume: %v", err)
		}
	})
}

func TestTimeoutHoldsWithoutKK(t *testing.T) {
	r := newRig(t)
	pool := r.pool(1)
	done := background(t.Context(), pool.Shell(local, nil), Call{ID: "a", Timeout: time.Second, Script: stubbornTree})
	r.awaitFile("grandchild")
	pool.Close()
	<-done
	r.awaitDeath("child", "orphan", "grandchild")
}

func TestTimeoutLeavesAQuickCallAlone(t *testing.T) {
	eachShell(t, func(t *testing.T, r *rig) {
		if got := mustRun(t, r.shell(1), Call{ID: "a", Script: "wait; echo a", Timeout: time.Hour}); string(got.Stdout) != "a\n" {
			t.Errorf("got %+v", got)
		}
	})
}

func TestOutputIsPassedOnWhileTheScriptRuns(t *testing.T) {
	eachShell(t, func(t *testing.T, r *rig) {
		streams := map[Stream]string{}
		mustRun(t, r.shell(1), Call{ID: "a", Script: "echo one; echo warn >&2; " + awaitGo + "; echo two", Output: func(stream Stream, data []byte) {
			streams[stream] += string(data)
			_ = os.WriteFile(filepath.Join(r.dir, "go"), nil, 0o600)
		}})
		if streams[Stdout] != "one\ntwo\n" || streams[Stderr] != "warn\n" {
			t.Errorf("got %v", streams)
		}
	})
}

func TestFloodIsStopped(t *testing.T) {
	script := fmt.Sprintf("head -c %d /dev/zero; sleep 600", MaxOutput+1)
	_, err := newRig(t).shell(1).Run(t.Context(), Call{ID: "a", Script: script, Output: func(Stream, []byte) {}})
	if !errors.Is(err, ErrOutputLimit) {
		t.Errorf("got %v", err)
	}
}

func TestCallsRunSideBySide(t *testing.T) {
	r := newRig(t)
	sh := r.shell(1)
	var all sync.WaitGroup
	for i := range 12 {
		all.Go(func() {
			script := fmt.Sprintf("touch %d; until [ $(ls | wc -l) -eq 12 ]; do sleep 0.05; done; echo %[1]d", i)
			if got, err := sh.Run(t.Context(), Call{ID: fmt.Sprint(i), Script: script}); err != nil || string(got.Stdout) != fmt.Sprintln(i) {
				t.Errorf("call %d: %q, %v", i, got.Stdout, err)
			}
		})
	}
	all.Wait()
}

func TestTargetDirOutranksThePools(t *testing.T) {
	pool := newRig(t).pool(1)
	if got := mustRun(t, pool.Shell(Target{Local: true, Dir: "/"}, nil), Call{ID: "a", Script: "pwd"}); string(got.Stdout) != "/\n" {
		t.Errorf("ran in %q", got.Stdout)
	}
	if got := mustRun(t, pool.Shell(Target{Local: true, Dir: "/missing"}, nil), Call{ID: "b", Script: "pwd"}); got.ExitCode == 0 || len(got.Stdout) > 0 {
		t.Errorf("a missing folder gave %+v", got)
	}
}

func BenchmarkRun(b *testing.B) {
	for _, script := range []string{"true", "/bin/echo hello"} {
		b.Run(filepath.Base(script), func(b *testing.B) {
			sh := newRig(b).shell(1)
			for i := 0; b.Loop(); i++ {
				if _, err := sh.Run(context.Background(), Call{ID: fmt.Sprint(i), Script: script}); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
