package addon

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"kk.dev/kk/pkg/apis/v1alpha1"
)

func withRouter(t *testing.T) *project {
	p := newProject(t)
	p.spec.Network = v1alpha1.Network{Plugin: v1alpha1.NetworkKubeRouter, Overlay: ptr.To(true), ServiceCIDR: "10.96.0.0/12"}
	p.spec.Components.KubeRouter, p.spec.Endpoint.LocalPort = "2.1.0", 6444
	return p
}

func routerContainer(t *testing.T, a *Addon) (corev1.Container, map[string]string) {
	var set appsv1.DaemonSet
	require.NoError(t, runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(a.objects[len(a.objects)-1].Object, &set, true))
	container, env := set.Spec.Template.Spec.Containers[0], map[string]string{}
	for _, variable := range container.Env {
		env[variable.Name] = variable.Value
	}
	return container, env
}

func TestKubeRouterComesFirst(t *testing.T) {
	p := withRouter(t)
	require.Equal(t, []string{"docker.io/cloudnativelabs/kube-router:v2.1.0"}, p.images())
	require.Empty(t, p.last().Warnings())
	p.manifests("a", configMap("a"))
	addons, err := Load(&p.spec, &p.artifacts, p.blobs, nil)
	require.NoError(t, err)
	require.Equal(t, []any{"kube-router", true, "a", false}, []any{addons[0].Name, addons[0].Network, addons[1].Name, addons[1].Network})
}

func TestKubeRouterFollowsTheSpec(t *testing.T) {
	p := withRouter(t)
	first := p.last()
	container, env := routerContainer(t, first)
	require.Contains(t, container.Args, "--enable-overlay=true")
	require.Equal(t, "127.0.0.1 6444", env["KUBERNETES_SERVICE_HOST"]+" "+env["KUBERNETES_SERVICE_PORT"])

	p.spec.Hosts = []v1alpha1.ClusterHost{{Name: "added"}}
	require.Equal(t, first.Revision, p.last().Revision)

	p.spec.Network.Overlay, p.spec.Network.ServiceCIDR, p.spec.Endpoint.LoadBalancer = ptr.To(false), "172.20.0.0/16", "api.example:443"
	p.spec.Kubeadm = &runtime.RawExtension{Raw: []byte(`{"apiServer": {"extraArgs": [{"name": "service-node-port-range", "value": "80-9000"}]}}`)}
	container, env = routerContainer(t, p.last())
	require.Subset(t, container.Args, []string{"--enable-overlay=false", "--service-cluster-ip-range=172.20.0.0/16", "--service-node-port-range=80-9000"})
	require.Equal(t, "api.example 443", env["KUBERNETES_SERVICE_HOST"]+" "+env["KUBERNETES_SERVICE_PORT"])
	require.NotEqual(t, first.Revision, p.last().Revision)
}

func TestTheCNIFileIsPublishedOnlyOnceItNamesASubnet(t *testing.T) {
	container, env := routerContainer(t, withRouter(t).last())
	bin, dir := t.TempDir(), t.TempDir()
	published := filepath.Join(dir, "10-kuberouter.conflist")
	require.NoError(t, os.WriteFile(published, []byte("torn by a power cut"), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(bin, "kube-router"), []byte(`#!/bin/sh
echo "$@"
cat "$CNI_DIR"/* "$KUBE_ROUTER_CNI_CONF_FILE"
echo '{"subnet":"10.244.1.0/24"}' >"$KUBE_ROUTER_CNI_CONF_FILE"
`), 0o700))
	cmd := exec.CommandContext(t.Context(), container.Command[0], slices.Concat(container.Command[1:], container.Args)...)
	cmd.Env = []string{"PATH=" + bin + ":" + os.Getenv("PATH"), "CNI_DIR=" + dir, "CNI_CONFIG=" + env["CNI_CONFIG"],
		"KUBE_ROUTER_CNI_CONF_FILE=" + filepath.Join(bin, "private.conflist")}
	output, err := cmd.CombinedOutput()
	require.NoError(t, err)
	require.Equal(t, strings.Join(container.Args, " ")+"\ntorn by a power cut"+env["CNI_CONFIG"]+"\n", string(output))
	text, err := os.ReadFile(published)
	require.NoError(t, err)
	require.JSONEq(t, `{"subnet":"10.244.1.0/24"}`, string(text))
}
