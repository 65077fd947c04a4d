package nodeconfig

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"
)

const token = "abcdef.0123456789abcdef"

func kubeadmDocuments(t *testing.T, in Input, b Bootstrap) map[string]table {
	t.Helper()
	text, err := Kubeadm(in, b)
	require.NoError(t, err)
	documents := map[string]table{}
	for part := range strings.SplitSeq(text, "\n---\n") {
		var document table
		require.NoError(t, yaml.Unmarshal([]byte(part), &document))
		documents[document["kind"].(string)] = document
	}
	return documents
}

func kubeletFlags(document table) table {
	flags := table{}
	for _, flag := range at(document, "nodeRegistration", "kubeletExtraArgs").([]any) {
		flags[at(flag, "name").(string)] = at(flag, "value")
	}
	return flags
}

func TestInit(t *testing.T) {
	documents := kubeadmDocuments(t, input(t, threeAndOne+`
certificateNames: [k.example]
kubeadm: {encryptionAlgorithm: RSA-2048, etcd: {local: {extraArgs: [{name: quota-backend-bytes, value: "1"}]}}, dns: null}
kubelet: {failCgroupV1: false}
kubeProxy: {mode: nftables}`, 0), Bootstrap{Initialize: true})

	cluster := documents["ClusterConfiguration"]
	assert.Equal(t, "v1.34.3", cluster["kubernetesVersion"])
	assert.Equal(t, "127.0.0.1:6444", cluster["controlPlaneEndpoint"])
	assert.Equal(t, "RSA-2048", cluster["encryptionAlgorithm"])
	assert.Equal(t, []any{"10.0.0.1", "10.0.0.2", "10.0.0.3", "127.0.0.1", "c1.example", "k.example", "localhost"}, at(cluster, "apiServer", "certSANs"))
	assert.Equal(t, "3.6.5-0", at(cluster, "etcd", "local", "imageTag"))
	assert.Len(t, at(cluster, "etcd", "local", "extraArgs"), 1)
	assert.Equal(t, "v1.12.1", at(cluster, "dns", "imageTag"))
	assert.Equal(t, false, documents["KubeletConfiguration"]["failCgroupV1"])
	assert.Equal(t, "nftables", documents["KubeProxyConfiguration"]["mode"])

	node := documents["InitConfiguration"]
	assert.Equal(t, "10.0.0.1", at(node, "localAPIEndpoint", "advertiseAddress"))
	assert.Equal(t, "Never", at(node, "nodeRegistration", "imagePullPolicy"))
	assert.Equal(t, table{
		"hostname-override": "c1", "node-ip": "10.0.0.1", "pod-infra-container-image": "registry.k8s.io/pause:3.10.1",
		"register-with-taints": "node-role.kubernetes.io/control-plane:NoSchedule",
	}, kubeletFlags(node))
}

func TestWithNoWorkerAControlPlaneIsUntainted(t *testing.T) {
	node := kubeadmDocuments(t, input(t, "version: 1.35.0", 0), Bootstrap{Initialize: true})["InitConfiguration"]
	assert.Equal(t, []any{}, at(node, "nodeRegistration", "taints"))
	assert.Equal(t, table{"hostname-override": "c1", "node-ip": "10.0.0.1"}, kubeletFlags(node))
}

func TestJoin(t *testing.T) {
	worker := kubeadmDocuments(t, input(t, threeAndOne, 3), Bootstrap{Token: token})["JoinConfiguration"]
	assert.Equal(t, token, at(worker, "discovery", "tlsBootstrapToken"))
	assert.Equal(t, "007", at(worker, "nodeRegistration", "name"))
	assert.Equal(t, []any{table{"key": "gpu", "value": "1", "effect": "NoSchedule"}}, at(worker, "nodeRegistration", "taints"))
	assert.NotContains(t, worker, "controlPlane")

	plane := kubeadmDocuments(t, input(t, threeAndOne, 1), Bootstrap{Token: token})["JoinConfiguration"]
	assert.Equal(t, "10.0.0.2", at(plane, "controlPlane", "localAPIEndpoint", "advertiseAddress"))

	_, err := Kubeadm(input(t, threeAndOne, 3), Bootstrap{})
	assert.ErrorContains(t, err, "needs a token")
	_, err = Kubeadm(input(t, threeAndOne, 3), Bootstrap{Initialize: true})
	assert.ErrorContains(t, err, "only a control plane")
}
