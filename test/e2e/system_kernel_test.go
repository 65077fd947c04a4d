//go:build e2e

package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSystemSysctl(t *testing.T) {
	r := newSystemRig(t)
	r.sh("echo 0 >/proc/sys/net/ipv4/ip_forward")
	const forward = `ansible.posix.sysctl: {name: net.ipv4.ip_forward, value: true, sysctl_file: /etc/sysctl.d/kk.conf}`
	const state = "cat /etc/sysctl.d/kk.conf /proc/sys/net/ipv4/ip_forward"
	r.converge(forward, state, "net.ipv4.ip_forward=1\n1")
	r.sh("echo 0 >/proc/sys/net/ipv4/ip_forward")
	r.converge(forward, state, "net.ipv4.ip_forward=1\n1")
	r.converge(`sysctl: {name: net.ipv4.ip_local_port_range, value: "20000  30000", sysctl_set: true, reload: false}`,
		"cat /proc/sys/net/ipv4/ip_local_port_range", "20000\t30000")
	r.converge(`sysctl: {name: "net.ipv4.conf.*.log_martians", value: 1}`, "cat /proc/sys/net/ipv4/conf/*/log_martians | sort -u", "1")
	// The kernel never lets this one be written, so success shows that it was only read.
	r.converge(`sysctl: {name: kernel.ostype, value: Linux}`, "tail -1 /etc/sysctl.conf", "kernel.ostype=Linux")
	r.converge(`sysctl: {name: net.none, value: 1, ignoreerrors: true}`, "tail -1 /etc/sysctl.conf", "net.none=1")
	r.refuses(`sysctl: {name: net.none, value: 1}`, "the kernel has no /proc/sys/net/none")
	r.converge(`sysctl: {name: net.none, state: absent}`, "grep net.none /etc/sysctl.conf", "")
	r.refuses(`sysctl: {name: net.ipv4.ip_default_ttl, value: 999}`, "the kernel refused 999")
	r.refuses(`sysctl: {name: net.ipv4.ip_forward, value: "1\nnet.other=2"}`, "line break")
	r.refuses(`sysctl: {name: net/../../../tmp/x, value: 1}`, "not the name of a kernel setting")
}

// The kernel is shared, so modprobe is a stand-in that keeps its state in a private /sys/module.
func TestSystemModprobe(t *testing.T) {
	r := newSystemRig(t)
	r.sh(`mount -t tmpfs none /sys/module
cat >/usr/local/sbin/modprobe <<'END'
#!/bin/sh
case $1 in
-r) rm -r /sys/module/$(echo $2 | tr - _);;
missing) echo "FATAL: Module missing not found" >&2; exit 1;;
*) d=/sys/module/$(echo $1 | tr - _); shift; mkdir $d; echo live "$@" >$d/initstate;;
esac
END
chmod +x /usr/local/sbin/modprobe; printf '# mine\nkk_demo\n' >/etc/modules-load.d/mine.conf`)
	const state = "cat /sys/module/kk_demo/initstate; grep -h '^[^#]' /etc/modules-load.d/*.conf /etc/modprobe.d/*.conf"
	r.converge(`community.general.modprobe: {name: kk-demo, params: a=1, persistent: present}`, state, "live a=1\nkk_demo\noptions kk-demo a=1")
	r.converge(`modprobe: {name: kk-demo, state: absent, persistent: absent}`, state, "")
	r.converge(`modprobe: {name: overlay, persistent: present}`, "ls /sys/module; cat /etc/modules-load.d/overlay.conf", "overlay")
	r.refuses(`modprobe: {name: missing}`, "Module missing not found")
	r.refuses(`modprobe: {name: kk-demo, params: "--force"}`, "taken for an option")
}

func TestSystemMount(t *testing.T) {
	r := newSystemRig(t)
	const state = "findmnt -no SOURCE,SIZE '/mnt/a b' | tr -s ' '; grep mnt/a /etc/fstab"
	mount := func(rest string) string { return `ansible.posix.mount: {path: /mnt/a b, fstype: tmpfs, ` + rest + `}` }
	r.converge(mount(`src: one, opts: size=1m, state: mounted`), state, "one 1M\n"+`one /mnt/a\040b tmpfs size=1m 0 0`)
	r.sh("touch '/mnt/a b/kept'")
	r.converge(mount(`src: one, opts: size=2m, state: mounted`), state+"; ls '/mnt/a b'", "one 2M\n"+`one /mnt/a\040b tmpfs size=2m 0 0`+"\nkept")
	const second = "two 2M\n" + `two /mnt/a\040b tmpfs size=2m 0 0`
	r.converge(mount(`src: two, opts: size=2m, state: mounted`), state, second)
	r.refuses(mount(`src: two, opts: nonsense, state: mounted`), "cannot make /mnt/a b mounted")
	require.Equal(t, second, r.sh(state))
	r.refuses(mount(`src: three, state: ephemeral`), "is mounted from two")
	r.refuses(mount(`src: two, opts: "rw\n/ /mnt none bind", state: present`), "line break")
	r.returns(mount(`opts: ro, state: remounted`), "r.changed")
	require.Contains(t, r.sh("findmnt -no VFS-OPTIONS '/mnt/a b'"), "ro")
	r.converge(mount(`state: unmounted`), state, `two /mnt/a\040b tmpfs size=2m 0 0`)
	r.converge(`mount: {path: /mnt/etc, src: /etc, fstype: none, opts: bind, boot: false, state: mounted}`,
		"ls /mnt/etc/passwd; grep mnt/etc /etc/fstab", "/mnt/etc/passwd\n/etc /mnt/etc none bind,noauto 0 0")
	r.converge(`mount: {path: /mnt/etc, state: absent}`, "ls -d /mnt/etc; grep mnt/etc /etc/fstab", "")
	r.sh("printf '/one none swap noauto 0 0\n/two none swap noauto 0 0\n' >>/etc/fstab")
	r.converge(`mount: {path: none, src: /one, state: absent_from_fstab}`, "grep swap /etc/fstab", "/two none swap noauto 0 0")
}

func TestSystemHostnameAndTimezone(t *testing.T) {
	r := newSystemRig(t)
	r.converge(`hostname: {name: Web-1.example.org}`, "uname -n; cat /etc/hostname", "Web-1.example.org\nWeb-1.example.org")
	r.converge(`hostname: {name: web2, use: debian}`, "uname -n; cat /etc/hostname", "web2\nweb2")
	r.returns(`hostname: {name: web3.example.org}`, "ansible_hostname == 'web3'", "ansible_facts.domain == 'example.org'")
	r.refuses(`hostname: {name: "a;b"}`, "not a host name")

	const zone = "date -d @0 +%z; cat /etc/timezone"
	r.converge(`community.general.timezone: {name: Asia/Tokyo}`, zone, "+0900\nAsia/Tokyo")
	r.refuses(`timezone: {name: Mars/Olympus}`, "no time zone Mars/Olympus")
	r.refuses(`timezone: {name: ../../../etc/passwd}`, "not a time zone's name")
	// The hardware clock is shared, so from here timedatectl is a stand-in.
	r.sh(`printf '#!/bin/sh\nexit 1\n' >/usr/local/bin/timedatectl; chmod +x /usr/local/bin/timedatectl`)
	r.converge(`timezone: {name: Asia/Kolkata}`, zone, "+0530\nAsia/Kolkata")
	r.sh(`printf '#!/bin/sh\n[ "$*" != "set-local-rtc true" ] || echo LOCAL >/etc/adjtime\n' >/usr/local/bin/timedatectl`)
	r.converge(`timezone: {hwclock: local}`, "cat /etc/adjtime", "LOCAL")
}
