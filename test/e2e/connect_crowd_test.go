//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"kk.dev/kk/internal/host"
	"kk.dev/kk/test/lab"
)

// The hosts behind the bastion are addresses of its own loopback interface.
func TestConnectCrowd(t *testing.T) {
	l := lab.Start(t, 1)
	visit := func(r *connectRig, hosts int, args string) {
		pool := r.pool(1)
		require.NoError(r.t, connectAll(hosts, func(i int) error {
			address := fmt.Sprintf("127.0.1.%d", i+1)
			got, err := r.try(pool.Shell(host.Target{Name: address, User: "ops", PrivateKeyFile: l.Key, SSHArgs: args}, nil), "echo $SSH_CONNECTION")
			if err == nil && !strings.HasSuffix(got, " "+address+" 22\n") {
				err = fmt.Errorf("%s answered as %q", address, got)
			}
			return err
		}))
		require.NoError(r.t, pool.Clean(r.t.Context()))
		require.Equal(r.t, hosts, strings.Count(r.read(".ssh/known_hosts"), "\n")-1, "the hosts and the bastion are each recorded once")
	}

	t.Run("50 hosts share one login to a bastion with MaxStartups 3", func(t *testing.T) {
		r := newConnectRig(t, l)
		r.sshd("MaxStartups 3")
		logins := r.logged("Accepted publickey for ops from 10.77.0.1")
		visit(r, 50, fmt.Sprintf("-J ops@127.0.0.1:%d", l.Port(1)))
		require.Equal(t, "1", logins())
		r.requireNothingLeft()
	})

	t.Run("ProxyCommand", func(t *testing.T) {
		r := newConnectRig(t, l)
		r.sshd("MaxStartups 3")
		ssh := fmt.Sprintf("%s -F none -i %s -o UserKnownHostsFile=%s -o StrictHostKeyChecking=accept-new -p %d", tool(t, "ssh"), l.Key, r.path(".ssh/known_hosts"), l.Port(1))
		r.local("sh", "-c", ssh+" ops@127.0.0.1 true")
		visit(r, 8, `-o ProxyCommand="`+ssh+` -q -W %h:%p ops@127.0.0.1"`)
		err := r.login(host.Target{Name: "127.0.1.1", SSHArgs: `-o ProxyCommand="` + ssh + ` -o BatchMode=yes -W %h:%p ghost@127.0.0.1"`})
		require.ErrorContains(t, err, "ProxyCommand: ghost@127.0.0.1: Permission denied")
	})

	t.Run("a chain of jump hosts, and a loop", func(t *testing.T) {
		r := newConnectRig(t, l)
		r.write(".ssh/config", fmt.Sprintf("Host outer\n HostName 127.0.0.1\n Port %d\nHost inner\n HostName ::1\nHost loop\n ProxyJump loop\nHost *\n User ops\n IdentityFile %s\n", l.Port(1), l.Key))
		sh := r.pool(1).Shell(host.Target{Name: "127.0.1.1", SSHArgs: "-J outer,inner"}, nil)
		require.Contains(t, r.run(sh, "echo $SSH_CONNECTION"), "127.0.1.1 22")
		r.roundTrip(sh)
		require.ErrorContains(t, r.login(host.Target{Name: "loop"}), "goes round in a loop")
	})

	t.Run("30 calls at once on a host with MaxSessions 2", func(t *testing.T) {
		r := newConnectRig(t, l)
		r.sshd("MaxSessions 2\nMaxStartups 3")
		sh, dir := r.pool(1).Shell(r.target("ops"), nil), r.scratch()
		require.NoError(t, connectAll(30, func(i int) error {
			_, err := r.try(sh, fmt.Sprintf("cd %s; touch %d; until set -- *; [ $# = 30 ]; do sleep 0.5; done", dir, i))
			return err
		}))
	})
}
