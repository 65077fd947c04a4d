package nodeconfig

import (
	"fmt"

	"github.com/pelletier/go-toml/v2"

	"kk.dev/kk/internal/cluster/clusterspec"
	"kk.dev/kk/internal/release"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

const containerdPath = "/etc/containerd/config.toml"

// containerdFile takes the registries' logins by HOST:PORT. They go in this file though containerd deprecates that:
// hosts.toml has only fixed headers, which the first 2.x releases do not pass to a registry's token service.
func containerdFile(spec *v1alpha1.KKClusterSpec, logins map[string]string) (File, error) {
	registry := table{"config_path": registryFolder}
	for host, login := range logins {
		merge(registry, table{"configs": table{host: table{"auth": table{"auth": login}}}})
	}
	config := table{
		"version": 3,
		"plugins": table{
			clusterspec.ImagesPlugin: table{"pinned_images": table{"sandbox": release.Pause(spec)}, "registry": registry},
			clusterspec.RuntimePlugin: table{"containerd": table{"runtimes": table{
				"runc": table{"runtime_type": "io.containerd.runc.v2", "options": table{"SystemdCgroup": true}},
			}}},
		},
	}
	own, err := containerdOverrides(spec)
	if err != nil {
		return File{}, err
	}
	text, err := toml.Marshal(merge(config, own))
	return File{Path: containerdPath, Content: header + string(text), Private: len(logins) > 0}, err
}

func containerdOverrides(spec *v1alpha1.KKClusterSpec) (own table, err error) {
	if err := toml.Unmarshal([]byte(spec.Containerd.Config), &own); err != nil {
		return nil, fmt.Errorf("spec.containerd.config: %w", err)
	}
	delete(own, "version")
	return own, nil
}
