package clusterspec

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"kk.dev/kk/internal/suggest"
)

// The tables of containerd's configuration that serve the kubelet.
const (
	ImagesPlugin  = "io.containerd.cri.v1.images"
	RuntimePlugin = "io.containerd.cri.v1.runtime"
	serverPlugin  = "io.containerd.grpc.v1.cri"
)

const containerdPath = "spec.containerd.config"

func (r *resolver) containerd() {
	var config map[string]any
	if err := toml.Unmarshal([]byte(r.spec.Containerd.Config), &config); err != nil {
		detail := strings.TrimPrefix(err.Error(), "toml: ")
		if placed, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ := placed.Position()
			r.refuse(containerdPath, "line %d of this TOML: %s", line, detail)
		} else {
			r.refuse(containerdPath, "this is not valid TOML: %s", detail)
		}
		return
	}
	if version, ok := config["version"]; ok && version != int64(3) {
		r.refuse(containerdPath, "kk writes version 3 of containerd's format; `containerd config migrate` converts an older one")
	}
	r.containerdNames(config)
	for _, o := range []struct {
		keys   []string
		remedy string
	}{
		{[]string{"grpc", "address"}, removeIt},
		{[]string{"root"}, "mount the disk at /var/lib/containerd"},
		{[]string{"state"}, removeIt},
		{[]string{"plugins", ImagesPlugin, "pinned_images", "sandbox"}, "use spec.components.pause and spec.kubeadm.imageRepository"},
		{[]string{"plugins", ImagesPlugin, "registry", "config_path"}, "use spec.registries"},
		{[]string{"plugins", ImagesPlugin, "registry", "mirrors"}, "use spec.registries"},
		{[]string{"plugins", ImagesPlugin, "registry", "configs"}, "use spec.registries"},
		{[]string{"plugins", ImagesPlugin, "registry", "auths"}, "use spec.registries"},
	} {
		if lookUp(config, o.keys...) != nil {
			r.refuse(containerdPath, "kk decides %s; %s", strings.Join(o.keys, "."), o.remedy)
		}
	}
	if driver := lookUp(config, "plugins", RuntimePlugin, "containerd", "runtimes", "runc", "options", "SystemdCgroup"); driver != nil && driver != true {
		r.refuse(containerdPath, "kk decides SystemdCgroup; the kubelet and containerd both use systemd")
	}
}

// containerdNames refuses what containerd would pass over with no more than a line in its log.
func (r *resolver) containerdNames(config map[string]any) {
	top := []string{"version", "root", "state", "temp", "plugin_dir", "grpc", "ttrpc", "debug", "metrics", "disabled_plugins",
		"required_plugins", "plugins", "oom_score", "cgroup", "proxy_plugins", "timeouts", "imports", "stream_processors"}
	for _, key := range slices.Sorted(maps.Keys(config)) {
		if !slices.Contains(top, key) {
			r.refuse(containerdPath, "containerd has no setting %q at the top level%s", key, suggest.Hint(key, top))
		}
	}
	plugins, isTable := config["plugins"].(map[string]any)
	if !isTable && config["plugins"] != nil {
		r.refuse(containerdPath, "plugins must be a table")
	}
	for _, name := range slices.Sorted(maps.Keys(plugins)) {
		if _, isTable := plugins[name].(map[string]any); !isTable || strings.Count(name, ".") < 3 {
			r.refuse(containerdPath, "%q is not a plugin's table; quote the whole name, as in [plugins.'%s']", name, RuntimePlugin)
		} else if strings.HasPrefix(name, "io.containerd.cri.") && name != ImagesPlugin && name != RuntimePlugin {
			r.refuse(containerdPath, "containerd has no plugin %q%s", name, suggest.Hint(name, []string{ImagesPlugin, RuntimePlugin}))
		}
	}
	server, _ := plugins[serverPlugin].(map[string]any)
	for _, key := range slices.Sorted(maps.Keys(server)) {
		if !strings.Contains(key, "stream") && key != "disable_tcp_service" {
			r.refuse(containerdPath, "%q is under %s only in version 2 of the format; in version 3 it belongs to %s or %s",
				key, serverPlugin, RuntimePlugin, ImagesPlugin)
		}
	}
}

func lookUp(at any, keys ...string) any {
	for _, key := range keys {
		table, _ := at.(map[string]any)
		at = table[key]
	}
	return at
}
