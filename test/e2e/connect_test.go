//go:build e2e

package e2e

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"kk.dev/kk/internal/host"
	"kk.dev/kk/test/lab"
)

// connectRig is one run against a lab, by pools in this process, with a home of its own.
type connectRig struct {
	*lab.Lab
	t    *testing.T
	home string
	ids  atomic.Int64

	mu       sync.Mutex
	warnings []string
}

func newConnectRig(t *testing.T, l *lab.Lab) *connectRig {
	r := &connectRig{Lab: l.In(t), t: t, home: t.TempDir()}
	t.Setenv("HOME", r.home)
	t.Setenv("SSH_AUTH_SOCK", "")
	require.NoError(t, os.Mkdir(r.path(".ssh"), 0o700))
	return r
}

func (r *connectRig) path(name string) string { return filepath.Join(r.home, name) }

func (r *connectRig) write(name, content string) {
	require.NoError(r.t, os.WriteFile(r.path(name), []byte(content), 0o600))
}

func (r *connectRig) read(name string) string {
	data, err := os.ReadFile(r.path(name))
	require.NoError(r.t, err)
	return string(data)
}

// local runs one of OpenSSH's tools in the home folder.
func (r *connectRig) local(program string, args ...string) string {
	r.t.Helper()
	cmd := exec.Command(tool(r.t, program), args...)
	cmd.Dir = r.home
	output, err := cmd.CombinedOutput()
	require.NoError(r.t, err, string(output))
	return string(output)
}

// target is host 1, under the home folder's ssh configuration.
func (r *connectRig) target(user string) host.Target {
	target := r.Target(1, user)
	target.SSHArgs = ""
	return target
}

func (r *connectRig) pool(epoch int64, changes ...func(*host.Options)) *host.Pool {
	options := host.Options{RunID: r.home, Epoch: epoch, Warn: func(_, text string) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.warnings = append(r.warnings, text)
	}}
	for _, change := range changes {
		change(&options)
	}
	pool := host.NewPool(options)
	r.t.Cleanup(pool.Close)
	return pool
}

func (r *connectRig) try(sh host.Shell, script string) (string, error) {
	result, err := sh.Run(r.t.Context(), host.Call{ID: fmt.Sprint(r.ids.Add(1)), Script: script})
	if err == nil && (result.ExitCode != 0 || len(result.Stderr) > 0) {
		err = fmt.Errorf("%s: exit %d: %s", script, result.ExitCode, result.Stderr)
	}
	return string(result.Stdout), err
}

func (r *connectRig) run(sh host.Shell, script string) string {
	r.t.Helper()
	output, err := r.try(sh, script)
	require.NoError(r.t, err)
	return output
}

// login makes one call with a pool of its own.
func (r *connectRig) login(target host.Target, changes ...func(*host.Options)) error {
	pool := r.pool(1, changes...)
	defer pool.Close()
	_, err := r.try(pool.Shell(target, nil), "true")
	return err
}

// roundTrip sends small and large random files, and has them come back by every way.
func (r *connectRig) roundTrip(sh host.Shell) {
	r.t.Helper()
	for _, size := range []int{700, 60_000, 3 << 20} {
		data := make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{2}).Read(data)
		id := fmt.Sprint(r.ids.Add(1))
		result, err := sh.Run(r.t.Context(), host.Call{ID: id, Input: connectInput(data), Script: `mv "$kk_input" "$kk_dir/copy"; cat "$kk_dir/copy"; printf %s "$kk_dir/copy" >&2`})
		require.NoError(r.t, err)
		require.True(r.t, bytes.Equal(data, result.Stdout), "%d bytes came back changed: %s", size, result.Stderr)
		var back bytes.Buffer
		require.NoError(r.t, sh.Download(r.t.Context(), string(result.Stderr), &back))
		require.True(r.t, bytes.Equal(data, back.Bytes()), "%d bytes were downloaded changed", size)
	}
}

// sshd gives host 1's sshd these settings until the test ends.
func (r *connectRig) sshd(settings string) {
	apply := func(settings string) {
		r.SSH(1, "echo "+host.Quote(settings)+" >/etc/ssh/sshd_config.d/test.conf && sshd -t && systemctl reset-failed ssh && systemctl restart ssh")
	}
	apply(settings)
	r.t.Cleanup(func() { apply("") })
}

func (r *connectRig) sudoers(rules string) {
	r.SSH(1, "echo "+host.Quote(rules)+" >/etc/sudoers.d/test && chmod 440 /etc/sudoers.d/test && visudo -cq")
	r.t.Cleanup(func() { r.SSH(1, "rm -f /etc/sudoers.d/test") })
}

// await waits until a script succeeds on host 1.
func (r *connectRig) await(script string) {
	r.t.Helper()
	r.SSH(1, "for i in $(seq 600); do { "+script+"; } && exit; sleep 0.1; done; exit 1")
}

// logged counts the lines of host 1's journal that match, from now on.
func (r *connectRig) logged(pattern string) func() string {
	count := "journalctl --sync; journalctl | grep -cE " + host.Quote(pattern)
	before := strings.TrimSpace(r.SSH(1, count+"; true"))
	return func() string { return strings.TrimSpace(r.SSH(1, "echo $(($("+count+") - "+before+"))")) }
}

func (r *connectRig) requireNothingLeft() {
	r.t.Helper()
	require.Empty(r.t, r.SSH(1, "find /var/lib /var/tmp /tmp /root /home /srv -name 'kk-*' -o -name '.kk-*'"))
}

func connectInput(data []byte) *host.Input {
	return &host.Input{Size: int64(len(data)), Open: func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil }}
}

// connectStart makes a call in the background, and returns a wait for its result.
func connectStart(ctx context.Context, sh host.Shell, call host.Call) func() (host.Result, error) {
	wait := sync.OnceValues(func() (host.Result, error) {
		limited, cancel := context.WithTimeout(ctx, 2*time.Minute)
		defer cancel()
		return sh.Run(limited, call)
	})
	go func() { _, _ = wait() }()
	return wait
}

// connectGated appends a line to a file in the run's test folder, and waits for a file named go there.
func connectGated(dir string) string {
	return fmt.Sprintf("echo ran >>%s/count; until [ -e %[1]s/go ]; do sleep 0.1; done; echo finished", dir)
}

// scratch makes a folder on host 1 that every user may write to.
func (r *connectRig) scratch() string {
	return strings.TrimSpace(r.SSH(1, `dir=$(mktemp -d -p /srv); chmod 777 "$dir"; echo "$dir"`))
}
