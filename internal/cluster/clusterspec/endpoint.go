package clusterspec

import (
	"cmp"
	"net"
	"net/netip"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"kk.dev/kk/internal/kube"
)

const (
	defaultLocalPort = 6444
	maxPort          = 65535
)

// hostName returns a DNS name or IP address in its one spelling, or else the text as it was.
func hostName(text string) (string, bool) {
	if address, err := netip.ParseAddr(text); err == nil {
		return address.String(), address.Zone() == "" && !address.IsUnspecified()
	}
	// Underscores are not DNS, but are usual in the aliases of ~/.ssh/config, where case matters too.
	if validation.IsDNS1123Subdomain(NodeName(text)) != nil || strings.Trim(text, "0123456789.") == "" {
		return text, false
	}
	return text, true
}

// CertificateName returns a name or address as a certificate holds it, and whether one can.
func CertificateName(text string) (string, bool) {
	name, ok := hostName(strings.TrimSuffix(strings.ToLower(text), "."))
	return name, ok && !strings.Contains(name, "_")
}

func parsePort(text string) (uint64, bool) {
	port, err := strconv.ParseUint(text, 10, 16)
	return port, err == nil && port > 0
}

func (r *resolver) endpoint() {
	e := &r.spec.Endpoint
	if e.LoadBalancer == "" {
		e.LocalPort = cmp.Or(e.LocalPort, defaultLocalPort)
		if e.LocalPort < 1024 || e.LocalPort > maxPort {
			r.refuse("spec.endpoint.localPort", "%d is not a port from 1024 to 65535", e.LocalPort)
		} else if owner := portOwner(e.LocalPort); owner != "" {
			r.refuse("spec.endpoint.localPort", "port %d belongs to %s; choose another, such as %d", e.LocalPort, owner, defaultLocalPort)
		}
		return
	}
	if e.LocalPort != 0 {
		r.refuse("spec.endpoint.localPort", "there is no haproxy to listen here when loadBalancer is set; remove one of the two")
	}
	const path = "spec.endpoint.loadBalancer"
	host, portText, err := net.SplitHostPort(e.LoadBalancer)
	host, isHost := CertificateName(host)
	port, isPort := parsePort(portText)
	switch address, _ := netip.ParseAddr(host); {
	case err != nil || !isHost || !isPort:
		r.refuse(path, "write HOST:PORT, such as api.example.com:6443, with no https://")
	case address.Is6():
		r.refuse(path, noIPv6)
	case isLoopback(host):
		r.refuse(path, "%s is loopback, which kk cannot reach; leave loadBalancer out, and kk runs haproxy there on every node", host)
	default:
		e.LoadBalancer = net.JoinHostPort(host, strconv.FormatUint(port, 10))
	}
}

func isLoopback(host string) bool {
	address, _ := netip.ParseAddr(host)
	return address.IsLoopback() || host == "localhost" || strings.HasSuffix(host, ".localhost")
}

func portOwner(port int32) string {
	switch port {
	case APIPort:
		return "the API server"
	case 2379, 2380, 2381:
		return "etcd"
	case 10248, 10250:
		return "the kubelet"
	case 10249, 10256:
		return "kube-proxy"
	case 10257:
		return "the controller manager"
	case 10259:
		return "the scheduler"
	case 20244, 50051:
		return "kube-router"
	}
	return ""
}

func (r *resolver) certificateNames() {
	names := r.spec.CertificateNames
	for i, text := range names {
		base, wild := strings.CutPrefix(text, "*.")
		name, ok := CertificateName(base)
		if !ok || wild && net.ParseIP(name) != nil {
			r.refuse(kube.Item("spec.certificateNames", i), "%q is not a DNS name or IP address; give no scheme or port", text)
		}
		if names[i] = name; wild {
			names[i] = "*." + name
		}
	}
	r.spec.CertificateNames = sortedSet(names)
}
