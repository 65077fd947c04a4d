package release

import (
	"fmt"
	"strings"

	"kk.dev/kk/internal/bundle"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

// Program is a file that an upstream project publishes, with the URL of its SHA-256 checksum.
type Program struct {
	Name, Version, Arch string
	URL, Checksum       string
}

// Programs lists what every host of an architecture needs, for a resolved spec.
func Programs(spec *v1alpha1.KKClusterSpec, arch string) []Program {
	var programs []Program
	version := strings.TrimPrefix(spec.Version, "v")
	for _, name := range []string{bundle.Kubeadm, bundle.Kubelet, bundle.Kubectl} {
		url := fmt.Sprintf("https://dl.k8s.io/release/v%s/bin/linux/%s/%s", version, arch, name)
		programs = append(programs, Program{name, version, arch, url, url + ".sha256"})
	}

	// The usual build needs glibc 2.35. A version such as 2.3.8-static picks the one that needs none.
	number, flavour := spec.Components.Containerd, ""
	if plain, static := strings.CutSuffix(number, "-static"); static {
		number, flavour = plain, "-static"
	}
	version, folder := onGitHub("containerd/containerd", number)
	url := fmt.Sprintf("%s/containerd%s-%s-linux-%s.tar.gz", folder, flavour, version, arch)
	programs = append(programs, Program{bundle.Containerd, version + flavour, arch, url, url + ".sha256sum"})

	version, folder = onGitHub("opencontainers/runc", spec.Components.Runc)
	programs = append(programs, Program{bundle.Runc, version, arch, folder + "/runc." + arch, folder + "/runc.sha256sum"})

	version, folder = onGitHub("containernetworking/plugins", spec.Components.CNIPlugins)
	url = fmt.Sprintf("%s/cni-plugins-linux-%s-v%s.tgz", folder, arch, version)
	return append(programs, Program{bundle.CNIPlugins, version, arch, url, url + ".sha256"})
}

func onGitHub(repository, release string) (version, folder string) {
	return strings.TrimPrefix(release, "v"), "https://github.com/" + repository + "/releases/download/" + withV(release)
}
