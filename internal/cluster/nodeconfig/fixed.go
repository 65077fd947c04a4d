package nodeconfig

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
)

const maxShown = 80

// fixed is kept on hosts, and compared with what later releases of kk work out. A change to any spelling here
// makes those refuse every existing cluster.
func fixed(in Input) (map[string]string, error) {
	spec, c, n := in.Spec, in.Spec.Components, in.Spec.Network
	settings := map[string]string{
		"version":               spec.Version,
		"components.containerd": c.Containerd,
		"components.runc":       c.Runc,
		"components.cniPlugins": c.CNIPlugins,
		"components.etcd":       c.Etcd,
		"components.coreDNS":    c.CoreDNS,
		"components.pause":      c.Pause,
		"network.plugin":        n.Plugin,
		"network.podCIDR":       n.PodCIDR,
		"network.serviceCIDR":   n.ServiceCIDR,
		"network.dnsDomain":     n.DNSDomain,
		"network.nameservers":   strings.Join(n.Nameservers, ", "),
		"endpoint.loadBalancer": spec.Endpoint.LoadBalancer,
		"certificateNames":      strings.Join(spec.CertificateNames, ", "),
		"hosts.address":         in.Host.Address,
		"hosts.role":            string(in.Host.Role),
	}
	if spec.Endpoint.LoadBalancer == "" {
		settings["components.haproxy"], settings["endpoint.localPort"] = c.HAProxy, strconv.Itoa(int(spec.Endpoint.LocalPort))
	}
	for field, raw := range map[string]*runtime.RawExtension{"kubeadm": spec.Kubeadm, "kubelet": spec.Kubelet, "kubeProxy": spec.KubeProxy} {
		own, err := overrides(field, raw)
		if err != nil {
			return nil, err
		}
		flatten(settings, field, own)
	}
	own, err := containerdOverrides(spec)
	if err != nil {
		return nil, err
	}
	settings["containerd.config"] = digestOfAll(own)
	for field, text := range settings {
		if text == "" {
			delete(settings, field)
		} else if len(text) > maxShown {
			settings[field] = digest(text)
		}
	}
	return settings, nil
}

// flatten gives each setting an entry of its own, so that a refusal can name it, and so that order, nulls and
// empty tables count for nothing. A list becomes a digest however short, since arguments may hold secrets.
func flatten(settings map[string]string, path string, v any) {
	switch v := v.(type) {
	case nil:
	case table:
		for key, inner := range v {
			flatten(settings, path+"."+key, inner)
		}
	case []any:
		if len(v) > 0 {
			settings[path] = digest(spell(v))
		}
	case string:
		settings[path] = v
	default:
		settings[path] = spell(v)
	}
}

func spell(v any) string {
	text, err := json.Marshal(v)
	if err != nil {
		return fmt.Sprint(v) // TOML has inf and nan, which JSON lacks.
	}
	return string(text)
}

func digestOfAll(t table) string {
	settings := map[string]string{}
	if flatten(settings, "", t); len(settings) == 0 {
		return ""
	}
	var parts []string
	for _, path := range slices.Sorted(maps.Keys(settings)) {
		parts = append(parts, path, settings[path])
	}
	return digest(parts...)
}

func digest(parts ...string) string {
	return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(strings.Join(parts, "\x00"))))
}
