package facts

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"kk.dev/kk/internal/value"
)

func distributionCollectors() []collector {
	return []collector{
		{name: "distribution", min: true, aliases: "distribution_version distribution_release distribution_major_version os_family",
			files:  "/etc/os-release /usr/lib/os-release /etc/debian_version /etc/centos-release",
			script: `[ ! -x /usr/bin/sw_vers ] || kk_say mac "$(/usr/bin/sw_vers -productVersion) $(uname -r)"`, parse: parseDistribution},
		{name: "lsb", min: true, files: "/etc/lsb-release", script: `! kk_has lsb_release || kk_say lsb "$(lsb_release -a)"`, parse: parseLSB},
		{name: "pkg_mgr", min: true, needs: []string{"distribution"}, parse: parsePackageManager,
			script: `for n in ` + strings.Join(packagePrograms, " ") + `; do ! kk_has $n || kk_say pkg $n; done
[ ! /usr/bin/dnf -ef /usr/bin/dnf5 ] || kk_say pkg dnf5; kk_exists /run/ostree-booted`},
		{name: "service_mgr", min: true, needs: []string{"platform", "distribution"}, files: "/proc/1/comm", parse: parseServiceManager,
			script: `kk_exists /run/systemd/system /sbin/openrc /etc/init.d
if [ -L /sbin/init ]; then kk_say init "$(readlink /sbin/init)"; fi`},
	}
}

// distributions gives Ansible's name and family for an ID in os-release.
var distributions = map[string][2]string{
	"debian": {"Debian", "Debian"}, "raspbian": {"Debian", "Debian"}, "ubuntu": {"Ubuntu", "Debian"}, "linuxmint": {"Linux Mint", "Debian"},
	"kali": {"Kali", "Debian"}, "devuan": {"Devuan", "Debian"}, "pop": {"Pop!_OS", "Debian"}, "uos": {"Uos", "Debian"}, "deepin": {"Deepin", "Debian"},
	"rhel": {"RedHat", "RedHat"}, "centos": {"CentOS", "RedHat"}, "fedora": {"Fedora", "RedHat"}, "rocky": {"Rocky", "RedHat"},
	"almalinux": {"AlmaLinux", "RedHat"}, "ol": {"OracleLinux", "RedHat"}, "amzn": {"Amazon", "RedHat"}, "alinux": {"Alibaba", "RedHat"},
	"openeuler": {"openEuler", "RedHat"}, "euleros": {"EulerOS", "RedHat"}, "kylin": {"Kylin Linux Advanced Server", "RedHat"},
	"tencentos": {"TencentOS", "RedHat"}, "cloudlinux": {"CloudLinux", "RedHat"},
	"sles": {"SLES", "Suse"}, "sled": {"SLED", "Suse"}, "suse": {"SUSE", "Suse"}, "opensuse-leap": {"openSUSE Leap", "Suse"},
	"opensuse-tumbleweed": {"openSUSE Tumbleweed", "Suse"}, "opensuse-microos": {"openSUSE MicroOS", "Suse"},
	"arch": {"Archlinux", "Archlinux"}, "alpine": {"Alpine", "Alpine"}, "gentoo": {"Gentoo", "Gentoo"}, "flatcar": {"Flatcar", "Flatcar"},
}

func parseDistribution(a *answers, facts *value.Map) {
	release := pairs(cmp.Or(a.files["/etc/os-release"], a.files["/usr/lib/os-release"]), "=")
	id := strings.ToLower(release["ID"])
	name, family := distributions[id][0], distributions[id][1]
	for like := range strings.FieldsSeq(release["ID_LIKE"]) {
		family = cmp.Or(family, distributions[like][1])
	}
	name = cmp.Or(name, release["NAME"], "OtherLinux")
	version, codename := release["VERSION_ID"], release["VERSION_CODENAME"]
	if _, rest, ok := strings.Cut(release["VERSION"], "("); ok && codename == "" {
		codename = strings.TrimSuffix(rest, ")")
	}
	pointRelease := regexp.MustCompile(`\d+\.\d+`)
	switch mac := strings.Fields(a.Get("mac")); {
	case len(mac) == 2:
		name, family, version, codename = "MacOSX", "Darwin", mac[0], mac[1]
	case name == "Debian":
		version = cmp.Or(pointRelease.FindString(a.files["/etc/debian_version"]), version)
	case id == "centos" && strings.Contains(release["NAME"], "Stream"):
		codename = "Stream"
	case id == "centos":
		version = cmp.Or(pointRelease.FindString(a.files["/etc/centos-release"]), version)
	case family == "Suse":
		_, minor, _ := strings.Cut(version, ".")
		codename = cmp.Or(minor, "0")
	}
	parts := strings.Split(cmp.Or(version, "NA"), ".")
	facts.Update(value.NewMap("distribution", name, "os_family", cmp.Or(family, name), "distribution_version", cmp.Or(version, "NA"),
		"distribution_major_version", parts[0], "distribution_release", cmp.Or(codename, "NA")))
	if name == "Debian" && len(parts) > 1 {
		facts.Set("distribution_minor_version", parts[1])
	}
	if len(release) > 0 {
		facts.Update(value.NewMap("distribution_file_parsed", true, "distribution_file_path", "/etc/os-release", "distribution_file_variety", cmp.Or(family, "NA")))
	}
}

func parseLSB(a *answers, facts *value.Map) {
	said, file, lsb := pairs(a.Get("lsb"), ":"), pairs(a.files["/etc/lsb-release"], "="), value.NewMap()
	for _, key := range []string{"ID", "Release", "Description", "Codename"} {
		if text := cmp.Or(said[key], said["Distributor "+key], file["DISTRIB_"+strings.ToUpper(key)]); text != "" {
			lsb.Set(strings.ToLower(key), text)
		}
	}
	if release, ok := lsb.At("release").(string); ok {
		major, _, _ := strings.Cut(release, ".")
		lsb.Set("major_release", major)
	}
	facts.Set("lsb", lsb)
}

var packagePrograms = []string{"apt-get", "dnf", "microdnf", "yum", "zypper", "apk", "pacman", "emerge", "xbps-install", "opkg", "brew", "port"}

var packageManagers = map[string]string{"apt-get": "apt", "microdnf": "dnf", "emerge": "portage", "xbps-install": "xbps", "brew": "homebrew", "port": "macports"}

func parsePackageManager(a *answers, facts *value.Map) {
	found := a.All("pkg")
	// A host may carry another family's tool, to build images with.
	own := map[value.Value][]string{"RedHat": {"dnf5", "dnf", "microdnf", "yum"}, "Suse": {"zypper"}, "Archlinux": {"pacman"}, "Alpine": {"apk"}}
	manager := "unknown"
	for _, program := range slices.Backward(slices.Concat(own[facts.At("os_family")], found)) {
		if slices.Contains(found, program) {
			manager = cmp.Or(packageManagers[program], program)
		}
	}
	if facts.At("os_family") == "RedHat" && a.exists("/run/ostree-booted") {
		manager = "atomic_container"
	}
	facts.Set("pkg_mgr", manager)
}

func parseServiceManager(a *answers, facts *value.Map) {
	manager := path.Base(a.files["/proc/1/comm"])
	// These names say nothing about what manages services.
	if manager == "." || manager == "init" || strings.HasSuffix(manager, "sh") {
		switch {
		case a.isMac():
			manager = "launchd"
		case a.exists("/run/systemd/system"):
			manager = "systemd"
		case a.exists("/sbin/openrc"):
			manager = "openrc"
		case path.Base(a.Get("init")) == "systemd":
			manager = "systemd"
		case a.exists("/etc/init.d"):
			manager = "sysvinit"
		default:
			manager = "service"
		}
	}
	facts.Set("service_mgr", cmp.Or(map[string]string{"procd": "openwrt_init", "runit-init": "runit", "openrc-init": "openrc"}[manager], manager))
}
