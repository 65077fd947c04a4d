package catalog

import (
	"slices"
	"strings"

	"kk.dev/kk/internal/jinja/syntax"
)

// elsewhere names modules that Ansible or its usual collections have under a short name.
var elsewhere = strings.Fields(`
	acl apk archive at bundler composer cpanm cran crypttab deploy_helper django_manage dnf_config_manager
	docker_container docker_image docker_network docker_volume expect filesystem firewalld gem git_config helm homebrew
	homebrew_cask homebrew_services homebrew_tap htpasswd ipify_facts k8s k8s_info lvg lvol mail make mongodb_user
	mount_facts mysql_db mysql_info mysql_query mysql_replication mysql_user nmcli npm open_iscsi openbsd_pkg
	openssl_csr openssl_dhparam openssl_privatekey openssl_publickey opkg pacman parted patch pkg5 pkgin pkgng portage
	portinstall postgresql_db postgresql_ext postgresql_privs postgresql_query postgresql_user rabbitmq_plugin
	rabbitmq_user rabbitmq_vhost redhat_subscription rhsm_repository seboolean sefcontext selinux
	selinux_permissive seport snap subversion supervisorctl swupd synchronize sysvinit x509_certificate
	xbps xml yarn zypper zypper_repository`)

// Foreign reports whether a name that Find does not know is some real module's, rather than a slip.
func Foreign(name string) bool {
	short := syntax.ShortName(name)
	return strings.Count(short, ".") >= 2 || strings.HasPrefix(short, "win_") || slices.Contains(elsewhere, short)
}
