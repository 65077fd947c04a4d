package facts

import (
	"os"
	"runtime"
	"strings"
	"testing"

	"kk.dev/kk/internal/module/moduletest"
	"kk.dev/kk/internal/module/remote"
	"kk.dev/kk/internal/value"
)

// expect compares facts, named by dotted paths, with their Python spelling.
func expect(t *testing.T, facts *value.Map, pairs ...string) {
	t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		var got value.Value = facts
		for key := range strings.SplitSeq(pairs[i], ".") {
			m, _ := got.(*value.Map)
			got = m.At(key)
		}
		if value.String(got) != pairs[i+1] {
			t.Errorf("%s = %s, want %s", pairs[i], value.String(got), pairs[i+1])
		}
	}
}

// hostSaying is a host that gave these alternating keys and values; a key that starts with a slash is a file.
func hostSaying(pairs ...string) *answers {
	var out, files string
	for i := 0; i < len(pairs); i += 2 {
		if strings.HasPrefix(pairs[i], "/") {
			files += "\n==> " + pairs[i] + " <==\n" + pairs[i+1] + "\n"
		} else {
			out += pairs[i] + ":" + pairs[i+1] + "\x00"
		}
	}
	return newAnswers(remote.ParseReport(out + "files:" + files + "\x00"))
}

func parsed(a *answers, parsers ...func(*answers, *value.Map)) *value.Map {
	facts := value.NewMap()
	for _, parse := range parsers {
		parse(a, facts)
	}
	return facts
}

func TestSetupDescribesThisMachineInOneCall(t *testing.T) {
	moduletest.EachToolset(t, Modules(), func(t *testing.T, r *moduletest.Rig) {
		r.Env["ODD"], r.Env["LC_ALL"] = "two\nlines=\x1f", "POSIX"
		r.Write("-facts/broken.fact", "no sense")
		r.Write("-facts/ini.fact", "[DEFAULT]\nd=1\n[a]\nKey: v\n  more\n")
		result := r.Run("setup", "fact_path", "-facts")
		name, _ := os.Hostname()
		expect(t, result.Facts, "ansible_nodename", name, "ansible_user_uid", value.String(int64(os.Getuid())),
			"ansible_env.ODD", r.Env["ODD"], "ansible_env.LC_ALL", "POSIX", "ansible_local.ini", `{'a': {'key': 'v\nmore', 'd': '1'}}`)
		if r.Calls != 1 || !value.IsPlain(result.Facts) || !strings.Contains(strings.Join(result.Warnings, ""), "broken.fact") {
			t.Errorf("%d calls, with the warnings %q", r.Calls, result.Warnings)
		}
		if runtime.GOOS == "linux" {
			expect(t, result.Facts, "ansible_system", "Linux", "ansible_lo.type", "loopback")
			for _, name := range []string{"memtotal_mb", "processor_vcpus", "uptime_seconds", "date_time", "distribution"} {
				if !value.Truthy(result.Facts.At("ansible_" + name)) {
					t.Errorf("there is no %s", name)
				}
			}
		}
		r.Refuse(`did you mean "network"`, "setup", "gather_subset", "netwerk")
	})
}

func TestDistributions(t *testing.T) {
	for want, host := range map[string][]string{
		"Ubuntu Debian 24.04 24 noble apt":      {"ID=ubuntu\nVERSION_ID=\"24.04\"\nVERSION_CODENAME=noble", "pkg", "apt-get", "pkg", "dnf"},
		"Debian Debian 12.11 12 bookworm apt":   {"ID=debian\nVERSION_ID=12\nVERSION_CODENAME=bookworm", "/etc/debian_version", "12.11", "pkg", "apt-get"},
		"Rocky RedHat 9.4 9 Blue Onyx dnf":      {"ID=\"rocky\"\nVERSION=\"9.4 (Blue Onyx)\"\nVERSION_ID=9.4", "pkg", "apt-get", "pkg", "dnf", "pkg", "yum"},
		"CentOS RedHat 7.9 7 Core yum":          {"ID=centos\nVERSION=\"7 (Core)\"\nVERSION_ID=7", "/etc/centos-release", "release 7.9.2009", "pkg", "yum"},
		"Fedora RedHat 42 42 NA dnf5":           {"ID=fedora\nVERSION_ID=42", "pkg", "dnf", "pkg", "dnf5"},
		"openSUSE Leap Suse 15.6 15 6 zypper":   {"ID=opensuse-leap\nVERSION_ID=15.6", "pkg", "zypper"},
		"Alpine Alpine 3.20.1 3 NA apk":         {"ID=alpine\nVERSION_ID=3.20.1", "pkg", "apk"},
		"New Debian NA NA NA unknown":           {"ID=new\nNAME=New\nID_LIKE=\"other debian\""},
		"MacOSX Darwin 15.1 15 24.1.0 homebrew": {"", "mac", "15.1 24.1.0", "pkg", "brew"},
	} {
		facts := parsed(hostSaying(append([]string{"/etc/os-release"}, host...)...), parseDistribution, parsePackageManager)
		var got []string
		for _, name := range []string{"distribution", "os_family", "distribution_version", "distribution_major_version", "distribution_release", "pkg_mgr"} {
			got = append(got, value.String(facts.At(name)))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestNetwork(t *testing.T) {
	facts := parsed(hostSaying("/sys/class/net/eth0/mtu", "9000", "/sys/class/net/eth0/type", "1", "/sys/class/net/tun0/mtu", "1400",
		"addresses", `2: eth0    inet 10.0.0.5/24 brd 10.0.0.255 scope global eth0\       valid_lft forever
2: eth0    inet 10.0.0.6/24 brd 10.0.0.255 scope global secondary eth0:1\       valid_lft forever
2: eth0    inet6 2001:db8::5/64 scope global \       valid_lft forever
3: tun0    inet 10.8.0.2 peer 10.8.0.1/32 scope global tun0\       valid_lft forever`,
		"route4", "192.0.2.1 via 10.0.0.1 dev eth0 src 10.0.0.6 uid 0\n cache", "route6", "2001:db8:1::1 from :: via fe80::1 dev eth0 src 2001:db8::5"), parseNetwork)
	expect(t, facts, "all_ipv4_addresses", "['10.0.0.5', '10.0.0.6', '10.8.0.2']", "interfaces", "['eth0', 'tun0', 'eth0_1']",
		"eth0.ipv4.network", "10.0.0.0", "eth0_1.ipv4.address", "10.0.0.6", "tun0.ipv4.netmask", "255.255.255.255",
		"default_ipv4.address", "10.0.0.6", "default_ipv4.gateway", "10.0.0.1", "default_ipv4.prefix", "24", "default_ipv4.mtu", "9000", "default_ipv6.prefix", "64")
	expect(t, parsed(hostSaying("addresses", "", "/sys/class/net/host/mtu", "1", "/sys/class/net/ssh-user/mtu", "1"), parseNetwork),
		"interfaces", "['host', 'ssh-user']", "host", "None", "ssh-user", "None")
	expect(t, parsed(hostSaying("addresses", "", "route4", ""), parseNetwork), "default_ipv4", "{}", "all_ipv4_addresses", "[]")
	expect(t, parsed(hostSaying("route4", "gateway: 10.0.0.1\ninterface: en0",
		"ifconfig", "en0: flags=8863<UP> mtu 1500\n\tinet 10.0.0.9 netmask 0xfffffe00 broadcast 10.0.1.255"), parseNetwork),
		"default_ipv4.address", "10.0.0.9", "default_ipv4.netmask", "255.255.254.0")
}

func TestStorage(t *testing.T) {
	facts := parsed(hostSaying("/sys/block/sda/size", "41943040", "/sys/block/sda/queue/scheduler", "none [mq-deadline]",
		"/sys/block/sda/sda1/start", "2048", "/sys/block/sda/sda1/size", "1024", "links", "'/dev/disk/by-uuid/1f-2e' -> '../../sda1'",
		"mount", `/dev/sda1 /a\040b ext4 rw 0 0 4096 4096 100 40 10 3`, "mount", "server:/dead /nfs nfs rw 0 0 "), parseStorage)
	expect(t, facts, "devices.sda.size", "20.00 GB", "devices.sda.scheduler_mode", "mq-deadline", "devices.sda.partitions.sda1.uuid", "1f-2e")
	mounts := facts.At("mounts").(value.List)
	expect(t, mounts[0].(*value.Map), "mount", "/a b", "uuid", "1f-2e", "size_available", "163840", "inode_used", "7")
	expect(t, mounts[1].(*value.Map), "fstype", "nfs", "size_total", "None")
}

func TestPlatform(t *testing.T) {
	facts := parsed(hostSaying("nodename", "web1", "machine", "i686", "names", "10.0.0.5 web1 web1.example.org", "date", "86399  +0530 00 IST",
		"/proc/cmdline", `ro console=tty0 console=ttyS0 a="b c"`, dmi+"sys_vendor", "QEMU", "exists", "/dev/kvm"),
		parsePlatform, parseDate, parseCmdline, parseVirtual)
	expect(t, facts, "fqdn", "web1.example.org", "domain", "example.org", "architecture", "i386", "date_time.date", "1970-01-02",
		"date_time.iso8601", "1970-01-01T23:59:59Z", "proc_cmdline.console", "['tty0', 'ttyS0']", "cmdline.a", `"b c"`,
		"virtualization_type", "kvm", "virtualization_role", "guest")
}
