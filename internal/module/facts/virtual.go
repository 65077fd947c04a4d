package facts

import (
	"slices"
	"strings"

	"kk.dev/kk/internal/value"
)

func virtual() collector {
	return collector{
		name: "virtual", aliases: "virtualization_type virtualization_role virtualization_tech_guest virtualization_tech_host",
		files: "/proc/1/cgroup /run/systemd/container /proc/xen/capabilities /proc/modules /proc/cpuinfo " +
			dmi + "product_name " + dmi + "sys_vendor " + dmi + "bios_vendor",
		script: `kk_exists /.dockerenv /run/.containerenv /proc/vz /proc/bc /proc/xen /dev/kvm
[ ! -r /proc/1/environ ] || kk_say container "$(tr '\000' '\n' </proc/1/environ | sed -n 's/^container=//p')"`,
		parse: parseVirtual,
	}
}

// hypervisors lists what firmware says of itself, and Ansible's name for it.
var hypervisors = []struct{ file, prefix, name string }{
	{"product_name", "KVM", "kvm"}, {"product_name", "Bochs", "kvm"}, {"product_name", "AHV", "kvm"}, {"product_name", "RHEV", "RHEV"},
	{"sys_vendor", "oVirt", "oVirt"}, {"product_name", "VMware", "VMware"}, {"product_name", "OpenStack", "openstack"},
	{"bios_vendor", "Xen", "xen"}, {"bios_vendor", "innotek", "virtualbox"}, {"bios_vendor", "Amazon EC2", "kvm"},
	{"bios_vendor", "DigitalOcean", "kvm"}, {"bios_vendor", "Hetzner", "kvm"}, {"sys_vendor", "QEMU", "kvm"}, {"sys_vendor", "Amazon EC2", "kvm"},
	{"sys_vendor", "DigitalOcean", "kvm"}, {"sys_vendor", "Google", "kvm"}, {"sys_vendor", "Scaleway", "kvm"}, {"sys_vendor", "Nutanix", "kvm"},
	{"sys_vendor", "KubeVirt", "KubeVirt"}, {"product_name", "Virtual Machine", "VirtualPC"}, {"sys_vendor", "Parallels", "parallels"},
}

// parseVirtual names the innermost layer as the type: a container before its hypervisor.
func parseVirtual(a *answers, facts *value.Map) {
	guest, hosts := []string{}, []string{}
	add := func(list *[]string, name string, applies bool) {
		if applies && name != "" && !slices.Contains(*list, name) {
			*list = append(*list, name)
		}
	}
	cgroups := a.files["/proc/1/cgroup"]
	add(&guest, "docker", strings.Contains(cgroups, "/docker/") || strings.Contains(cgroups, "/docker-"))
	add(&guest, "lxc", strings.Contains(cgroups, "/lxc/") || strings.Contains(cgroups, "/machine.slice/machine-lxc"))
	add(&guest, "containerd", strings.Contains(cgroups, "/system.slice/containerd.service"))
	add(&guest, a.Get("container"), slices.Contains([]string{"lxc", "podman"}, a.Get("container")))
	add(&guest, "container", a.Get("container") != "")
	add(&guest, "docker", a.exists("/.dockerenv"))
	add(&guest, "podman", a.exists("/run/.containerenv"))
	add(&guest, "openvz", a.exists("/proc/vz") && !a.exists("/proc/bc"))
	add(&guest, a.files["/run/systemd/container"], true)
	add(&guest, "container", len(guest) > 0)
	isXenHost := strings.Contains(a.files["/proc/xen/capabilities"], "control_d")
	add(&guest, "xen", a.exists("/proc/xen") && !isXenHost)
	for _, h := range hypervisors {
		add(&guest, h.name, strings.HasPrefix(a.files[dmi+h.file], h.prefix))
	}
	model := pairs(a.files["/proc/cpuinfo"], ":")["model name"]
	add(&guest, "kvm", strings.HasPrefix(model, "QEMU") || strings.HasPrefix(model, "Common KVM"))
	modules := "\n" + a.files["/proc/modules"]
	add(&hosts, "xen", isXenHost)
	add(&hosts, "kvm", strings.Contains(modules, "\nkvm ") || a.exists("/dev/kvm"))
	add(&hosts, "virtualbox", strings.Contains(modules, "\nvboxdrv "))
	kind, role := "NA", "NA"
	if len(guest) > 0 {
		kind, role = guest[0], "guest"
	} else if len(hosts) > 0 {
		kind, role = hosts[0], "host"
	}
	facts.Update(value.NewMap("virtualization_type", kind, "virtualization_role", role, "virtualization_tech_guest", guest, "virtualization_tech_host", hosts))
}
