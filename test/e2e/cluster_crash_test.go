//go:build e2e

package e2e

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// This is the lab's cluster.yaml as it stands.
func TestClusterSurvivesKillsLostStateAndPowerCuts(t *testing.T) {
	r := newClusterRig(t, 3)
	r.Write("cluster.yaml", r.labFile())
	r.bundle()
	const ownRule = "-A INPUT -p tcp -m tcp --dport 2323 -j DROP"
	r.SSH(2, "iptables "+ownRule)
	survey := "ls -A /etc /etc/systemd/system /opt /usr/local/bin /var/lib; ls /sys/class/net; pgrep -l 'kube|containerd|haproxy|pause'; ip route; iptables -S; iptables -t nat -S; grep -e kube -e containerd/ /proc/mounts | cut -d' ' -f2"
	bare := r.SSH(2, survey)

	require.Contains(t, r.KK(r.args("plan")...), "initialize")
	require.Equal(t, bare, r.SSH(2, survey))
	require.NotContains(t, r.KK("get", "clusters"), "lab")

	r.killAt(`started .*: prepare`, 500*time.Millisecond)
	r.killAt(`started .*: prepare`, 5*time.Second)
	r.killAt(`started .*: initialize`, 3*time.Second)
	r.loseState()
	r.killAt(`started .*: join`, 300*time.Millisecond)
	r.apply()
	r.requireNodes("n1", "n2", "n3")
	r.requireService("web", "n2", "n3")

	t.Log("With the state folder lost, nothing changes")
	before := r.fingerprint(1, 2, 3)
	r.loseState()
	require.Contains(t, r.apply(), "needs no change")
	require.Equal(t, before, r.fingerprint(1, 2, 3))

	t.Log("A change that kk cannot make is refused by name")
	r.Write("cluster.yaml", strings.Replace(r.labFile(), "overlay: false", "overlay: false\n    podCIDR: 10.200.0.0/16", 1))
	r.refused("spec.network.podCIDR")

	t.Log("Another cluster can neither take the hosts nor wipe them")
	r.Write("cluster.yaml", strings.Replace(r.labFile(), "name: lab", "name: other", 1))
	r.refused("n1", "n2", "n3", "lab")
	r.Try(append([]string{"delete", "-f", "cluster.yaml", "--yes"}, r.login...)...)
	require.Equal(t, before, r.fingerprint(1, 2, 3))
	r.Write("cluster.yaml", r.labFile())

	t.Log("Every host loses power, and comes back with another name and /etc/hosts")
	r.SSH(3, "echo renamed >/etc/hostname; echo '127.0.0.1 localhost' >/etc/hosts")
	r.Stop(1, 2, 3)
	r.Up(1, 2, 3)
	r.SSH(2, "iptables "+ownRule)
	require.NotContains(t, r.apply(), "started ")
	r.requireNodes("n1", "n2", "n3")
	r.requireService("after", "n3", "n2")

	t.Log("Deleting needs a yes, and leaves the hosts as they were; then a create works")
	output, code := r.Try("delete", "cluster", "lab")
	require.Equal(t, 1, code, output)
	require.Contains(t, output, "--yes")
	t.Log(r.KK("delete", "cluster", "lab", "--yes"))
	require.Equal(t, bare, r.SSH(2, survey))
	for _, kind := range []string{"clusters", "machines", "secrets", "pipelines", "plans"} {
		r.eventually(func() error { return requireEmpty(r.local(kkBinary(t), "get", kind, "-o", "name")) })
	}
	r.apply()
	r.requireService("again", "n2", "n1")
	require.Contains(t, r.SSH(2, "iptables -S"), ownRule)
}

func requireEmpty(listing string) error {
	if listing != "" {
		return errors.New("still there: " + listing)
	}
	return nil
}
