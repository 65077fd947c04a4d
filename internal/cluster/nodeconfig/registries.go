package nodeconfig

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"kk.dev/kk/internal/cluster/clusterspec"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

const registryFolder = "/etc/containerd/certs.d"

func registryFiles(registries []v1alpha1.Registry) (files []File) {
	for _, r := range registries {
		folder, trust := registryFolder+"/"+r.Name, ""
		if r.Name == clusterspec.AnyRegistry {
			folder = registryFolder + "/_default"
		}
		if r.CA != "" {
			files = append(files, File{Path: folder + "/ca.crt", Content: strings.TrimSpace(r.CA) + "\n"})
			trust = fmt.Sprintf("ca = %q\n", folder+"/ca.crt")
		}
		// The file is written even with nothing in it, or else the mirrors for "*" would take this registry's pulls.
		files = append(files, File{Path: folder + "/hosts.toml", Content: header + hostsTOML(r.Mirrors, trust)})
	}
	slices.SortFunc(files, func(a, b File) int { return strings.Compare(a.Path, b.Path) })
	return files
}

// hostsTOML is written by hand, since containerd tries mirrors in the order of their tables, which an encoder would sort.
func hostsTOML(mirrors []string, trust string) string {
	if len(mirrors) == 0 {
		return trust
	}
	var text strings.Builder
	for _, mirror := range mirrors {
		fmt.Fprintf(&text, "\n[host.%q]\ncapabilities = [\"pull\", \"resolve\"]\n%s", mirror, trust)
		if _, address, _ := strings.Cut(mirror, "://"); strings.Contains(address, "/v2/") {
			text.WriteString("override_path = true\n")
		}
	}
	return text.String()
}

// registryLogins returns USER:PASSWORD in base64, which carries any bytes, for each server that has one.
func registryLogins(in Input) (map[string]string, error) {
	logins := map[string]string{}
	for _, r := range in.Spec.Registries {
		if r.PasswordRef == nil {
			continue
		}
		// The line end is that of the file or the echo that the Secret was made from.
		password := strings.TrimRight(string(in.Secrets[*r.PasswordRef]), "\r\n")
		if password == "" {
			return nil, fmt.Errorf("registry %s has no password: the key %q of Secret %q is missing or empty", r.Name, r.PasswordRef.Key, r.PasswordRef.Name)
		}
		for _, server := range clusterspec.RegistryServers(r) {
			logins[server] = base64.StdEncoding.EncodeToString([]byte(r.Username + ":" + password))
		}
	}
	return logins, nil
}

func registriesRevision(files []File, logins map[string]string) string {
	var parts []string
	for server, login := range logins {
		parts = append(parts, server+" "+login)
	}
	slices.Sort(parts)
	for _, f := range files {
		parts = append(parts, f.Path, f.Content)
	}
	return digest(parts...)
}
