package clusterspec

import (
	"encoding/json"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	kubeproxy "k8s.io/kube-proxy/config/v1alpha1"
	kubelet "k8s.io/kubelet/config/v1beta1"

	"kk.dev/kk/internal/kube"
	"kk.dev/kk/internal/manifest/shape"
	"kk.dev/kk/internal/value"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

// owned is a setting that kk decides, and what to do in place of overriding it.
type owned struct{ name, remedy string }

const (
	removeIt   = "remove it"
	fromHost   = "it follows each host's name and address"
	usePods    = "use spec.network.podCIDR"
	useService = "use spec.network.serviceCIDR"
)

func (r *resolver) overrides() {
	r.override("spec.kubeadm", "kubeadm's ClusterConfiguration (v1beta4)", r.spec.Kubeadm, reflect.TypeFor[clusterConfiguration](),
		owned{"clusterName", "use metadata.name"},
		owned{"kubernetesVersion", "use spec.version"},
		owned{"controlPlaneEndpoint", "use spec.endpoint"},
		owned{"networking", "use podCIDR, serviceCIDR and dnsDomain under spec.network"},
		owned{"certificatesDir", removeIt},
		owned{"caCertificateValidityPeriod", "kk makes the authorities, and kubeadm only the other certificates"},
		owned{"apiServer.certSANs", "use spec.certificateNames"},
		owned{"etcd.external", "etcd always runs on the control planes"},
		owned{"etcd.local.dataDir", "mount the disk at /var/lib/etcd"},
		owned{"etcd.local.imageTag", "use spec.components.etcd"},
		owned{"dns.imageTag", "use spec.components.coreDNS"})
	r.kubeadm(kubeadmOf(r.spec))

	r.override("spec.kubelet", "KubeletConfiguration", r.spec.Kubelet, reflect.TypeFor[kubelet.KubeletConfiguration](),
		owned{"cgroupDriver", "the kubelet and containerd both use systemd"},
		owned{"clusterDomain", "use spec.network.dnsDomain"},
		owned{"resolvConf", "use spec.network.nameservers"},
		owned{"podCIDR", usePods},
		owned{"registerWithTaints", "use the hosts' taints"},
		owned{"registerNode", removeIt},
		owned{"staticPodPath", removeIt},
		owned{"containerRuntimeEndpoint", removeIt})

	r.override("spec.kubeProxy", "KubeProxyConfiguration", r.spec.KubeProxy, reflect.TypeFor[kubeproxy.KubeProxyConfiguration](),
		owned{"clusterCIDR", usePods},
		owned{"hostnameOverride", fromHost},
		owned{"clientConnection.kubeconfig", removeIt})
	var proxy struct{ Mode string }
	if r.spec.KubeProxy != nil && json.Unmarshal(r.spec.KubeProxy.Raw, &proxy) == nil && proxy.Mode != "" {
		r.oneOf("spec.kubeProxy.mode", proxy.Mode, "iptables", "nftables", "ipvs")
	}
}

func (r *resolver) override(path, kind string, raw *runtime.RawExtension, t reflect.Type, ours ...owned) {
	if raw == nil || len(raw.Raw) == 0 {
		return
	}
	v, err := value.FromJSON(raw.Raw)
	if err != nil {
		r.refuse(path, "this is not JSON: %v", err)
		return
	}
	for _, misfit := range shape.Check(v, t, path) {
		switch {
		case misfit.Wanted == "":
			r.refuse(misfit.Path, "%s has no such field%s", kind, misfit.Hint)
		case strings.HasSuffix(misfit.Path, ".extraArgs"):
			r.refuse(misfit.Path, "this must be a list, such as [{name: v, value: \"2\"}]")
		default:
			r.refuse(misfit.Path, "this must be %s", misfit.Wanted)
		}
	}
	for _, o := range append(ours, owned{"apiVersion", removeIt}, owned{"kind", removeIt}) {
		at := v
		for name := range strings.SplitSeq(o.name, ".") {
			fields, _ := at.(*value.Map)
			at = fields.At(name)
		}
		if at != nil {
			r.refuse(path+"."+o.name, "kk decides this; %s", o.remedy)
		}
	}
}

func (r *resolver) kubeadm(c clusterConfiguration) {
	const path = "spec.kubeadm."
	r.repository(path+"imageRepository", c.ImageRepository)
	r.repository(path+"dns.imageRepository", c.DNS.ImageRepository)
	r.repository(path+"etcd.local.imageRepository", c.Etcd.Local.ImageRepository)
	if c.EncryptionAlgorithm != "" {
		r.oneOf(path+"encryptionAlgorithm", c.EncryptionAlgorithm, "ECDSA-P256", "ECDSA-P384", "RSA-2048", "RSA-3072", "RSA-4096")
	}
	if c.DNS.Disabled {
		r.refuse(path+"dns.disabled", "kk needs CoreDNS, as it waits for the cluster's DNS to answer")
	}
	if c.Proxy.Disabled && r.spec.Network.Plugin != v1alpha1.NetworkNone {
		r.refuse(path+"proxy.disabled", "Services need kube-proxy, unless spec.network.plugin is none and an add-on takes its place")
	} else if c.Proxy.Disabled && r.spec.KubeProxy != nil {
		r.refuse("spec.kubeProxy", "this has no effect, as spec.kubeadm.proxy.disabled is true")
	}
	r.arguments(path+"apiServer", c.APIServer.ExtraArgs,
		owned{"advertise-address", fromHost}, owned{"secure-port", "use spec.endpoint"}, owned{"service-cluster-ip-range", useService},
		owned{"etcd-servers", "etcd always runs on the control planes"})
	for i, arg := range c.APIServer.ExtraArgs {
		if arg == (argument{"anonymous-auth", "false"}) {
			r.refuse(kube.Item(path+"apiServer.extraArgs", i), "joins and health checks need anonymous requests; limit them with authentication-config")
		}
	}
	r.arguments(path+"controllerManager", c.ControllerManager.ExtraArgs, owned{"cluster-cidr", usePods}, owned{"service-cluster-ip-range", useService})
	r.arguments(path+"scheduler", c.Scheduler.ExtraArgs)
	r.arguments(path+"etcd.local", c.Etcd.Local.ExtraArgs,
		owned{"name", fromHost}, owned{"data-dir", "mount the disk at /var/lib/etcd"}, owned{"initial-cluster", fromHost},
		owned{"initial-cluster-state", removeIt}, owned{"advertise-client-urls", fromHost}, owned{"listen-client-urls", fromHost},
		owned{"initial-advertise-peer-urls", fromHost}, owned{"listen-peer-urls", fromHost})
}

func (r *resolver) repository(path, text string) {
	host, _, _ := strings.Cut(text, "/")
	if text != "" && (!isImage(text+"/pause:1") || !strings.ContainsAny(host, ".:") && host != "localhost") {
		r.refuse(path, "give a registry and an optional path, such as registry.example:5000/kubernetes, with no scheme or final slash")
	}
}

func (r *resolver) arguments(path string, args []argument, ours ...owned) {
	for i, arg := range args {
		at := kube.Item(path+".extraArgs", i) + ".name"
		if arg.Name == "" || strings.HasPrefix(arg.Name, "-") || strings.ContainsAny(arg.Name, "= ") {
			r.refuse(at, "give a flag's name, with no leading dashes; its value goes under value")
		}
		for _, o := range ours {
			if arg.Name == o.name {
				r.refuse(at, "kk decides %s; %s", o.name, o.remedy)
			}
		}
	}
}
