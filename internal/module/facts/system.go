package facts

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"kk.dev/kk/internal/module/remote"
	"kk.dev/kk/internal/value"
)

func systemCollectors() []collector {
	return []collector{
		{name: "platform", min: true, aliases: "system kernel kernel_version machine architecture machine_id",
			files: "/var/lib/dbus/machine-id /etc/machine-id", script: platformScript, parse: parsePlatform},
		{name: "date_time", min: true, script: `kk_say date "$(date '+%s %N %z %W %Z')"`, parse: parseDate},
		{name: "cmdline", min: true, files: "/proc/cmdline", parse: parseCmdline},
		{name: "dns", min: true, files: "/etc/resolv.conf", parse: parseResolver},
		{name: "selinux", min: true, files: "/sys/fs/selinux/enforce /sys/fs/selinux/policyvers /etc/selinux/config", parse: parseSELinux},
		{name: "apparmor", min: true, script: "kk_exists /sys/kernel/security/apparmor", parse: func(a *answers, facts *value.Map) {
			facts.Set("apparmor", value.NewMap("status", status(a.exists("/sys/kernel/security/apparmor"))))
		}},
		{name: "fips", min: true, files: "/proc/sys/crypto/fips_enabled", parse: func(a *answers, facts *value.Map) {
			facts.Set("fips", a.files["/proc/sys/crypto/fips_enabled"] == "1")
		}},
		{name: "chroot", aliases: "is_chroot", script: `[ ! -r /proc/1/root/. ] || [ / -ef /proc/1/root/. ] || kk_say chroot
[ -z "${debian_chroot-}" ] || kk_say chroot`, parse: func(a *answers, facts *value.Map) { facts.Set("is_chroot", a.Has("chroot")) }},
		{name: "loadavg", files: "/proc/loadavg", parse: parseLoad},
		{name: "systemd", script: `[ ! -d /run/systemd/system ] || kk_say systemd "$(systemctl --version)"`, parse: func(a *answers, facts *value.Map) {
			if first, features, ok := strings.Cut(a.Get("systemd"), "\n"); ok {
				facts.Set("systemd", value.NewMap("version", number(strings.TrimPrefix(first, "systemd")), "features", features))
			}
		}},
	}
}

const platformScript = `set -f; set -- $(uname -snrm); set +f
kk_say system "$1"; kk_say nodename "$2"; kk_say kernel "$3"; kk_say machine "$4"
kk_say version "$(uname -v)"; kk_say bits "$(getconf LONG_BIT)"
if kk_has getent; then
n=$(kk_soon getent ahosts -- "$2") && kk_say names "$(kk_soon getent hosts "${n%% *}")"
else kk_say names "- $(kk_soon hostname -f)"; fi`

func parsePlatform(a *answers, facts *value.Map) {
	node, machine := a.Get("nodename"), a.Get("machine")
	fqdn := node
	line, _, _ := strings.Cut(a.Get("names"), "\n")
	for i, name := range strings.Fields(line) {
		if i == 1 || i > 1 && !strings.Contains(fqdn, ".") && strings.Contains(name, ".") {
			fqdn = name
		}
	}
	short, _, _ := strings.Cut(node, ".")
	_, domain, _ := strings.Cut(fqdn, ".")
	bits, architecture := a.Get("bits"), machine
	if bits == "" {
		if bits = "32"; strings.Contains(machine, "64") || machine == "s390x" {
			bits = "64"
		}
	}
	if len(machine) == 4 && machine[0] == 'i' && strings.HasSuffix(machine, "86") {
		architecture = "i386"
	}
	facts.Update(value.NewMap("system", a.Get("system"), "kernel", a.Get("kernel"), "kernel_version", a.Get("version"), "machine", machine,
		"architecture", architecture, "userspace_bits", bits, "nodename", node, "hostname", short, "fqdn", fqdn, "domain", domain))
	if architecture == "x86_64" || architecture == "i386" {
		facts.Set("userspace_architecture", map[string]string{"32": "i386", "64": "x86_64"}[bits])
	}
	if id := cmp.Or(a.files["/var/lib/dbus/machine-id"], a.files["/etc/machine-id"]); id != "" {
		facts.Set("machine_id", id)
	}
}

func parseDate(a *answers, facts *value.Map) {
	// BusyBox prints nothing for %N, and macOS an N.
	f := strings.SplitN(a.Get("date"), " ", 5)
	if len(f) < 5 {
		return
	}
	offset, _ := time.Parse("-0700", f[2])
	at := time.Unix(number(f[0]), number(f[1])).In(offset.Location())
	micro := fmt.Sprintf("%06d", at.Nanosecond()/1000)
	date := value.NewMap("epoch", f[0], "epoch_int", f[0], "weekday_number", strconv.Itoa(int(at.Weekday())), "weeknumber", f[3],
		"iso8601", at.UTC().Format(time.RFC3339), "iso8601_micro", at.UTC().Format("2006-01-02T15:04:05.000000Z"),
		"iso8601_basic", at.Format("20060102T150405")+micro, "tz", f[4], "tz_dst", f[4], "tz_offset", f[2])
	for _, each := range [][2]string{
		{"year", "2006"}, {"month", "01"}, {"day", "02"}, {"weekday", "Monday"}, {"hour", "15"}, {"minute", "04"}, {"second", "05"},
		{"date", time.DateOnly}, {"time", time.TimeOnly}, {"iso8601_basic_short", "20060102T150405"},
	} {
		date.Set(each[0], at.Format(each[1]))
	}
	facts.Set("date_time", date)
}

func parseCmdline(a *answers, facts *value.Map) {
	if !a.has("/proc/cmdline") {
		return
	}
	last, all := value.NewMap(), value.NewMap()
	for _, word := range regexp.MustCompile(`(?:"[^"]*"|\S)+`).FindAllString(a.files["/proc/cmdline"], -1) {
		key, text, assigned := strings.Cut(word, "=")
		var setting value.Value = true
		if assigned {
			setting = text
		}
		last.Set(key, setting)
		switch earlier := all.At(key).(type) {
		case nil:
			all.Set(key, setting)
		case value.List:
			all.Set(key, append(earlier, setting))
		default:
			all.Set(key, value.List{earlier, setting})
		}
	}
	facts.Update(value.NewMap("cmdline", last, "proc_cmdline", all))
}

func parseResolver(a *answers, facts *value.Map) {
	dns := value.NewMap()
	for _, line := range remote.Lines(a.files["/etc/resolv.conf"]) {
		words := strings.Fields(line)
		if len(words) < 2 {
			continue
		}
		switch words[0] {
		case "nameserver":
			appendTo(dns, "nameservers", words[1])
		case "domain":
			dns.Set("domain", words[1])
		case "search", "sortlist":
			dns.Set(words[0], words[1:])
		case "options":
			options := value.NewMap()
			for _, option := range words[1:] {
				name, setting, has := strings.Cut(option, ":")
				if options.Set(name, true); has {
					options.Set(name, setting)
				}
			}
			dns.Set("options", options)
		}
	}
	facts.Set("dns", dns)
}

func status(enabled bool) string {
	if enabled {
		return "enabled"
	}
	return "disabled"
}

func parseSELinux(a *answers, facts *value.Map) {
	enforce, enabled := a.files["/sys/fs/selinux/enforce"]
	selinux := value.NewMap("status", status(enabled))
	if enabled {
		config, mode := pairs(a.files["/etc/selinux/config"], "="), "permissive"
		if enforce == "1" {
			mode = "enforcing"
		}
		selinux.Update(value.NewMap("mode", mode, "config_mode", cmp.Or(config["SELINUX"], "unknown"),
			"type", cmp.Or(config["SELINUXTYPE"], "unknown"), "policyvers", number(a.files["/sys/fs/selinux/policyvers"])))
	}
	// Roles test the second fact to learn whether the first can be trusted.
	facts.Update(value.NewMap("selinux", selinux, "selinux_python_present", true))
}

func parseLoad(a *answers, facts *value.Map) {
	var one, five, fifteen float64
	if _, err := fmt.Sscan(a.files["/proc/loadavg"], &one, &five, &fifteen); err == nil {
		facts.Set("loadavg", value.NewMap("1m", one, "5m", five, "15m", fifteen))
	}
}
