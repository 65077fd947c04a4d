package clusterspec

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"kk.dev/kk/internal/kube"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

// ControlPlaneRole is the key of the label and the taint that mark a control plane.
const ControlPlaneRole = "node-role.kubernetes.io/control-plane"

// NodeName returns the one spelling of a host's name: lower case, dashes for underscores, and no final dot.
func NodeName(name string) string {
	return strings.TrimSuffix(strings.ReplaceAll(strings.ToLower(name), "_", "-"), ".")
}

// Taints returns the taints that the spec gives a host.
func Taints(host v1alpha1.ClusterHost) []corev1.Taint {
	var taints []corev1.Taint
	for _, text := range host.Taints {
		taints = append(taints, parseTaint(text))
	}
	return taints
}

func parseTaint(text string) corev1.Taint {
	pair, effect, _ := strings.Cut(text, ":")
	key, value, _ := strings.Cut(pair, "=")
	return corev1.Taint{Key: key, Value: value, Effect: corev1.TaintEffect(effect)}
}

// HasWorker reports whether workloads have somewhere to run but the control planes.
func HasWorker(spec *v1alpha1.KKClusterSpec) bool {
	return slices.ContainsFunc(spec.Hosts, func(h v1alpha1.ClusterHost) bool { return h.Role == v1alpha1.RoleWorker })
}

func (r *resolver) hosts() {
	if len(r.spec.Hosts) == 0 {
		r.refuse("spec.hosts", "a cluster needs at least one host, with the role control-plane")
		return
	}
	type login struct {
		address, jump string
		port          int32
	}
	names, addresses, logins, roles := map[string]int{}, map[string]int{}, map[login]int{}, map[v1alpha1.Role]int{}
	for i := range r.spec.Hosts {
		h, path := &r.spec.Hosts[i], kube.Item("spec.hosts", i)
		r.host(path, h)
		roles[h.Role]++
		if first, seen := earlier(names, h.Name, i); seen && h.Name != "" {
			r.refuse(path+".name", "spec.hosts[%d] also becomes the node %q; names are put in lower case, with dashes for underscores", first, h.Name)
		}
		at := login{cmp.Or(h.AccessAddress, h.Address), h.SSH.ProxyJump, h.SSH.Port}
		if first, seen := earlier(addresses, h.Address, i); seen && h.Address != "" {
			r.refuse(path+".address", "%q is also the address of host %q; give each host its own", h.Address, r.spec.Hosts[first].Name)
		} else if first, seen := earlier(logins, at, i); seen && at.address != "" {
			r.refuse(path+".accessAddress", "kk would log in to the same machine, %q, as for host %q; give another address or SSH port",
				at.address, r.spec.Hosts[first].Name)
		}
	}
	// A mistyped role has been refused, and leaves the count unknown.
	n := roles[v1alpha1.RoleControlPlane]
	if n+roles[v1alpha1.RoleWorker] == len(r.spec.Hosts) && n != 1 && n != 3 && n != 5 {
		r.refuse("spec.hosts", "%d hosts have the role control-plane; use 1, 3 or 5, as etcd needs a majority", n)
	}
}

// earlier returns the index at which key was first seen, or else notes this one.
func earlier[K comparable](seen map[K]int, key K, i int) (int, bool) {
	first, ok := seen[key]
	if !ok {
		seen[key] = i
	}
	return first, ok
}

func (r *resolver) host(path string, h *v1alpha1.ClusterHost) {
	// The name also becomes the value of the label kubernetes.io/hostname.
	if name := NodeName(h.Name); h.Name == "" {
		r.refuse(path+".name", "the host needs a name")
	} else if len(name) > maxName || validation.IsDNS1123Subdomain(name) != nil {
		r.refuse(path+".name", "%q cannot name a node; %s", h.Name, nameRule)
	} else {
		h.Name = name
	}
	r.hostAddress(path+".address", h.Address)
	if h.AccessAddress != "" {
		var ok bool
		if h.AccessAddress, ok = hostName(h.AccessAddress); !ok {
			r.refuse(path+".accessAddress", "%q is not a DNS name or IP address; the user and port go under ssh", h.AccessAddress)
		}
	}
	if h.Role == "" {
		r.refuse(path+".role", "the host needs a role: control-plane or worker")
	} else {
		r.oneOf(path+".role", string(h.Role), string(v1alpha1.RoleControlPlane), string(v1alpha1.RoleWorker))
	}
	r.ssh(path+".ssh", h.SSH)
	h.SSH = inherit(h.SSH, *r.spec.SSH.DeepCopy())
	r.labels(path+".labels", h.Labels)
	r.taints(path+".taints", h.Taints)
}

func (r *resolver) hostAddress(path, text string) {
	switch address, err := netip.ParseAddr(text); {
	case text == "":
		r.refuse(path, "the host needs the IP address on which it talks to the others")
	case err != nil && strings.Trim(text, "0123456789./: ") == "":
		r.refuse(path, "%q is not an IP address; give four numbers up to 255, with no leading zero, port or prefix length", text)
	case err != nil:
		r.refuse(path, "%q is not an IP address; a DNS name to log in to goes in accessAddress", text)
	case !address.Is4():
		r.refuse(path, noIPv6)
	case !address.IsGlobalUnicast():
		r.refuse(path, "%s is a loopback, link-local or other special address; give one that pods and other hosts can reach", text)
	}
}

// LabelProblems returns what is wrong with the keys and values of labels.
func LabelProblems(path string, labels map[string]string) field.ErrorList {
	var r resolver
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		r.pair(path+"."+key, key, labels[key])
	}
	return r.problems
}

// AddressProblems returns what keeps text from being the address of a node.
func AddressProblems(path, text string) field.ErrorList {
	var r resolver
	r.hostAddress(path, text)
	return r.problems
}

func (r *resolver) labels(path string, labels map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		switch key {
		case corev1.LabelHostname, corev1.LabelOSStable, corev1.LabelArchStable:
			r.refuse(path+"."+key, "the kubelet sets this label itself")
		case ControlPlaneRole:
			r.refuse(path+"."+key, "kk sets this label from the host's role")
		default:
			r.pair(path+"."+key, key, labels[key])
		}
	}
}

func (r *resolver) pair(path, key, value string) {
	const rule = "up to 63 letters, digits, dashes, underscores and dots, with a letter or digit at each end"
	if len(content.IsLabelKey(key)) > 0 {
		r.refuse(path, "%q is not a valid key; after an optional DNS name and slash, use %s", key, rule)
	}
	if len(content.IsLabelValue(value)) > 0 {
		r.refuse(path, "%q is not a valid value; use %s", value, rule)
	}
}

func (r *resolver) taints(path string, taints []string) {
	seen := map[corev1.Taint]int{}
	for i, text := range taints {
		taint := parseTaint(text)
		if taint.Effect == "" {
			r.refuse(kube.Item(path, i), "%q has no effect; write key=value:NoSchedule or key:NoSchedule", text)
			continue
		}
		r.pair(kube.Item(path, i), taint.Key, taint.Value)
		r.oneOf(kube.Item(path, i), string(taint.Effect), "NoSchedule", "PreferNoSchedule", "NoExecute")
		if _, twice := earlier(seen, corev1.Taint{Key: taint.Key, Effect: taint.Effect}, i); twice {
			r.refuse(kube.Item(path, i), "the host already has a taint with the key %q and this effect", taint.Key)
		}
	}
}
