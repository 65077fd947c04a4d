//go:build e2e

package e2e

import "testing"

// Debian's dnf is the real one, with a database of its own beside dpkg's.
func TestSystemDnf(t *testing.T) {
	r := newSystemRig(t)
	r.carry("dnf", "rpm", "createrepo-c")
	r.sh(`mkdir -p /srv/rpm /etc/yum.repos.d; cd /srv/rpm
build() {
  printf 'Name: %s\nVersion: %s\nRelease: 1\nSummary: test\nLicense: none\nBuildArch: noarch\n%s\n%%description\ntest\n%%files\n' $1 $2 "$3" >/tmp/spec
  rpmbuild --quiet -bb --define '_rpmdir /srv/rpm' /tmp/spec
}
build kk-app 1.0 'Requires: kk-lib'; build kk-app 2.0 'Requires: kk-lib'; build kk-lib 1.0; build kk-mail 1.0 'Provides: kk-mta'
createrepo_c -q .; mkdir -p /etc/dnf/vars; echo 12 >/etc/dnf/vars/releasever`)
	const installed = `echo $(rpm -qa --qf '%{NAME}=%{VERSION}\n' | sort)`
	r.converge(`yum_repository: {name: local, description: Local, baseurl: "file:///srv/rpm", gpgcheck: false, exclude: [a, b]}`,
		"dnf -q repolist | grep -c Local", "1")
	r.converge(`dnf: {name: kk-app-1.0, update_cache: true}`, installed, "kk-app=1.0 kk-lib=1.0")
	r.returns(`dnf: {name: kk-app}`, "not r.changed", "r.msg == 'Nothing to do'")
	r.returns(`dnf: {list: updates}`, "r.results | map(attribute='nevra') | list == ['kk-app-2.0-1.noarch']")
	r.converge(`yum: {name: "*", state: latest}`, installed, "kk-app=2.0 kk-lib=1.0")
	r.returns(`dnf: {name: kk-app-1.0}`, "not r.failed", "not r.changed")
	r.returns(`dnf: {name: kk-app-1.0, allow_downgrade: true}`, "r.results == ['Installed: kk-app-1.0-1.noarch', 'Removed: kk-app-2.0-1.noarch']")
	r.converge(`package: {use: dnf, name: "kk-app, kk-mta", state: latest}`, installed, "kk-app=2.0 kk-lib=1.0 kk-mail=1.0")
	r.returns(`package_facts: {manager: rpm}`, "packages['kk-lib'] == [{'name': 'kk-lib', 'version': '1.0', 'release': '1', 'epoch': None, 'arch': 'noarch', 'source': 'rpm'}]")
	r.converge(`dnf: {name: [kk-app, "kk-m*"], state: absent}`, installed, "kk-lib=1.0")
	r.converge(`dnf: {autoremove: true}`, installed, "")
	r.refuses(`dnf: {name: /srv/rpm/noarch/kk-lib-1.0-1.noarch.rpm}`, "not signed")
	r.converge(`dnf: {name: /srv/rpm/noarch/kk-lib-1.0-1.noarch.rpm, disable_gpg_check: true}`, installed, "kk-lib=1.0")
	r.refuses(`dnf: {name: nothing}`, "Unable to find a match")
	r.refuses(`dnf: {name: nothing}, check_mode: true`, "Unable to find a match")
	r.converge(`yum_repository: {name: local, state: absent}`, "ls /etc/yum.repos.d", "")
}
