package clusterspec

import (
	"cmp"
	"net"
	"net/netip"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"kk.dev/kk/internal/kube"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

const (
	noIPv6       = "kk does not support IPv6 or dual stack; use IPv4"
	podsPath     = "spec.network.podCIDR"
	servicesPath = "spec.network.serviceCIDR"
)

func (r *resolver) network() {
	n := &r.spec.Network
	n.Plugin = cmp.Or(n.Plugin, v1alpha1.NetworkKubeRouter)
	r.oneOf("spec.network.plugin", n.Plugin, v1alpha1.NetworkKubeRouter, v1alpha1.NetworkNone)
	if n.Overlay == nil {
		n.Overlay = new(true)
	}
	n.DNSDomain = strings.TrimSuffix(strings.ToLower(cmp.Or(n.DNSDomain, "cluster.local")), ".")
	if validation.IsDNS1123Subdomain(n.DNSDomain) != nil {
		r.refuse("spec.network.dnsDomain", "%q is not a DNS name", n.DNSDomain)
	}
	n.PodCIDR, n.ServiceCIDR = cmp.Or(n.PodCIDR, "10.244.0.0/16"), cmp.Or(n.ServiceCIDR, "10.96.0.0/12")
	pods, services := r.prefix(podsPath, n.PodCIDR), r.prefix(servicesPath, n.ServiceCIDR)
	if pods.Overlaps(services) {
		r.refuse(podsPath, "%s overlaps serviceCIDR, %s; change one of the two", pods, services)
	}
	// These are kubeadm's limits.
	if services.IsValid() && (services.Bits() < 12 || services.Bits() > 28) {
		r.refuse(servicesPath, "%s is not between /12 and /28", services)
	}
	if pods.IsValid() {
		r.podRoom(pods)
	}
	r.collisions(podsPath, pods)
	r.collisions(servicesPath, services)
	r.nameservers(services)
}

// prefix returns the zero Prefix, which holds and overlaps nothing, for text that it refuses.
func (r *resolver) prefix(path, text string) netip.Prefix {
	switch prefix, err := netip.ParsePrefix(text); {
	case strings.Count(text, ":") > 1:
		r.refuse(path, noIPv6)
	case err != nil:
		r.refuse(path, "%q is not one range, such as 10.244.0.0/16", text)
	case prefix != prefix.Masked():
		r.refuse(path, "%s does not begin its range; did you mean %s?", prefix, prefix.Masked())
	case !prefix.Addr().IsGlobalUnicast():
		r.refuse(path, "%s is a loopback, link-local or other special range", prefix)
	default:
		return prefix
	}
	return netip.Prefix{}
}

// podRoom checks that the controller manager can give each node a range of its own.
func (r *resolver) podRoom(pods netip.Prefix) {
	perNode := 24
	for _, arg := range kubeadmOf(r.spec).ControllerManager.ExtraArgs {
		if bits, err := strconv.Atoi(arg.Value); arg.Name == "node-cidr-mask-size" && err == nil {
			perNode = bits
		}
	}
	switch spare := perNode - pods.Bits(); {
	case spare > 16:
		r.refuse(podsPath, "%s is too large to be cut into a /%d for each node; use /%d or less", pods, perNode, perNode-16)
	case spare < 0 || 1<<spare < len(r.spec.Hosts):
		r.refuse(podsPath, "%s is too small: each of the %d hosts takes a /%d of it", pods, len(r.spec.Hosts), perNode)
	}
}

func (r *resolver) collisions(path string, prefix netip.Prefix) {
	var inside []v1alpha1.ClusterHost
	for _, h := range r.spec.Hosts {
		if address, _ := netip.ParseAddr(h.Address); prefix.Contains(address) {
			inside = append(inside, h)
		}
	}
	const remedy = "set a range that your own network does not use"
	if len(inside) == 1 {
		r.refuse(path, "%s holds %s, the address of host %q; %s", prefix, inside[0].Address, inside[0].Name, remedy)
	} else if len(inside) > 1 {
		r.refuse(path, "%s holds %s, the address of host %q, and those of %d more; %s", prefix, inside[0].Address, inside[0].Name, len(inside)-1, remedy)
	}
	host, _, _ := net.SplitHostPort(r.spec.Endpoint.LoadBalancer)
	if address, _ := netip.ParseAddr(host); prefix.Contains(address) {
		r.refuse(path, "%s holds %s, the address of the load balancer; %s", prefix, address, remedy)
	}
}

func (r *resolver) nameservers(services netip.Prefix) {
	const path = "spec.network.nameservers"
	if len(r.spec.Network.Nameservers) > 3 {
		r.refuse(path, "a resolver uses no more than 3")
	}
	for i, text := range r.spec.Network.Nameservers {
		switch address, err := netip.ParseAddr(text); {
		case err != nil:
			r.refuse(kube.Item(path, i), "%q is not an IP address", text)
		case !address.Is4():
			r.refuse(kube.Item(path, i), noIPv6)
		case address.IsLoopback() || address.IsUnspecified() || services.Contains(address):
			r.refuse(kube.Item(path, i), "%s would lead the cluster's DNS back to itself; name a server outside the cluster", text)
		}
	}
}
