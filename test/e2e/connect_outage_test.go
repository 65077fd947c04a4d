//go:build e2e

package e2e

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"kk.dev/kk/internal/host"
	"kk.dev/kk/test/lab"
)

// cut resets ops's connections, as a failed router or a restarted VPN would.
func (r *connectRig) cut() { r.SSH(1, "kill -9 $(pgrep -u ops -x sshd)") }

type connectWriter func([]byte)

func (w connectWriter) Write(data []byte) (int, error) { w(data); return len(data), nil }

func TestConnectOutage(t *testing.T) {
	l := lab.Start(t, 1)
	large := make([]byte, 40<<20)
	_, _ = rand.NewChaCha8([32]byte{3}).Read(large)

	t.Run("a cut link during a command", func(t *testing.T) {
		r := newConnectRig(t, l)
		pool, dir := r.pool(1), r.scratch()
		wait := connectStart(t.Context(), pool.Shell(r.target("ops"), &host.Become{Password: lab.Password}), host.Call{ID: "a", Script: connectGated(dir)})
		r.await("test -s " + dir + "/count")
		r.cut()
		r.SSH(1, "touch "+dir+"/go")
		result, err := wait()
		require.NoError(t, err)
		require.Equal(t, host.Result{Stdout: []byte("finished\n")}, result)
		require.Equal(t, "ran\n", r.SSH(1, "cat "+dir+"/count"))
		require.NoError(t, pool.Clean(t.Context()))
	})

	t.Run("a cut link during an upload and a download", func(t *testing.T) {
		r := newConnectRig(t, l)
		pool, dir := r.pool(1), r.scratch()
		sh := pool.Shell(r.target("ops"), nil)
		input, cut := connectInput(large), sync.OnceFunc(r.cut)
		input.Near, input.Progress = dir, func(sent int64) {
			if sent > 5<<20 {
				cut()
			}
		}
		result, err := sh.Run(t.Context(), host.Call{ID: "a", Input: input, Script: "cd " + dir + `; cat "$kk_input" >>file; sha256sum <file`})
		require.NoError(t, err)
		require.Equal(t, fmt.Sprintf("%x  -\n", sha256.Sum256(large)), string(result.Stdout))
		require.Equal(t, "file\n", r.SSH(1, "ls -A "+dir))

		var back bytes.Buffer
		cut = sync.OnceFunc(r.cut)
		require.NoError(t, sh.Download(t.Context(), dir+"/file", io.MultiWriter(&back, connectWriter(func([]byte) { cut() }))))
		require.True(t, bytes.Equal(large, back.Bytes()))

		cut = sync.OnceFunc(func() { r.SSH(1, "echo more >>"+dir+"/file"); r.cut() })
		require.ErrorContains(t, sh.Download(t.Context(), dir+"/file", connectWriter(func([]byte) { cut() })), "changed while the link was down")
		require.NoError(t, pool.Clean(t.Context()))
	})

	t.Run("a full disk refuses a file, and runs none of it", func(t *testing.T) {
		r := newConnectRig(t, l)
		pool, dir := r.pool(1), r.scratch()
		r.SSH(1, "mount -t tmpfs -o size=1m tmpfs "+dir)
		input := connectInput(bytes.Repeat([]byte("\ntouch /srv/ran\n"), 1<<19))
		input.Near = dir
		_, err := pool.Shell(r.target("root"), nil).Run(t.Context(), host.Call{ID: "a", Input: input, Script: "touch /srv/ran"})
		require.ErrorContains(t, err, "No space left on device")
		require.Empty(t, r.SSH(1, "test ! -e /srv/ran && ls -A "+dir))
		require.NoError(t, pool.Clean(t.Context()))
	})

	t.Run("a link that stays silent is given up, and the command is collected later", func(t *testing.T) {
		r := newConnectRig(t, l)
		target, dir := r.target("ops"), r.scratch()
		target.SSHArgs = "-o ServerAliveInterval=1 -o ServerAliveCountMax=2 -o ConnectTimeout=3"
		pool := r.pool(1, func(o *host.Options) { o.Patience = time.Second })
		call := host.Call{ID: "a", Script: connectGated(dir)}
		wait := connectStart(t.Context(), pool.Shell(target, nil), call)
		r.await("test -s " + dir + "/count")
		r.Unplug(1)
		_, err := wait()
		r.Plug(1)
		require.ErrorIs(t, err, host.ErrUnreachable)
		require.ErrorContains(t, err, "tried again for 1s")
		r.SSH(1, "touch "+dir+"/go")
		result, err := pool.Shell(target, nil).Run(t.Context(), call)
		require.NoError(t, err)
		require.Equal(t, "finished\nran\n", string(result.Stdout)+r.SSH(1, "cat "+dir+"/count"))
		require.NoError(t, pool.Clean(t.Context()))
	})

	t.Run("a power cut during commands", func(t *testing.T) {
		r := newConnectRig(t, l)
		var boots []string
		pool := r.pool(1, func(o *host.Options) {
			o.OnBoot = func(_ context.Context, _, boot string) error { boots = append(boots, boot); return nil }
		})
		target := r.target("root")
		target.SSHArgs = "-o ServerAliveInterval=1"
		sh, once, repeatable := pool.Shell(target, nil), r.scratch(), r.scratch()
		r.run(sh, "true")
		waitOnce := connectStart(t.Context(), sh, host.Call{ID: "once", Script: connectGated(once)})
		waitRepeatable := connectStart(t.Context(), sh, host.Call{ID: "repeatable", Script: connectGated(repeatable), Repeatable: true})
		r.await(fmt.Sprintf("test -s %s/count -a -s %s/count", once, repeatable))
		r.SSH(1, "rm /var/lib/kk-*/once.*") // it had not reached the disk
		r.Stop(1)
		r.Up(1)
		r.SSH(1, fmt.Sprintf("touch %s/go %s/go", once, repeatable))
		_, err := waitOnce()
		require.ErrorIs(t, err, host.ErrOutcomeUnknown)
		_, err = waitRepeatable()
		require.NoError(t, err)
		require.Equal(t, "ran\n", r.SSH(1, "cat "+once+"/count"))
		require.Equal(t, "ran\nran\n", r.SSH(1, "cat "+repeatable+"/count"))
		r.run(sh, "true")
		require.Len(t, boots, 2)
		require.NotEqual(t, boots[0], boots[1])
		require.NoError(t, pool.Clean(t.Context()))
		r.requireNothingLeft()
	})

	t.Run("an expected reboot casts no doubt", func(t *testing.T) {
		r := newConnectRig(t, l)
		pool := r.pool(1)
		sh := pool.Shell(r.target("ops"), nil)
		call := host.Call{ID: "before", Script: "date +%N"}
		first, err := sh.Run(t.Context(), call)
		require.NoError(t, err)
		before, err := sh.Boot(t.Context())
		require.NoError(t, err)
		r.Stop(1)
		r.Up(1)
		after, err := sh.Reconnect(t.Context())
		require.NoError(t, err)
		require.NotEqual(t, before, after)
		again, err := sh.Run(t.Context(), call)
		require.NoError(t, err)
		require.Equal(t, first, again)
		r.run(sh, "true")
		require.NoError(t, pool.Clean(t.Context()))
	})

	t.Run("an older executor is shut out", func(t *testing.T) {
		r := newConnectRig(t, l)
		old, fresh := r.pool(1), r.pool(2)
		stale := old.Shell(r.target("ops"), nil)
		r.run(stale, "true")
		r.run(fresh.Shell(r.target("ops"), nil), "true")
		_, err := r.try(stale, "true")
		require.ErrorIs(t, err, host.ErrSuperseded)
		require.NoError(t, fresh.Clean(t.Context()))
		r.cut()
		_, err = r.try(stale, "true")
		require.ErrorIs(t, err, host.ErrSuperseded)
		r.requireNothingLeft()
	})
}

func TestConnectBusyBox(t *testing.T) {
	r := newConnectRig(t, lab.Start(t, 1))
	program, err := os.Open(tool(t, "busybox"))
	require.NoError(t, err)
	defer program.Close()
	install := r.SSHCommand(1, "mkdir /bb; cat >/bb/busybox; chmod 755 /bb/busybox; /bb/busybox --install -s /bb; ln -sf /bb/busybox /bin/sh; usermod -s /bin/sh ops")
	install.Stdin = program
	require.NoError(t, install.Run())
	r.sshd("Match User ops\nSetEnv PATH=/bb")
	pool := r.pool(1)
	sh := pool.Shell(r.target("ops"), nil)
	require.Equal(t, "/bb\n/bb/busybox\n", r.run(sh, "echo $PATH; readlink /proc/$$/exe"))
	r.roundTrip(sh)
	r.requireStoppable(pool, sh)
}

func TestConnectStopping(t *testing.T) {
	l := lab.Start(t, 1)
	for name, sudoers := range map[string]string{"sudo": "", "requiretty": "Defaults requiretty"} {
		t.Run(name, func(t *testing.T) {
			r := newConnectRig(t, l)
			r.sudoers(sudoers)
			r.sshd("MaxSessions 1")
			pool := r.pool(1)
			r.requireStoppable(pool, pool.Shell(r.target("ops"), &host.Become{Password: lab.Password}))
		})
	}
}

// requireStoppable has a timeout, and then Kill, end a tree of processes that ignore polite signals.
func (r *connectRig) requireStoppable(pool *host.Pool, sh host.Shell) {
	const tree = `trap '' TERM HUP; (sleep 601 &); setsid sleep 601 & sh -c 'sleep 601; true'`
	t := r.t
	daemon := strings.TrimSpace(r.run(sh, "sleep 602 & echo $!"))
	_, err := sh.Run(t.Context(), host.Call{ID: "timeout", Script: tree, Timeout: 1500 * time.Millisecond})
	require.ErrorIs(t, err, host.ErrTimeout)
	r.await("! pgrep -f 'sleep 60[1]' >/dev/null")

	wait := connectStart(t.Context(), sh, host.Call{ID: "killed", Script: tree})
	r.await("test $(pgrep -fc '^sleep 601') = 3")
	require.NoError(t, pool.Kill(t.Context()))
	_, err = wait()
	require.ErrorIs(t, err, host.ErrOutcomeUnknown)
	r.await("! pgrep -f 'sleep 60[1]' >/dev/null")
	r.SSH(1, "grep -q '^State:.*sleeping' /proc/"+daemon+"/status && kill "+daemon)
	require.NoError(t, pool.Clean(t.Context()))
	r.requireNothingLeft()
}
