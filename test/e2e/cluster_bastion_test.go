//go:build e2e

package e2e

import (
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// n1 is the cluster, and drops every packet from the operator. n2 is only the bastion.
func TestClusterBehindABastion(t *testing.T) {
	r := newClusterRig(t, 2)
	r.describe("", "{name: n1, address: 10.77.0.11, role: control-plane, ssh: {proxyJump: root@10.77.0.12}}")
	r.bundle()
	// OpenSSH does not offer -i to a jump host.
	config := r.Write("ssh_config", fmt.Sprintf("IdentityFile %s\nStrictHostKeyChecking no\nUserKnownHostsFile /dev/null\nLogLevel ERROR\n", r.Key))
	onN1 := func(script string) string {
		return r.local("ssh", "-F", config, "-J", "root@10.77.0.12", "root@10.77.0.11", script)
	}
	onN1("iptables -t raw -I PREROUTING -s 10.77.0.1 -j DROP")

	const forbidding = "/etc/ssh/sshd_config.d/00-forwarding.conf"
	onN1("echo AllowTcpForwarding no >" + forbidding + " && systemctl restart ssh")
	r.refused("dial tcp 10.77.0.11:6443: i/o timeout", "AllowTcpForwarding", "open its port 6443 to this machine")
	require.Empty(t, onN1("ls -d /var/lib/kk 2>/dev/null || true"))
	onN1("rm " + forbidding + " && systemctl restart ssh")

	// This installs an add-on, and asks CoreDNS through a port-forward.
	require.Contains(t, r.apply(), "1 of 1 nodes are Ready, and DNS answers")
	unchanged := func() {
		began := time.Now()
		output := r.KK(r.args("apply", "--yes")...)
		t.Logf("in %v:\n%s", time.Since(began), output)
		require.Contains(t, output, "DNS answers")
		require.NotContains(t, output, "started ")
		// There would be one if etcd had not answered.
		require.NotContains(t, strings.ToLower(output), "etcd")
	}
	unchanged()
	r.loseState()
	unchanged()

	output := r.KK("kubeconfig", "lab")
	require.Contains(t, output, "server: https://10.77.0.11:6443")
	advice := regexp.MustCompile(`(?s)ssh (-N -L [^\n]+).*kk (kubeconfig lab --server \S+)`).FindStringSubmatch(output)
	require.NotNil(t, advice, "the warning lacks the commands")
	argv := slices.Concat(r.Prefix, []string{"ssh", "-F", config}, strings.Fields(advice[1]))
	tunnel := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
	require.NoError(t, tunnel.Start())
	t.Cleanup(func() { _ = tunnel.Wait() })
	r.Write("kubeconfig", r.local(append([]string{kkBinary(t)}, strings.Fields(advice[2])...)...))
	r.requireNodes("n1")

	r.KK(append([]string{"delete", "-f", "cluster.yaml", "--yes"}, r.login...)...)
	require.Empty(t, onN1("pgrep -l kube || true"))
}
