//go:build e2e

package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestClusterGrowsAndShrinks(t *testing.T) {
	r := newClusterRig(t, 5)
	r.describe("", controlPlane(1))
	r.bundle()
	r.apply()
	require.Empty(t, r.kubectl("get", "node", "n1", "-o", "jsonpath={.spec.taints}"))

	t.Log("A worker is added while another is down, and no other host changes")
	r.describe("", controlPlane(1), worker(4))
	r.apply()
	r.Stop(4)
	before := r.fingerprint(1)
	r.describe("", controlPlane(1), worker(4), worker(5))
	require.Contains(t, r.apply(), "Degraded")
	require.Equal(t, before, r.fingerprint(1))

	t.Log("The dead worker is rebuilt, and joins again once its new key is accepted")
	r.Wipe(4)
	r.Up(4)
	r.refused("--accept-host-key n4")
	require.Contains(t, r.apply("--accept-host-key", "n4"), "n4: join")

	t.Log("With the state lost, a node that the file lacks is reported and stays")
	r.loseState()
	r.describe("", controlPlane(1), worker(5))
	require.Contains(t, r.apply(), "n4")
	r.requireNodes("n1", "n4", "n5")
	r.describe("", controlPlane(1), worker(4), worker(5))
	r.apply()

	t.Log("A live worker is drained and reset")
	r.describe("", controlPlane(1), worker(5))
	r.apply()
	r.requireNodes("n1", "n5")
	require.Empty(t, r.SSH(4, "ls -d /etc/kubernetes /var/lib/kk 2>/dev/null; pgrep -l 'kube|containerd|haproxy' || true"))

	t.Log("One control plane grows to three, although a join fails half-way")
	r.describe("", controlPlane(1), controlPlane(2), controlPlane(3), worker(5))
	// The new member is added as a learner, and cannot hear from its leader.
	r.SSH(2, "iptables -t raw -I PREROUTING -p tcp --dport 2380 -j DROP; iptables -t raw -I OUTPUT -p tcp --dport 2380 -j DROP")
	r.killAt(`started +n2: join`, 15*time.Second)
	r.Stop(2)
	r.Up(2)
	require.Contains(t, r.apply(), "n2: leave etcd")
	r.requireNodes("n1", "n2", "n3", "n5")

	t.Log("Three shrink to one, which is not the first")
	r.describe("", controlPlane(3), worker(5))
	r.apply()
	r.requireNodes("n3", "n5")
	r.requireService("web", "n5", "n3")
	require.Contains(t, r.apply(), "needs no change")
}
