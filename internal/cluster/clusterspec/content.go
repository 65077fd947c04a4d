package clusterspec

import (
	"cmp"
	"net/url"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	"k8s.io/apimachinery/pkg/util/validation"

	"kk.dev/kk/internal/kube"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

const (
	defaultAddonTimeout = 300
	// maxAddonName is Helm's limit on a release's name.
	maxAddonName = 53
)

func (r *resolver) content() {
	for i, image := range r.spec.Images {
		if !isImage(image) {
			r.refuse(kube.Item("spec.images", i), "%q is not an image's name, such as docker.io/library/nginx:1.29", image)
		}
	}
	for i, source := range r.spec.Packages {
		path := kube.Item("spec.packages", i)
		file, _, _ := strings.Cut(source, "?")
		if r.source(path, source) && !strings.HasSuffix(file, ".deb") && !strings.HasSuffix(file, ".rpm") {
			r.refuse(path, "%q is not a .deb or .rpm file; give a path or URL, as hosts use no package repository", file)
		}
	}
	r.playbooks("spec.hooks.beforeSetup", r.spec.Hooks.BeforeSetup)
	r.playbooks("spec.hooks.afterSetup", r.spec.Hooks.AfterSetup)
}

func isImage(text string) bool {
	_, err := name.ParseReference(text)
	return err == nil && !strings.Contains(text, "//") && !strings.HasSuffix(text, ":") && !strings.HasSuffix(text, "/")
}

func (r *resolver) playbooks(path string, playbooks []string) {
	for i, playbook := range playbooks {
		if playbook == "" || strings.Contains(playbook, "://") {
			r.refuse(kube.Item(path, i), "give the path of a playbook")
		}
	}
}

// source checks a path or URL. It quotes no URL, which may hold a password.
func (r *resolver) source(path, text string) bool {
	switch u, err := url.Parse(text); {
	case text == "":
		r.refuse(path, "give a path or URL")
	case !strings.Contains(text, "://"):
		return true
	case err != nil || u.Host == "" && u.Scheme != "file":
		r.refuse(path, "this is not a valid URL")
	case u.User != nil:
		r.refuse(path, "take the user and password out of the URL: the spec is stored in the clear, and bundles list their sources")
	default:
		return true
	}
	return false
}

func (r *resolver) addons() {
	names := map[string]int{}
	for i := range r.spec.Addons {
		a, path := &r.spec.Addons[i], kube.Item("spec.addons", i)
		switch first, seen := earlier(names, a.Name, i); {
		case len(a.Name) > maxAddonName || validation.IsDNS1123Label(a.Name) != nil:
			r.refuse(path+".name", "%q cannot name an add-on; use up to %d lower-case letters, digits and dashes", a.Name, maxAddonName)
		case seen:
			r.refuse(path+".name", "spec.addons[%d] is also named %q", first, a.Name)
		case a.Name == v1alpha1.NetworkKubeRouter && r.spec.Network.Plugin == v1alpha1.NetworkKubeRouter:
			r.refuse(path+".name", "kk installs kube-router itself; to bring your own, set spec.network.plugin to none")
		}
		if a.Namespace = cmp.Or(a.Namespace, "default"); validation.IsDNS1123Label(a.Namespace) != nil {
			r.refuse(path+".namespace", "%q cannot name a namespace; use up to 63 lower-case letters, digits and dashes", a.Namespace)
		}
		if a.TimeoutSeconds = cmp.Or(a.TimeoutSeconds, defaultAddonTimeout); a.TimeoutSeconds < 0 {
			r.refuse(path+".timeoutSeconds", "give a number of seconds above 0")
		}
		if (a.Chart == nil) == (len(a.Manifests) == 0) {
			r.refuse(path, "an add-on has either manifests or a chart")
		}
		for j, source := range a.Manifests {
			r.source(kube.Item(path+".manifests", j), source)
		}
		if a.Chart != nil {
			r.chart(path+".chart", a.Chart)
		}
	}
}

func (r *resolver) chart(path string, c *v1alpha1.Chart) {
	r.source(path+".source", c.Source)
	r.secretRef(path+".valuesRef", c.ValuesRef)
	switch {
	case c.Repository == "":
	case !strings.HasPrefix(c.Repository, "https://") && !strings.HasPrefix(c.Repository, "http://"):
		r.refuse(path+".repository", "give an https:// or http:// URL; for a chart in a registry, put its whole oci:// name in source")
	case r.source(path+".repository", c.Repository) && strings.Contains(c.Source, "/"):
		r.refuse(path+".source", "beside a repository, this is only the chart's name, with no slash")
	}
}
