//go:build e2e

package e2e

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func (r *clusterRig) certificatesEnd() time.Time {
	r.t.Helper()
	_, rest, _ := strings.Cut(r.KK("get", "kkcluster", "lab", "-o", "yaml"), "certificatesExpire: ")
	end, err := time.Parse(time.RFC3339, strings.Trim(strings.Fields(rest)[0], `"`))
	require.NoError(r.t, err)
	return end
}

func TestClusterCertificatesExpireAndAreRenewed(t *testing.T) {
	const validity = 150 * time.Second
	r := newClusterRig(t, 2)
	r.describe("  kubeadm: {certificateValidityPeriod: "+validity.String()+"}\n", controlPlane(1), worker(2))
	r.bundle()
	r.apply()
	first := r.certificatesEnd()
	require.WithinDuration(t, time.Now(), first, validity)

	before := r.fingerprint(1, 2)
	require.Contains(t, r.KK("operation", "renew-certificates", "lab", "--dry-run"), "+ /etc/kubernetes/pki/etcd/peer.crt ends on")
	require.Equal(t, before, r.fingerprint(1, 2))

	// The cluster is switched off until they have ended, so that not even the kubelet has renewed its own.
	r.Stop(1)
	time.Sleep(time.Until(first) + time.Second)
	r.Up(1)
	_, err := r.tryKubectl("get", "nodes", "--request-timeout=5s")
	require.Error(t, err)
	require.Contains(t, r.KK("operation", "renew-certificates", "lab", "--yes"), "new end after the next `kk apply`")
	r.requireService("renewed", "n1", "n2")
	r.SSH(1, "kubectl --kubeconfig /etc/kubernetes/admin.conf get nodes")

	// A manager renews them in good time, although the pool is paused.
	r.describe("  kubeadm: {certificateValidityPeriod: "+validity.String()+"}\n  pools: [{name: control-plane, paused: true}]\n", controlPlane(1), worker(2))
	r.apply()
	second := r.certificatesEnd()
	daemon := r.Command("controller-manager", "--observe-every=5s", "--health-probe-bind-address=0")
	require.NoError(t, daemon.Start())
	t.Cleanup(func() { _, _ = daemon.Process.Kill(), daemon.Wait() })
	r.eventually(func() error {
		if !r.certificatesEnd().After(second) {
			return errors.New("they have not been renewed")
		}
		return nil
	})
	time.Sleep(time.Until(second) + time.Second)
	r.requireService("again", "n2", "n1")
}
