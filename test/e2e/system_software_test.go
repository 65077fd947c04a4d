//go:build e2e

package e2e

import (
	"archive/zip"
	"fmt"
	"net/http"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSystemAlternatives(t *testing.T) {
	r := newSystemRig(t)
	r.sh(`cd /opt; touch a 'b $(c)' a.1`)
	const chosen = "readlink -f /usr/bin/kk-tool"
	r.refuses(`alternatives: {name: kk-tool, path: /opt/a}`, `"link" is needed`)
	r.refuses(`alternatives: {name: kk-tool, path: /opt/none, link: /usr/bin/kk-tool}`, "/opt/none does not exist")
	r.converge(`alternatives: {name: kk-tool, path: /opt/a, link: /usr/bin/kk-tool, subcommands: [{name: kk-page, link: /opt/page, path: /opt/a.1}]}`,
		chosen+" /opt/page", "/opt/a\n/opt/a.1")
	r.converge(`alternatives: {name: kk-tool, path: "/opt/b $(c)", priority: 10, state: present}`, "update-alternatives --list kk-tool", "/opt/a\n/opt/b $(c)")
	r.converge(`alternatives: {name: kk-tool, path: "/opt/b $(c)"}`, chosen, "/opt/b $(c)")
	r.converge(`alternatives: {name: kk-tool, path: /opt/a, priority: 60, state: auto}`, chosen+" /opt/page", "/opt/a\n/opt/a.1")
	r.converge(`alternatives: {name: kk-tool, path: /opt/a, state: absent}`, chosen, "/opt/b $(c)")
	r.refuses(`alternatives: {name: kk-tool, path: /opt/a, subcommands: [x]}`, "needs name, link and path")
}

func TestSystemLocaleGen(t *testing.T) {
	r := newSystemRig(t)
	r.refuses(`locale_gen: {name: en_US}`, "install the package locales")
	r.carry("locales")
	const generated = `echo $(locale -a | grep _ | grep -v iso) $(grep '^[a-z]' /etc/locale.gen)`
	r.converge(`locale_gen: {name: [de_DE@euro, C.UTF-8]}`, generated, "de_DE@euro de_DE@euro ISO-8859-15")
	r.converge(`locale_gen: {name: [de_DE@euro, fr_FR.UTF-8], state: absent}`, generated, "")
	r.sh(": >/etc/locale.gen")
	r.converge(`locale_gen: {name: en_US.utf8}`, generated, "en_US.utf8 en_US.UTF-8 UTF-8")
	r.refuses(`locale_gen: {name: en_XX.UTF-8}`, "not a locale that the host can generate")
}

func TestSystemApacheModule(t *testing.T) {
	r := newSystemRig(t)
	r.refuses(`apache2_module: {name: ssl}`, "is Apache installed?")
	r.carry("apache2")
	const loaded = `echo $(apache2ctl -M | grep -Eo '(ssl|autoindex)_module')`
	r.converge(`apache2_module: {name: ssl}`, loaded, "autoindex_module ssl_module")
	r.refuses(`apache2_module: {name: autoindex, state: absent}`, "cannot have the module autoindex disabled")
	r.converge(`apache2_module: {name: autoindex, state: absent, force: true}`, loaded, "ssl_module")
	r.returns(`apache2_module: {name: version}`, "not r.failed", "not r.changed")
	r.refuses(`apache2_module: {name: cgi}`, "threaded")
	r.refuses(`apache2_module: {name: nothing}`, "there is no module nothing")
}

// serveWheels is a folder of empty Python packages, for pip's --find-links.
func serveWheels(t *testing.T) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		f := strings.Split(path.Base(request.URL.Path), "-")
		if len(f) < 2 {
			w.Header().Set("Content-Type", "text/html")
			for _, release := range []string{"kk_app-1.0", "kk_app-1.1", "kk_app-2.0", "kk_lib-1.0"} {
				fmt.Fprintf(w, `<a href="%s-py3-none-any.whl">wheel</a>`, release)
			}
			return
		}
		wheel := zip.NewWriter(w)
		for name, text := range map[string]string{
			"METADATA": "Metadata-Version: 2.1\nName: " + f[0] + "\nVersion: " + f[1] + "\n",
			"WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n", "RECORD": "",
		} {
			if file, err := wheel.Create(f[0] + "-" + f[1] + ".dist-info/" + name); assert.NoError(t, err) {
				fmt.Fprint(file, text)
			}
		}
		assert.NoError(t, wheel.Close())
	}
}

func TestSystemPip(t *testing.T) {
	r := newSystemRig(t)
	r.refuses(`pip: {name: kk_app}`, "the host has no pip")
	r.carry("python3-pip", "python3-venv")
	r.sh(`printf '[global]\nno-index=1\ntrusted-host=10.77.0.1\nfind-links=` + r.serve(serveWheels(t)) + `/\n' >/etc/pip.conf; echo kk_lib >/opt/needs`)
	const installed = `echo $(find /opt /usr/local/lib -name 'kk_*-info' -printf '%f\n' | sed s/.dist-info// | sort)`
	r.refuses(`pip: {name: kk_app}`, "externally-managed-environment")
	r.converge(`pip: {name: kk_app, version: "1.0", break_system_packages: true, extra_args: -q}`, installed, "kk_app-1.0")
	r.converge(`pip: {name: [kk_app, kk_lib], state: absent, executable: pip3, break_system_packages: true}`, installed, "")
	r.converge(`pip: {name: "kk_app>1.0,<2", virtualenv: "an env", chdir: /opt, umask: "0077"}`, installed+"; stat -c %a '/opt/an env'", "kk_app-1.1\n700")
	r.converge(`pip: {name: kk_app, state: latest, virtualenv: /opt/an env}`, installed, "kk_app-2.0")
	r.converge(`pip: {requirements: /opt/needs, virtualenv: /opt/an env}`, installed, "kk_app-2.0 kk_lib-1.0")
	require.Equal(t, "1", r.run(`pip: {name: kk_lib, state: forcereinstall, virtualenv: /opt/an env}`))
	r.refuses(`pip: {name: nothing, virtualenv: /opt/an env}`, "No matching distribution")
	r.refuses(`pip: {name: "--target=/"}`, "taken for an option")
}

func TestSystemRPMKey(t *testing.T) {
	r := newSystemRig(t)
	r.carry("rpm")
	const (
		file = "/etc/apt/trusted.gpg.d/debian-archive-bullseye-stable.asc"
		id   = "A428 5295 FC7B 1A81 6000  62A9 605C 66F0 0D6C 9793"
		keys = `rpm -qa --qf '%{VERSION}'`
	)
	key := r.sh("cat "+file) + "\n"
	url := r.serve(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, key) })
	r.refuses(`rpm_key: {key: "`+url+`", fingerprint: "0D6C9793"}`, "which is not in")
	r.refuses(`rpm_key: {key: "0D6C9793"}`, "must be the URL or path")
	r.converge(`rpm_key: {key: "`+url+`", fingerprint: "`+id+`"}`, keys, "0d6c9793")
	r.converge(`rpm_key: {key: "0x605C66F00D6C9793", state: absent}`, keys, "")
	r.converge(`rpm_key: {key: `+file+`}`, keys, "0d6c9793")
	r.refuses(`rpm_key: {key: /etc/passwd}`, "not an OpenPGP public key")
}
