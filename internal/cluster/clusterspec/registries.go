package clusterspec

import (
	"net/url"
	"strings"

	"k8s.io/client-go/util/cert"

	"kk.dev/kk/internal/kube"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

// AnyRegistry names, in spec.registries, all those that have no entry of their own.
const AnyRegistry = "*"

// RegistryServers returns the HOST or HOST:PORT of each server that a registry's CA and password are for.
func RegistryServers(registry v1alpha1.Registry) (servers []string) {
	for _, mirror := range registry.Mirrors {
		if u, err := url.Parse(mirror); err == nil {
			servers = append(servers, u.Host)
		}
	}
	switch {
	case len(registry.Mirrors) > 0:
		return servers
	case registry.Name == "docker.io":
		return []string{"registry-1.docker.io"}
	}
	return []string{registry.Name}
}

func (r *resolver) registries() {
	names := map[string]int{}
	for i := range r.spec.Registries {
		registry, path := &r.spec.Registries[i], kube.Item("spec.registries", i)
		r.registryName(path+".name", registry)
		if first, seen := earlier(names, registry.Name, i); seen {
			r.refuse(path+".name", "spec.registries[%d] is for the same registry; merge the two", first)
		}
		r.mirrors(path+".mirrors", registry.Mirrors)
		if strings.Contains(registry.CA, "PRIVATE KEY") {
			r.refuse(path+".ca", "this holds a private key; give only certificates")
		} else if _, err := cert.ParseCertsPEM([]byte(registry.CA)); err != nil && registry.CA != "" {
			r.refuse(path+".ca", "give the certificate itself in PEM, below `ca: |`, and not a path")
		}
		r.login(path, registry)
	}
	r.oneLoginEach()
}

func (r *resolver) oneLoginEach() {
	servers := map[string]int{}
	for i, registry := range r.spec.Registries {
		if registry.PasswordRef == nil {
			continue
		}
		for _, server := range RegistryServers(registry) {
			first, seen := earlier(servers, server, i)
			if other := r.spec.Registries[first]; seen && (other.Username != registry.Username || *other.PasswordRef != *registry.PasswordRef) {
				r.refuse(kube.Item("spec.registries", i)+".username", "spec.registries[%d] has another login for %s, and containerd keeps one for each server", first, server)
			}
		}
	}
}

func (r *resolver) registryName(path string, registry *v1alpha1.Registry) {
	switch registry.Name = strings.ToLower(registry.Name); registry.Name {
	case AnyRegistry:
	case "index.docker.io", "registry-1.docker.io":
		registry.Name = "docker.io"
	default:
		if u, err := url.Parse("//" + registry.Name); err != nil || u.Host != registry.Name || !isServer(u) {
			r.refuse(path, "give the registry as images name it, such as docker.io or registry.example:5000, with no scheme or path")
		}
	}
}

func isServer(u *url.URL) bool {
	_, isHost := hostName(u.Hostname())
	_, isPort := parsePort(u.Port())
	return isHost && (isPort || u.Port() == "" && !strings.HasSuffix(u.Host, ":"))
}

func (r *resolver) mirrors(path string, mirrors []string) {
	seen := map[string]int{}
	for i, text := range mirrors {
		mirrors[i] = strings.TrimRight(text, "/")
		_, twice := earlier(seen, mirrors[i], i)
		switch u, err := url.Parse(mirrors[i]); {
		case err != nil || u.Scheme != "https" && u.Scheme != "http" || !isServer(u) || strings.ContainsAny(text, "?#"):
			r.refuse(kube.Item(path, i), "give a URL such as https://mirror.example:5000")
		case u.User != nil:
			r.refuse(kube.Item(path, i), "take the user and password out of the URL, and use username and passwordRef")
		case twice:
			r.refuse(kube.Item(path, i), "this mirror is listed twice")
		}
	}
}

func (r *resolver) login(path string, registry *v1alpha1.Registry) {
	r.secretRef(path+".passwordRef", registry.PasswordRef)
	switch hasUser := registry.Username != ""; {
	case hasUser != (registry.PasswordRef != nil):
		r.refuse(path, "give username and passwordRef together")
	case strings.Contains(registry.Username, ":"):
		r.refuse(path+".username", "a registry's user name cannot hold a colon")
	case hasUser && registry.Name == AnyRegistry && len(registry.Mirrors) == 0:
		r.refuse(path+".passwordRef", "this password would go to every registry; name one, or give mirrors")
	case !hasUser && registry.CA == "" && len(registry.Mirrors) == 0:
		r.refuse(path, "this entry changes nothing; give mirrors, a ca or a password")
	}
}
