package release

import (
	"cmp"
	"encoding/json"
	"strings"

	"kk.dev/kk/internal/bundle"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

const defaultRepository = "registry.k8s.io"

// Image is an image that the cluster itself needs. Name is spelt as the pod that uses it will spell it.
type Image struct {
	Name string
	Use  bundle.Use
}

// Images lists kubeadm's images, the pod network's and the endpoint's, for a resolved spec.
func Images(spec *v1alpha1.KKClusterSpec) []Image {
	k := kubeadmOf(spec)
	core := func(name string) string { return k.ImageRepository + "/" + name + ":" + withV(spec.Version) }
	etcd := k.Etcd.Local
	images := []Image{
		{core("kube-apiserver"), bundle.ControlPlane},
		{core("kube-controller-manager"), bundle.ControlPlane},
		{core("kube-scheduler"), bundle.ControlPlane},
		{cmp.Or(etcd.ImageRepository, k.ImageRepository) + "/etcd:" + cmp.Or(etcd.ImageTag, spec.Components.Etcd), bundle.ControlPlane},
		{Pause(spec), bundle.Node},
	}
	if !k.Proxy.Disabled {
		images = append(images, Image{core("kube-proxy"), bundle.Node})
	}
	if !k.DNS.Disabled {
		repository := cmp.Or(k.DNS.ImageRepository, k.ImageRepository)
		if repository == defaultRepository {
			repository += "/coredns" // kubeadm adds this folder for no other repository
		}
		images = append(images, Image{repository + "/coredns:" + cmp.Or(k.DNS.ImageTag, spec.Components.CoreDNS), bundle.Node})
	}
	if spec.Network.Plugin != v1alpha1.NetworkNone {
		images = append(images, Image{KubeRouter(spec), bundle.Node})
	}
	if spec.Endpoint.LoadBalancer == "" {
		images = append(images, Image{HAProxy(spec), bundle.Endpoint})
	}
	return images
}

// Pause names the sandbox image, for containerd and the bundle alike.
func Pause(spec *v1alpha1.KKClusterSpec) string {
	return kubeadmOf(spec).ImageRepository + "/pause:" + spec.Components.Pause
}

// KubeRouter names the pod network's image.
func KubeRouter(spec *v1alpha1.KKClusterSpec) string {
	return "docker.io/cloudnativelabs/kube-router:" + withV(spec.Components.KubeRouter)
}

// HAProxy names the endpoint's image.
func HAProxy(spec *v1alpha1.KKClusterSpec) string {
	return "docker.io/library/haproxy:" + spec.Components.HAProxy
}

// kubeadm holds the fields of a ClusterConfiguration that bear on images.
type kubeadm struct {
	ImageRepository string
	DNS, Proxy      component
	Etcd            struct{ Local component }
}

type component struct {
	ImageRepository, ImageTag string
	Disabled                  bool
}

func kubeadmOf(spec *v1alpha1.KKClusterSpec) kubeadm {
	var k kubeadm
	if spec.Kubeadm != nil {
		_ = json.Unmarshal(spec.Kubeadm.Raw, &k) // resolving the spec checked it
	}
	k.ImageRepository = cmp.Or(k.ImageRepository, defaultRepository)
	return k
}

func withV(version string) string { return "v" + strings.TrimPrefix(version, "v") }
