//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// systemDebs makes a flat repository in /srv/repo, and leaves the host with no other source.
const systemDebs = `: >/etc/apt/sources.list; rm -rf /var/lib/apt/lists/*; mkdir -p /srv/repo; cd /srv/repo
deb() { # NAME VERSION [FIELD] [POSTINST]
  d=$(mktemp -d); chmod 755 $d; mkdir -p $d/DEBIAN $d/etc; echo $2 >$d/etc/$1.conf; echo /etc/$1.conf >$d/DEBIAN/conffiles
  printf 'Package: %s\nVersion: %s\nArchitecture: all\nSection: misc\nMaintainer: kk\nDescription: test\n%s\n' $1 $2 "$3" | grep . >$d/DEBIAN/control
  printf '#!/bin/sh\n%s\n' "$4" >$d/DEBIAN/postinst; chmod 755 $d/DEBIAN/postinst
  f=$1_$2.deb; dpkg-deb -Zgzip -b $d $f >/dev/null
  { cat $d/DEBIAN/control; printf 'Filename: ./%s\nSize: %s\nSHA256: %s\n\n' $f $(stat -c %s $f) $(sha256sum <$f | cut -c-64); } >>Packages
}
deb kk-app 1.0 'Depends: kk-lib'; deb kk-app 1.1 'Depends: kk-lib'; deb kk-app 2.0 'Depends: kk-lib'; deb kk-lib 1.0
deb kk-mail 1.0 'Provides: kk-mta'
deb kk-daemon 1.0 '' '/usr/sbin/policy-rc.d; echo $? >/run/policy'
deb kk-slow 1.0 '' 'touch /run/holding; sleep ${HOLD:-0}'
deb kk-bad 1.0 '' 'test -e /run/mended'
printf 'Suite: kk\nDate: %s\nSHA256:\n %s %s Packages\n' "$(date -Ru)" $(sha256sum <Packages | cut -c-64) $(stat -c %s Packages) >Release
`

const (
	systemSource    = "deb [trusted=yes] file:/srv/repo ./"
	systemInstalled = `echo $(dpkg-query -W -f '${db:Status-Abbrev}${Package}=${Version}\n' 'kk-*' | grep -v '^.n')`
)

func TestSystemApt(t *testing.T) {
	r := newSystemRig(t)
	r.sh(systemDebs)
	r.converge(`apt_repository: {repo: "`+systemSource+`"}`, "cat /etc/apt/sources.list.d/file_srv_repo.list; apt-cache pkgnames kk-lib", systemSource+"\nkk-lib")
	r.converge(`apt: {name: kk-app=1.0}`, systemInstalled, "ii kk-app=1.0 ii kk-lib=1.0")
	r.returns(`apt: {name: [kk-app, "kk-app>=0.9~"], update_cache: true, cache_valid_time: 3600}`, "not r.failed", "not r.changed", "not r.cache_updated")
	r.converge(`apt: {name: "kk-app=1.*"}`, systemInstalled, "ii kk-app=1.1 ii kk-lib=1.0")
	r.converge(`dpkg_selections: {name: kk-app, selection: hold}`, "apt-mark showhold", "kk-app")
	r.refuses(`apt: {name: kk-app, state: latest}`, "Held packages were changed")
	r.converge(`package: {name: kk-app, state: latest, allow_change_held_packages: true}`, "cat /etc/kk-app.conf", "2.0")
	r.refuses(`apt: {name: kk-app=1.0}`, "--allow-downgrades")
	r.converge(`apt: {name: kk-app=1.0, allow_downgrade: true}`, "cat /etc/kk-app.conf", "1.0")
	r.converge(`apt: {upgrade: yes}`, "cat /etc/kk-app.conf", "2.0")
	r.returns(`package_facts: {}`, "ansible_facts.packages['kk-app'] == [{'name': 'kk-app', 'version': '2.0', 'arch': 'all', 'source': 'apt', 'category': 'misc'}]")
	r.converge(`package: {name: kk-app, state: absent}`, systemInstalled, "rc kk-app=2.0 ii kk-lib=1.0")
	r.converge(`apt: {autoremove: true}`, systemInstalled, "rc kk-app=2.0 rc kk-lib=1.0")
	r.converge(`apt: {name: "kk-*", state: absent, purge: true}`, systemInstalled, "")
	r.converge(`apt: {name: kk-mta, default_release: kk, install_recommends: false}`, systemInstalled, "ii kk-mail=1.0")
	r.converge(`apt: {name: "kk-dae*", policy_rc_d: 101}`, "cat /run/policy; ls /usr/sbin/policy-rc.d*", "101")

	// apt-get itself would take these for a regular expression, a removal and an option.
	r.refuses(`apt: {name: kk.lib}`, "No package matching 'kk.lib' is available")
	r.refuses(`apt: {name: kk-mail-}`, "No package matching 'kk-mail-' is available")
	r.refuses(`apt: {name: "-s"}`, "taken for an option")
	r.refuses(`apt: {name: kk-app=3.0}`, "no available installation candidate")
	r.returns(`apt: {name: kk-app, only_upgrade: true}`, "not r.failed", "not r.changed")

	r.refuses(`apt: {name: kk-bad}`, "dpkg returned an error code")
	r.refuses(`apt: {name: kk-bad}`, "dpkg returned an error code")
	r.sh("touch /run/mended")
	r.converge(`apt: {name: kk-bad}`, "dpkg-query -W -f '${db:Status-Status}' kk-bad", "installed")

	deb := r.lab.SSH(1, "cat /srv/repo/kk-app_1.1.deb")
	url := r.serve(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, deb) })
	r.converge(`apt: {deb: /srv/repo/kk-app_1.0.deb}`, "cat /etc/kk-app.conf /etc/kk-lib.conf", "1.0\n1.0")
	r.converge(`apt: {deb: "`+url+`/download"}`, "cat /etc/kk-app.conf", "1.1")
	r.refuses(`apt: {deb: /srv/repo/kk-app_1.0.deb}`, "later version")
	r.returns(`apt: {name: kk-lib}`, "not r.changed")
	require.Empty(t, r.sh("apt-mark showauto kk-lib"))

	r.sh("dpkg --purge --force-depends kk-lib")
	r.converge(`apt: {state: fixed}`, "cat /etc/kk-lib.conf", "1.0")
	r.converge(`apt: {upgrade: dist}`, "cat /etc/kk-app.conf", "2.0")
	r.sh("touch /var/cache/apt/archives/kk-old_0.1_all.deb")
	r.converge(`apt: {autoclean: true}`, "ls /var/cache/apt/archives | grep kk-old", "")
	r.sh("touch /var/cache/apt/archives/kk-old_0.1_all.deb")
	r.returns(`apt: {clean: true}`, "r.changed")
	r.sh("test ! -e /var/cache/apt/archives/kk-old_0.1_all.deb")

	r.converge(`debconf: {name: kk-app, question: kk/colours, vtype: multiselect, value: [red, blue]}`, "debconf-show kk-app", "* kk/colours: blue, red")
	r.converge(`debconf: {name: kk-app, question: kk/secret, vtype: password, value: "a #b"}`, "echo GET kk/secret | debconf-communicate", "0 a #b")

	r.refuses(`apt_repository: {repo: "deb http://127.0.0.1:9/none stable main", update_cache_retries: 1}`, "put back")
	r.converge(`apt_repository: {repo: "`+systemSource+`", state: absent}`, "ls /etc/apt/sources.list.d", "")
}

func TestSystemAptWaitsForTheLock(t *testing.T) {
	r := newSystemRig(t)
	r.sh(systemDebs + "echo '" + systemSource + `' >/etc/apt/sources.list; apt-get -qq update
systemd-run -q -E HOLD=62 dpkg -i /srv/repo/kk-slow_1.0.deb`)
	r.await("test -e /run/holding", true)
	r.refuses(`apt: {name: kk-lib, lock_timeout: 1}`, "Could not get lock")
	require.Equal(t, "iF kk-slow=1.0", r.sh(systemInstalled))
	require.Equal(t, "1", r.run(`apt: {name: kk-lib}`))
	require.Equal(t, "ii kk-lib=1.0 ii kk-slow=1.0", r.sh(systemInstalled))
}

func TestSystemAptKeys(t *testing.T) {
	r := newSystemRig(t)
	r.carry("gpg", "gpg-agent")
	id := r.sh(systemDebs + `gpg -q --batch --passphrase '' --quick-gen-key repo ed25519 2>/dev/null; gpg -q --clearsign -o InRelease Release
gpg --export >/root/key.gpg; gpg -k --with-colons 2>/dev/null | grep ^fpr | cut -d: -f10`)
	key := r.sh("gpg --export --armor") + "\n"
	r.sh("gpgconf --kill all; rm /usr/bin/gpg")
	url := r.serve(func(w http.ResponseWriter, request *http.Request) {
		if request.URL.Path == "/key" || request.URL.Query().Get("search") == "0x"+id {
			fmt.Fprint(w, key)
		}
	})
	const trusted = "rm -rf /var/lib/apt/lists/*; apt-get -qq update; apt-cache pkgnames kk-lib"
	r.sh("echo 'deb file:/srv/repo ./' >/etc/apt/sources.list")
	for _, source := range []string{
		`url: "` + url + `/key"`,
		`file: /root/key.gpg, keyring: /etc/apt/trusted.gpg.d/repo.asc`,
		`keyserver: "` + strings.Replace(url, "http", "hkp", 1) + `", id: "` + id + `"`,
	} {
		r.converge(`apt_key: {`+source+`}`, trusted, "kk-lib")
		r.converge(`apt_key: {id: "0x`+id[24:]+`", state: absent}`, trusted, "")
	}
	r.refuses(`apt_key: {url: "`+url+`/key", id: "DEADBEEF"}`, "the key is "+id)
	r.refuses(`apt_key: {url: "`+url+`/empty"}`, "not an OpenPGP public key")

	r.sh(": >/etc/apt/sources.list")
	for _, signedBy := range []string{fmt.Sprintf("%q", key), `"` + url + `/key"`} {
		r.converge(`deb822_repository: {name: My Repo, uris: "file:/srv/repo", suites: ./, signed_by: `+signedBy+`}`, trusted, "kk-lib")
		r.converge(`deb822_repository: {name: My Repo, state: absent}`, "find /etc/apt -name 'my-repo*'", "")
	}
}
