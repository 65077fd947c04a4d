//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestClusterOutlivesItsFirstControlPlane(t *testing.T) {
	r := newClusterRig(t, 5)
	r.describe("", controlPlane(1), controlPlane(2), controlPlane(3), worker(4))
	r.bundle()
	requireQuiet := r.watchBorder()
	r.requireNoSecrets(r.apply())
	r.requireNodes("n1", "n2", "n3", "n4")
	r.requireService("web", "n4", "n2")
	requireQuiet()
	for n := 1; n <= 4; n++ {
		r.SSH(n, "timeout 5 bash -c 'echo >/dev/tcp/10.96.0.1/443'")
	}
	r.eventually(func() error {
		nodes := strings.Fields(r.kubectl("-n", "kube-system", "get", "pods", "-l", "k8s-app=kube-dns", "-o", "jsonpath={.items[*].spec.nodeName}"))
		if len(nodes) != 2 || nodes[0] == nodes[1] {
			return fmt.Errorf("CoreDNS runs on %v", nodes)
		}
		return nil
	})
	require.NotContains(t, r.SSH(4, "ctr -n k8s.io images ls -q"), "kube-apiserver")

	t.Log("NetworkPolicy is enforced")
	r.kubectl("apply", "-f", r.Write("policy.yaml",
		"{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: closed}, spec: {podSelector: {matchLabels: {app: web}}}}"))
	r.eventually(func() error {
		if _, err := r.tryKubectl(serviceCall("web")...); err == nil {
			return errors.New("the Service still answers")
		}
		return nil
	})
	r.kubectl("delete", "-f", "policy.yaml")
	r.kubectl(serviceCall("web")...)

	t.Log("With the first control plane off, new pods run and find each other")
	r.Stop(1)
	r.Write("kubeconfig", r.local(kkBinary(t), "kubeconfig", "lab"))
	r.requireService("after", "n3", "n4")

	t.Log("A second control plane cannot go while the first is dead")
	r.Stop(2)
	r.describe("", controlPlane(3), worker(4))
	r.refused("Nothing was changed")
	r.Up(2)

	t.Log("The dead one is replaced while the worker is down, which then catches up")
	r.Stop(4)
	r.describe("", controlPlane(5), controlPlane(2), controlPlane(3), worker(4))
	r.kubectl("get", "--raw", "/readyz")
	output := r.apply()
	require.NotContains(t, output, "initialize")
	require.Contains(t, output, "Degraded")
	r.requireNodes("n2", "n3", "n4", "n5")
	r.Up(4)
	require.Contains(t, r.apply(), "n4: update")
	for _, n := range []int{2, 3, 4, 5} {
		backends := r.SSH(n, "cat /etc/kk/haproxy/haproxy.cfg")
		require.Contains(t, backends, r.Address(5))
		require.NotContains(t, backends, r.Address(1))
	}

	t.Log("The new member counts towards quorum")
	r.Stop(2)
	r.Write("kubeconfig", r.local(kkBinary(t), "kubeconfig", "lab"))
	r.kubectl("create", "configmap", "written-by-two")
}
