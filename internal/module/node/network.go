package node

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// madeByCluster reports whether an interface is kube-proxy's or a pod network's.
func madeByCluster(name string) bool {
	name, _, _ = strings.Cut(name, "@")
	if hash, ok := strings.CutPrefix(name, "tun-"); ok {
		return len(hash) == 11 && strings.Trim(hash, "0123456789abcdef") == ""
	}
	return slices.ContainsFunc([]string{"kube-", "cni0", "flannel", "cali", "cilium_", "lxc_health", "tunl0", "vxlan.calico", "nodelocaldns"},
		func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// readPrefix takes a bare address for a range of one, and passes over loopback, link-local and multicast.
func readPrefix(text string) (netip.Prefix, bool) {
	prefix, err := netip.ParsePrefix(text)
	if address, bare := netip.ParseAddr(text); bare == nil {
		prefix, err = netip.PrefixFrom(address, address.BitLen()), nil
	}
	return prefix, err == nil && prefix.Addr().IsGlobalUnicast()
}

// readAddresses reads the output of ip -o address.
func readAddresses(text string) (addresses []netip.Prefix) {
	for line := range strings.Lines(text) {
		if prefix, ok := readPrefix(field(line, 3)); ok && !madeByCluster(field(line, 1)) {
			addresses = append(addresses, prefix)
		}
	}
	return addresses
}

// readRoutes reads the output of ip -o route. Routes that lead nowhere, such as blackholes, do not begin with a range.
func readRoutes(text string) (routes []netip.Prefix) {
	for line := range strings.Lines(text) {
		fields := strings.Fields(line)
		after := func(key string) string {
			if at := slices.Index(fields, key); at >= 0 && at+1 < len(fields) {
				return fields[at+1]
			}
			return ""
		}
		prefix, ok := readPrefix(field(line, 0))
		// kube-router's routes have protocol 17, and Calico's are BIRD's. A VPN replaces the default route with its halves.
		ours := slices.Contains([]string{"17", "mrouted", "bird", "80"}, after("proto")) || madeByCluster(after("dev"))
		if ok && !ours && prefix.Bits() > 1 && !slices.Contains(routes, prefix) {
			routes = append(routes, prefix)
		}
	}
	return routes
}

// readPorts reads local addresses as /proc/net/tcp spells them.
func readPorts(text string) (ports []int) {
	for address := range strings.FieldsSeq(text) {
		_, digits, _ := strings.Cut(address, ":")
		if port, err := strconv.ParseUint(digits, 16, 16); err == nil {
			ports = append(ports, int(port))
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}

// podsCanReach reports whether a resolv.conf names servers, and none on the host's loopback, which to CoreDNS is itself.
func podsCanReach(resolvConf string) (named bool) {
	for line := range strings.Lines(resolvConf) {
		address, err := netip.ParseAddr(field(line, 1))
		if field(line, 0) != "nameserver" || err != nil {
			continue
		}
		if address.IsLoopback() || address.IsUnspecified() {
			return false
		}
		named = true
	}
	return named
}
