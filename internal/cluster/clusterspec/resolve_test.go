package clusterspec

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"kk.dev/kk/internal/release"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

// specWith returns a sound spec of one host, with the fields of the text laid over it.
func specWith(t *testing.T, text string) *v1alpha1.KKClusterSpec {
	t.Helper()
	spec := &v1alpha1.KKClusterSpec{Version: "1.34.3"}
	require.NoError(t, yaml.UnmarshalStrict([]byte(text), spec))
	if spec.Hosts == nil {
		spec.Hosts = []v1alpha1.ClusterHost{{Name: "a", Address: "10.0.0.1", Role: v1alpha1.RoleControlPlane}}
	}
	return spec
}

func resolved(t *testing.T, text string) *v1alpha1.KKClusterSpec {
	t.Helper()
	given := specWith(t, text)
	spec, err := Resolve(given)
	require.NoError(t, err)
	assert.Equal(t, specWith(t, text), given, "the argument was changed")
	again, err := Resolve(spec)
	require.NoError(t, err)
	assert.Equal(t, spec, again, "resolving is not idempotent")
	return spec
}

func TestDefaults(t *testing.T) {
	spec := resolved(t, "addons: [{name: a, manifests: [a.yaml]}]")
	assert.Equal(t, v1alpha1.Network{
		Plugin: "kube-router", Overlay: new(true), PodCIDR: "10.244.0.0/16", ServiceCIDR: "10.96.0.0/12", DNSDomain: "cluster.local",
	}, spec.Network)
	assert.Equal(t, []string{"amd64"}, spec.Architectures)
	assert.Equal(t, v1alpha1.Endpoint{LocalPort: 6444}, spec.Endpoint)
	assert.Equal(t, "3.10.1", spec.Components.Pause)
	assert.Equal(t, v1alpha1.Addon{Name: "a", Namespace: "default", Manifests: []string{"a.yaml"}, TimeoutSeconds: 300}, spec.Addons[0])
	assert.Equal(t, "registry.k8s.io", ImageRepository(spec))
	assert.Equal(t, "r.example/k8s", ImageRepository(resolved(t, "kubeadm: {imageRepository: r.example/k8s}")))
}

func TestOneSpelling(t *testing.T) {
	spec := resolved(t, `
version: v1.33.4
components: {containerd: v2.2.10, haproxy: "3.0"}
architectures: [arm64, amd64, arm64]
endpoint: {loadBalancer: "API.Example.com.:06443"}
certificateNames: [B.example., "*.a.example", b.example, "2001:DB8::1"]
registries: [{name: Index.Docker.io, mirrors: ["https://m.example/"]}]
hosts:
- {name: Web_01.Example.COM., address: 10.0.0.1, role: control-plane, accessAddress: My_Alias}
- {name: "007", address: 10.0.0.2, role: worker}`)
	assert.Equal(t, []string{"1.33.4", "2.2.10", "3.0"}, []string{spec.Version, spec.Components.Containerd, spec.Components.HAProxy})
	assert.Equal(t, []string{"amd64", "arm64"}, spec.Architectures)
	assert.Equal(t, v1alpha1.Endpoint{LoadBalancer: "api.example.com:6443"}, spec.Endpoint)
	assert.Equal(t, []string{"*.a.example", "2001:db8::1", "b.example"}, spec.CertificateNames)
	assert.Equal(t, v1alpha1.Registry{Name: "docker.io", Mirrors: []string{"https://m.example"}}, spec.Registries[0])
	assert.Equal(t, []string{"web-01.example.com", "My_Alias", "007"}, []string{spec.Hosts[0].Name, spec.Hosts[0].AccessAddress, spec.Hosts[1].Name})
}

func TestHostsInheritSSH(t *testing.T) {
	spec := resolved(t, `
ssh: {user: ops, port: 2222, privateKeyFile: id, becomePasswordRef: {name: s, key: sudo}}
hosts:
- {name: a, address: 10.0.0.1, role: control-plane}
- {name: b, address: 10.0.0.2, role: worker, ssh: {user: me, privateKeyRef: {name: s, key: id}}}`)
	sudo := &v1alpha1.SecretKey{Name: "s", Key: "sudo"}
	assert.Equal(t, spec.SSH, spec.Hosts[0].SSH)
	assert.Equal(t, v1alpha1.SSH{User: "me", Port: 2222, PrivateKeyRef: &v1alpha1.SecretKey{Name: "s", Key: "id"}, BecomePasswordRef: sudo}, spec.Hosts[1].SSH)
}

func TestSecretRefsPointIntoTheSpec(t *testing.T) {
	spec := resolved(t, `
ssh: {passwordRef: {name: s, key: login}}
registries: [{name: r.example, username: u, passwordRef: {name: s, key: pull}}]
addons: [{name: a, chart: {source: c, valuesRef: {name: s, key: values}}}]`)
	refs := SecretRefs(spec)
	require.Len(t, refs, 4)
	for _, ref := range refs {
		ref.Name += "2"
	}
	for _, ref := range []*v1alpha1.SecretKey{spec.SSH.PasswordRef, spec.Hosts[0].SSH.PasswordRef, spec.Registries[0].PasswordRef, spec.Addons[0].Chart.ValuesRef} {
		assert.Equal(t, "s2", ref.Name)
	}
}

func TestTaints(t *testing.T) {
	assert.Equal(t, []corev1.Taint{{Key: "a.example/b", Value: "c", Effect: "NoExecute"}, {Key: "d", Effect: "NoSchedule"}},
		Taints(v1alpha1.ClusterHost{Taints: []string{"a.example/b=c:NoExecute", "d:NoSchedule"}}))
}

func TestClusterNames(t *testing.T) {
	for _, name := range []string{"a", "123", "prod.eu-1", strings.Repeat("a", 63)} {
		assert.Empty(t, CheckName(name), name)
	}
	for _, name := range []string{"", "Prod", "a_b", "a-", strings.Repeat("a", 64)} {
		assert.Len(t, CheckName(name), 1, name)
	}
}

func TestUpdatesThatAreNeverBlocked(t *testing.T) {
	old := &v1alpha1.KKCluster{ObjectMeta: metav1.ObjectMeta{Name: "a"}, Spec: *specWith(t, "version: 1.20.0")}
	changed := old.DeepCopy()
	changed.Finalizers = []string{"kk.dev/hosts"}
	assert.Empty(t, CheckUpdate(changed, old))
	changed.Spec.Artifacts = "sha256:0"
	assert.NotEmpty(t, CheckUpdate(changed, old))
	old.DeletionTimestamp = new(metav1.Now())
	assert.Empty(t, CheckUpdate(changed, old))
}

func TestAnUnsoundSpecStillLeadsToItsHosts(t *testing.T) {
	spec := ResolveForDeletion(specWith(t, "version: 1.20.0\nssh: {user: ops}\nhosts: [{name: A, address: 10.244.0.1, role: worker}]"))
	assert.Equal(t, []v1alpha1.ClusterHost{{Name: "a", Address: "10.244.0.1", Role: "worker", SSH: v1alpha1.SSH{User: "ops"}}}, spec.Hosts)
}

func TestTheStarterIsSoundWithEveryExampleInUse(t *testing.T) {
	given := &v1alpha1.KKCluster{ObjectMeta: metav1.ObjectMeta{Name: "no"}, Spec: *specWith(t, `ssh: {user: "007"}`)}
	text, err := Starter(given)
	require.NoError(t, err)
	var plain, full v1alpha1.KKCluster
	require.NoError(t, yaml.UnmarshalStrict([]byte(text), &plain))
	assert.Equal(t, given.Name, plain.Name)
	pinned, err := release.Complete(given.Spec.Version, v1alpha1.Components{})
	require.NoError(t, err)
	pinned.Etcd, pinned.CoreDNS, pinned.Pause = "", "", ""
	given.Spec.Components = pinned
	assert.Equal(t, given.Spec, plain.Spec)

	text = regexp.MustCompile(`(?m)^( +)# ([a-z]\w*:| )`).ReplaceAllString(text, "$1$2")
	require.NoError(t, yaml.UnmarshalStrict([]byte(text), &full))
	assert.Empty(t, Check(&full))
	assert.Len(t, full.Spec.Addons, 2)
}
