package node

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"strconv"
	"strings"
	"time"

	"kk.dev/kk/internal/blob"
	"kk.dev/kk/internal/cluster/facts"
	"kk.dev/kk/internal/host"
	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/remote"
	"kk.dev/kk/internal/module/tool"
	"kk.dev/kk/internal/value"
)

var observeSpec = module.Spec{
	Name: "kk.observe", Check: true,
	Summary: "Read all that a cluster's plan depends on, with one script.",
	Notes:   builtinOnly + " It returns `host`, whether MachineConfigs have `configured` it, and the text of its `record`, or none.",
	Example: `- kk.observe:
  register: seen`,
}

const (
	// neededPrograms are those that the scripts and the kubelet run, and that a small system may lack.
	neededPrograms = "awk base64 chroot cp find flock grep gzip ip losetup mount sed swapoff systemctl tar timeout umount"
	neededModules  = "overlay br_netfilter"
	// resolverFiles are tried in order. The later ones name the servers behind a local stub.
	resolverFiles = "/etc/resolv.conf /run/systemd/resolve/resolv.conf /run/NetworkManager/no-stub-resolv.conf"
)

func runObserve(ctx context.Context, t *module.Task, _ *struct{}) (module.Result, error) {
	report, err := ask(ctx, t, reading()+"programs="+host.Quote(neededPrograms)+" modules="+host.Quote(neededModules)+
		" resolvers="+host.Quote(resolverFiles)+"\n"+asset("scripts/observe.sh"), nil)
	if err != nil {
		return module.Result{}, err
	}
	h := readHost(report, time.Now())
	if h.Boot, err = t.Host.Boot(ctx); err != nil {
		return module.Result{}, err
	}
	seen, err := value.FromStruct(h)
	data := value.NewMap("host", seen, "record", nil, "configured", report.Has("configured"))
	if report.Has("record") {
		data.Set("record", strings.ToValidUTF8(report.Get("record"), "?"))
	}
	return module.Result{Data: data}, err
}

// readHost fills in all but the Record and what the connection tells. now is when the report arrived.
func readHost(r remote.Report, now time.Time) facts.Host {
	h := facts.Host{
		MachineID: r.Get("machine-id"), ProductUUID: r.Get("product-uuid"),
		CPUs:   int(number(r.Get("cpus"), 0)),
		Memory: number(r.Get("memory"), 1) << 10, FreeDisk: number(tool.LastLine(r.Get("disk")), 3) << 10,
		Systemd: r.Has("systemd"), Swap: strings.Contains(r.Get("swaps"), "\n"),
		Addresses: readAddresses(r.Get("addresses")), Routes: readRoutes(r.Get("routes")), Ports: readPorts(r.Get("ports")),
		MissingPrograms: r.All("missing-program"), MissingModules: r.All("missing-module"), OtherRuntime: r.Get("other-runtime"),
		Busy: r.Get("busy"), Kubernetes: r.Has("kubernetes"), EtcdData: r.Has("etcd"),
		HAProxy: r.All("haproxy"),
	}
	h.CertificatesExpire, h.AuthoritiesExpire = firstExpiry(r.Get("certificates"), false), firstExpiry(r.Get("certificates"), true)
	for _, name := range r.All("stock") {
		if digest := blob.Digest("sha256:" + name); digest.Check() == nil {
			h.Stock = append(h.Stock, digest)
		}
	}
	h.Backups = r.All("backup")
	uname := r.Get("uname")
	h.Hostname, h.Kernel, h.Arch = field(uname, 1), field(uname, 2), goArch(field(uname, 3))
	h.OS, h.PackageFormat, h.Version = osName(r.Get("os"), field(uname, 0)), r.Get("packages"), field(r.Get("kubelet"), 1)
	h.CgroupVersion, h.Cgroups = readCgroups(r)
	h.Firewall = r.Get("firewall")
	// A glibc host may have musl too.
	if h.Glibc = field(r.Get("glibc"), 1); h.Glibc == "" && r.Has("musl") {
		h.Glibc = facts.NoGlibc
	}
	for file := range strings.FieldsSeq(resolverFiles) {
		if h.ResolvConf == "" && podsCanReach(r.Get(file)) {
			h.ResolvConf = file
		}
	}
	if r.Has("images") {
		h.Images = readImages(r.Get("images"))
	}
	if record, err := facts.ParseRecord(r.Get("record")); err == nil {
		for _, unit := range r.All("stopped") {
			if shouldRun(unit, record.Stage) {
				h.Stopped = append(h.Stopped, unit)
			}
		}
	}
	// BusyBox's date may leave %N as it is.
	seconds, fraction, _ := strings.Cut(r.Get("clock"), ".")
	h.ClockOffset = time.Unix(number(seconds, 0), number(fraction, 0)).Sub(now).Round(time.Millisecond)
	return h
}

// firstExpiry passes over what is not a certificate, since one damaged file must not hide the others.
func firstExpiry(certificates string, onlyAuthorities bool) (first time.Time) {
	for block, rest := pem.Decode([]byte(certificates)); block != nil; block, rest = pem.Decode(rest) {
		if c, err := x509.ParseCertificate(block.Bytes); err == nil && (c.IsCA || !onlyAuthorities) && (first.IsZero() || c.NotAfter.Before(first)) {
			first = c.NotAfter
		}
	}
	return first
}

func shouldRun(unit string, stage facts.Stage) bool {
	return stage == facts.Joined || unit != "kubelet" && stage != facts.Claimed && stage != facts.Resetting
}

func field(text string, n int) string {
	if fields := strings.Fields(text); n < len(fields) {
		return fields[n]
	}
	return ""
}

func number(text string, n int) int64 {
	parsed, _ := strconv.ParseInt(field(text, n), 10, 64)
	return parsed
}

func goArch(machine string) string {
	switch machine {
	case "x86_64":
		return "amd64"
	case "aarch64":
		return "arm64"
	}
	return machine
}

func osName(release, kernel string) string {
	for line := range strings.Lines(release) {
		if name, ok := strings.CutPrefix(line, "PRETTY_NAME="); ok {
			return strings.Trim(name, "\"' \r\n")
		}
	}
	return kernel
}

func readCgroups(r remote.Report) (version int, enabled []string) {
	if r.Has("cgroups2") {
		return 2, strings.Fields(r.Get("cgroups2"))
	}
	for line := range strings.Lines(r.Get("cgroups1")) {
		if field(line, 3) == "1" {
			enabled = append(enabled, field(line, 0))
		}
	}
	return 1, enabled
}

// readImages reads the output of loaded_images.
func readImages(text string) map[string]string {
	images := map[string]string{}
	for line := range strings.Lines(text) {
		images[field(line, 0)] = field(line, 1)
	}
	return images
}
