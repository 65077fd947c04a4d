//go:build e2e

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"kk.dev/kk/internal/cluster/clusterspec"
	"kk.dev/kk/internal/cluster/nodeconfig"
	"kk.dev/kk/pkg/apis/v1alpha1"
	"kk.dev/kk/test/lab"
)

const awkwardSpec = `
hosts:
- {name: N_1, address: 10.0.0.1, role: control-plane, accessAddress: A.example, taints: ["a=b:PreferNoSchedule"]}
- {name: "007", address: 10.0.0.2, role: control-plane}
- {name: a.b, address: 10.0.0.3, role: control-plane}
- {name: "1e3", address: 10.0.0.4, role: worker, taints: ["x:NoSchedule"]}
certificateNames: ["*.x.example", "2001:db8::1"]
kubeadm: {apiServer: {extraArgs: [{name: v, value: "2"}]}, certificateValidityPeriod: 100h}
kubelet: {failCgroupV1: false, maxOpenFiles: 10000000}
kubeProxy: {mode: nftables, conntrack: {maxPerCore: 0}}
`

func TestKubeadmAcceptsEveryHostsConfiguration(t *testing.T) {
	l, file := lab.Start(t, 1), filepath.Join(t.TempDir(), "kubeadm.yaml")
	for _, version := range []string{"1.33.4", "1.34.3"} {
		spec := &v1alpha1.KKClusterSpec{Version: version}
		require.NoError(t, yaml.UnmarshalStrict([]byte(awkwardSpec), spec))
		spec, err := clusterspec.Resolve(spec)
		require.NoError(t, err)
		for i, host := range spec.Hosts {
			text, err := nodeconfig.Kubeadm(nodeconfig.Input{ClusterName: "123", Spec: spec, Host: host},
				nodeconfig.Bootstrap{Initialize: i == 0, Token: "abcdef.0123456789abcdef"})
			require.NoError(t, err)
			// kubeadm asks only that the discovery file exists.
			require.NoError(t, os.WriteFile(file, []byte(strings.ReplaceAll(text, "/etc/kk/discovery.conf", file)), 0o600))
			said, err := exec.Command(l.Path("k8s-"+version+"/bin/kubeadm"), "config", "validate", "--config", file).CombinedOutput()
			require.NoError(t, err, "%s", said)
			require.Equal(t, "ok\n", string(said), "%s of %s", host.Name, version)
		}
	}
}
