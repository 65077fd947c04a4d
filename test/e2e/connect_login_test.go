//go:build e2e

package e2e

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"kk.dev/kk/internal/host"
	"kk.dev/kk/test/lab"
)

// newKey makes a key pair in the home folder, and lets it in as ops.
func (r *connectRig) newKey(name string, options ...string) host.Target {
	r.local("ssh-keygen", append([]string{"-q", "-f", name}, options...)...)
	r.SSH(1, "echo "+host.Quote(r.read(name+".pub"))+" >>/home/ops/.ssh/authorized_keys")
	target := r.target("ops")
	target.PrivateKeyFile = r.path(name)
	return target
}

func (r *connectRig) startAgent() {
	socket := r.path("agent")
	cmd := exec.CommandContext(r.t.Context(), tool(r.t, "ssh-agent"), "-D", "-a", socket)
	require.NoError(r.t, cmd.Start())
	r.t.Cleanup(func() { _ = cmd.Wait() })
	r.t.Setenv("SSH_AUTH_SOCK", socket)
	require.Eventually(r.t, func() bool {
		conn, err := net.Dial("unix", socket)
		return err == nil && conn.Close() == nil
	}, time.Minute, 10*time.Millisecond)
}

// connectAnswers gives these answers in turn, and counts the questions.
func connectAnswers(asked *int, answers ...string) func(*host.Options) {
	return func(o *host.Options) {
		o.Ask = func(context.Context, string, bool) (string, bool, error) {
			*asked++
			return answers[min(*asked, len(answers))-1], true, nil
		}
	}
}

func connectAll(n int, do func(i int) error) error {
	errs := make([]error, n)
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() { errs[i] = do(i) })
	}
	all.Wait()
	return errors.Join(errs...)
}

func TestConnectLogin(t *testing.T) {
	l := lab.Start(t, 1)

	for kind, options := range map[string][]string{
		"ed25519": {"-t", "ed25519"}, "rsa": {"-t", "rsa", "-b", "2048"}, "pem without its public half": {"-t", "ecdsa", "-m", "PEM"},
	} {
		t.Run("an encrypted key is asked for once/"+kind, func(t *testing.T) {
			r := newConnectRig(t, l)
			target := r.newKey("key", append(options, "-N", "open sesame")...)
			require.NoError(t, os.Remove(r.path("key.pub")))
			require.ErrorContains(t, r.login(target), "needs a passphrase")
			asked := 0
			pool := r.pool(1, connectAnswers(&asked, "wrong", "open sesame"))
			require.NoError(t, connectAll(4, func(i int) error {
				target := target
				target.SSHArgs = fmt.Sprintf("-o HostKeyAlias=host%d", i)
				_, err := r.try(pool.Shell(target, nil), "true")
				return err
			}))
			require.Equal(t, 2, asked)
		})
	}

	t.Run("an encrypted key in the agent is not asked for", func(t *testing.T) {
		r := newConnectRig(t, l)
		target := r.newKey("key", "-t", "ed25519", "-N", "")
		r.startAgent()
		r.local("ssh-add", "key")
		r.local("ssh-keygen", "-p", "-f", "key", "-N", "open sesame")
		asked := 0
		require.NoError(t, r.login(target, connectAnswers(&asked, "wrong")))
		target.PrivateKeyFile, target.SSHArgs = "", "-A"
		require.Contains(t, r.run(r.pool(1).Shell(target, nil), "ssh-add -l"), "ED25519")
		target.SSHArgs = "-o IdentitiesOnly=yes"
		require.ErrorContains(t, r.login(target), "permission denied")
		require.Zero(t, asked)
	})

	t.Run("a rejected key is not asked for, nor tried again", func(t *testing.T) {
		r := newConnectRig(t, l)
		r.local("ssh-keygen", "-q", "-t", "ed25519", "-f", "stranger", "-N", "open sesame")
		target, asked := r.target("ops"), 0
		target.PrivateKeyFile = r.path("stranger")
		denied := r.logged("authenticating user ops")
		pool := r.pool(1, connectAnswers(&asked, "open sesame"))
		for _, become := range []*host.Become{nil, nil, {}} {
			_, err := r.try(pool.Shell(target, become), "true")
			require.ErrorIs(t, err, host.ErrUnreachable)
			require.ErrorContains(t, err, "permission denied: tried "+target.PrivateKeyFile)
		}
		require.NoError(t, pool.Clean(t.Context()))
		require.Equal(t, "1", denied())
		require.Zero(t, asked)

		r.SSH(1, "echo "+host.Quote(r.read("stranger.pub"))+" >>/home/ops/.ssh/authorized_keys")
		r.run(pool.Shell(r.target("root"), nil), "true") // as a play that installs the key would
		r.run(pool.Shell(target, nil), "true")
	})

	t.Run("a key's text", func(t *testing.T) {
		r := newConnectRig(t, l)
		target := r.newKey("key", "-t", "ed25519", "-N", "")
		target.PrivateKeyFile, target.PrivateKey = "", r.read("key")
		require.NoError(t, r.login(target))
	})

	for method, settings := range map[string]string{"password": "", "keyboard-interactive": "PasswordAuthentication no\nKbdInteractiveAuthentication yes"} {
		t.Run(method, func(t *testing.T) {
			r := newConnectRig(t, l)
			r.sshd(settings)
			target := r.target("ops")
			target.PrivateKeyFile, target.Password = "", lab.Password
			accepted, failed := r.logged("Accepted "+method), r.logged("authentication failure")
			require.NoError(t, r.login(target))
			target.Password = "not-the-password"
			err := r.login(target)
			require.ErrorContains(t, err, "permission denied: tried the password")
			require.NotContains(t, err.Error(), target.Password)
			require.Equal(t, []string{"1", "1"}, []string{accepted(), failed()})
		})
	}

	t.Run("a key and then a question", func(t *testing.T) {
		r := newConnectRig(t, l)
		r.sshd("KbdInteractiveAuthentication yes\nMatch User ops\nAuthenticationMethods publickey,keyboard-interactive")
		asked := 0
		require.NoError(t, r.login(r.target("ops"), connectAnswers(&asked, lab.Password)))
		require.Equal(t, 1, asked)
	})

	t.Run("certificates", func(t *testing.T) {
		r := newConnectRig(t, l)
		for _, name := range []string{"ca", "key"} {
			r.local("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", name)
		}
		r.write("host.pub", r.SSH(1, "cat /etc/ssh/ssh_host_ed25519_key.pub"))
		r.local("ssh-keygen", "-s", "ca", "-I", "user", "-n", "ops", "key.pub")
		r.local("ssh-keygen", "-s", "ca", "-I", "host", "-h", "-n", "n1.lab", "host.pub")
		r.SSH(1, fmt.Sprintf("echo %s >/etc/ssh/ca.pub; echo %s >/etc/ssh/host-cert.pub", host.Quote(r.read("ca.pub")), host.Quote(r.read("host-cert.pub"))))
		r.sshd("TrustedUserCAKeys /etc/ssh/ca.pub\nHostCertificate /etc/ssh/host-cert.pub")
		r.write(".ssh/known_hosts", "@cert-authority *.lab "+r.read("ca.pub"))
		target := r.target("ops")
		target.PrivateKeyFile, target.SSHArgs = r.path("key"), "-o StrictHostKeyChecking=yes -o HostKeyAlias=n1.lab"
		require.NoError(t, r.login(target))
		target.SSHArgs = "-o HostKeyAlias=other.lab"
		require.ErrorContains(t, r.login(target), "host certificate of n1 is not valid")
	})

	t.Run("ssh's configuration", func(t *testing.T) {
		r := newConnectRig(t, l)
		r.write(".ssh/config", "Include more\nHost *\n  User nobody\n  LocalForward 1 2\n")
		r.write(".ssh/more", fmt.Sprintf("Host web\n  HostName 127.0.0.1\n  Port %d\n  User ops\n  IdentityFile %s\n  SetEnv LC_NOTE=\"a b\"\n", l.Port(1), l.Key))
		require.Equal(t, "ops a b\n", r.run(r.pool(1).Shell(host.Target{Name: "web"}, nil), `echo "$(id -un) $LC_NOTE"`))
		require.Len(t, r.warnings, 1)
		require.Contains(t, r.warnings[0], "config:4: kk does not support LocalForward")
		require.ErrorContains(t, r.login(host.Target{Name: "web", SSHArgs: "-o ProxyJmup=x"}), `did you mean "ProxyJump"`)
	})

	t.Run("a host that is down fails at first contact", func(t *testing.T) {
		r := newConnectRig(t, l)
		err := r.login(host.Target{Name: "down", Address: "127.0.0.1", Port: 1, SSHArgs: fmt.Sprintf("-J root@127.0.0.1:%d", l.Port(1)), PrivateKeyFile: l.Key})
		require.ErrorIs(t, err, host.ErrUnreachable)
		require.ErrorContains(t, err, "Connection refused")
		require.NotContains(t, err.Error(), "tried again")
	})

	t.Run("a login without a shell says why", func(t *testing.T) {
		r := newConnectRig(t, l)
		r.SSH(1, "usermod -s /usr/sbin/nologin ops")
		defer r.SSH(1, "usermod -s /bin/bash ops")
		require.ErrorContains(t, r.login(r.target("ops")), "This account is currently not available")
	})

	t.Run("dialling from the host", func(t *testing.T) {
		r := newConnectRig(t, l)
		sh := r.pool(1).Shell(r.target("ops"), nil)
		conn, err := sh.Dial(t.Context(), "[::1]:22")
		require.NoError(t, err)
		defer conn.Close()
		require.NoError(t, conn.SetDeadline(time.Now().Add(time.Minute)))
		greeting, _ := bufio.NewReader(conn).ReadString('\n')
		require.True(t, strings.HasPrefix(greeting, "SSH-2.0"), greeting)
		_, err = sh.Dial(t.Context(), "127.0.0.1:1")
		require.ErrorContains(t, err, "Connection refused")
		require.NotErrorIs(t, err, host.ErrUnreachable)
	})
}

func TestConnectHostKeys(t *testing.T) {
	r := newConnectRig(t, lab.Start(t, 1))
	target := r.target("root")
	name := fmt.Sprintf("[127.0.0.1]:%d", target.Port)
	hostKey := func(kind string) string { return r.SSH(1, "cat /etc/ssh/ssh_host_"+kind+"_key.pub") }

	r.write(".ssh/config", "HashKnownHosts yes\n")
	r.write(".ssh/known_hosts", "# mine\nnot a key at all")
	require.NoError(t, r.login(target))
	require.Contains(t, r.local("ssh-keygen", "-F", name, "-f", ".ssh/known_hosts"), strings.TrimSpace(hostKey("ed25519")))

	old := hostKey("ed25519")
	r.Wipe(1)
	r.Up(1)
	err := r.login(target)
	require.ErrorIs(t, err, host.ErrUnreachable)
	require.ErrorContains(t, err, "known_hosts:3")
	require.ErrorContains(t, err, "--accept-host-key n1")
	r.requireNothingLeft()

	pin := func(key string) func(*host.Options) {
		return func(o *host.Options) { o.PinnedKeys = map[string][]string{"n1": {key}} }
	}
	require.NoError(t, r.login(target, pin(hostKey("ed25519"))))
	require.NoError(t, r.login(target, func(o *host.Options) { o.AcceptHostKeys = []string{"n1"} }))
	require.NoError(t, r.login(target))
	require.ErrorContains(t, r.login(target, pin(old)), "not one that the inventory pins")
	require.NotContains(t, r.read(".ssh/known_hosts"), strings.TrimSpace(old))
	require.True(t, strings.HasPrefix(r.read(".ssh/known_hosts"), "# mine\nnot a key at all\n|1|"))

	// A host that is known by one of its keys must be asked for that one.
	r.SSH(1, "ssh-keygen -q -t rsa -b 2048 -N '' -f /etc/ssh/ssh_host_rsa_key; ssh-keygen -q -t ecdsa -N '' -f /etc/ssh/ssh_host_ecdsa_key")
	r.sshd("")
	for _, kind := range []string{"rsa", "ecdsa", "ed25519"} {
		r.write(".ssh/known_hosts", name+" "+hostKey(kind))
		require.NoError(t, r.login(target), kind)
	}
}
