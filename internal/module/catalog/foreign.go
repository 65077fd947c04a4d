package catalog

import (
	"slices"
	"strings"
)

// elsewhere names modules that Ansible or its usual collections have under a short name.
var elsewhere = strings.Fields(`
	acl alternatives apache2_module apk archive assemble capabilities composer cpanm debconf dnf5 docker_container
	docker_image dpkg_selections expect filesystem firewalld gem git git_config homebrew homebrew_cask homebrew_services
	homebrew_tap htpasswd iptables known_hosts locale_gen lvg lvol make mount_facts mysql_db mysql_info mysql_query
	mysql_replication mysql_user npm openbsd_pkg opkg pacman pam_limits parted patch pip pkgng portage postgresql_db
	postgresql_user rpm_key seboolean sefcontext selinux seport set_stats snap subversion supervisorctl synchronize
	sysvinit ufw xbps zypper zypper_repository`)

// Foreign reports whether a name that Find does not know is some real module's, rather than a slip.
func Foreign(name string) bool {
	short := ShortName(name)
	return strings.Count(short, ".") >= 2 || strings.HasPrefix(short, "win_") || slices.Contains(elsewhere, short)
}
