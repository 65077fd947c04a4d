package clusterspec

import (
	"regexp"
	"slices"
	"strings"

	"kk.dev/kk/internal/kube"
	"kk.dev/kk/internal/release"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

func (r *resolver) versions() {
	r.components("spec.components", &r.spec.Components)
	r.upgrade()
	if r.spec.Version == "" {
		r.refuse("spec.version", "name a Kubernetes release, such as 1.34.3")
		return
	}
	components, err := release.Complete(r.spec.Version, r.spec.Components)
	if err != nil {
		r.refuse("spec.version", "%v", err)
	}
	r.spec.Version, r.spec.Components = strings.TrimPrefix(r.spec.Version, "v"), components
}

func (r *resolver) components(path string, c *v1alpha1.Components) {
	type component struct {
		name    string
		version *string
	}
	releases := regexp.MustCompile(`^v?\d+\.\d+\.\d+(-[0-9A-Za-z.]+)?$`)
	for _, c := range []component{{"containerd", &c.Containerd}, {"runc", &c.Runc}, {"cniPlugins", &c.CNIPlugins}, {"kubeRouter", &c.KubeRouter}} {
		if *c.version != "" && !releases.MatchString(*c.version) {
			r.refuse(path+"."+c.name, "%q is not a release; give all three numbers, such as 2.1.0", *c.version)
		}
		*c.version = strings.TrimPrefix(*c.version, "v")
	}
	if strings.HasPrefix(c.Containerd, "1.") || strings.HasPrefix(c.Containerd, "0.") {
		r.refuse(path+".containerd", "kk needs containerd 2.0 or later, not %s", c.Containerd)
	}
	tags := regexp.MustCompile(`^\w[\w.-]{0,127}$`)
	for _, c := range []component{{"haproxy", &c.HAProxy}, {"etcd", &c.Etcd}, {"coreDNS", &c.CoreDNS}, {"pause", &c.Pause}} {
		if *c.version != "" && !tags.MatchString(*c.version) {
			r.refuse(path+"."+c.name, "%q is not an image tag; give only what follows the colon", *c.version)
		}
	}
	if regexp.MustCompile(`^(1\.|2\.[0-5](\D|$))`).MatchString(c.HAProxy) {
		r.refuse(path+".haproxy", "kk needs haproxy 2.6 or later, not %s", c.HAProxy)
	}
}

func (r *resolver) architectures() {
	for i, arch := range r.spec.Architectures {
		r.oneOf(kube.Item("spec.architectures", i), arch, "amd64", "arm64")
	}
	if r.spec.Architectures = sortedSet(r.spec.Architectures); r.spec.Architectures == nil {
		r.spec.Architectures = []string{"amd64"}
	}
}

func sortedSet(items []string) []string { return slices.Compact(slices.Sorted(slices.Values(items))) }
