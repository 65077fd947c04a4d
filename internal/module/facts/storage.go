package facts

import (
	"cmp"
	"fmt"
	"path"
	"strings"

	"kk.dev/kk/internal/value"
)

const deviceFiles = "/sys/block/*/size /sys/block/*/removable /sys/block/*/device/model /sys/block/*/device/vendor " +
	"/sys/block/*/queue/rotational /sys/block/*/queue/scheduler /sys/block/*/queue/logical_block_size /sys/block/*/queue/discard_granularity " +
	"/sys/block/*/*/start /sys/block/*/*/size"

// Each mount is asked apart, so that a dead server costs only its own figures.
const storageScript = `[ ! -r /proc/mounts ] || while read -r device at kind rest; do
case $device in /*|\\*|*:/*) ;; *) continue;; esac
[ "$kind" != none ] || continue
n=$at; case $n in *\\*) n=$(printf "$(printf %s "$n" | sed 's/%/%%/g')");; esac
kk_say mount "$device $at $kind $rest $(kk_soon stat -f -c '%S %s %b %a %c %d' "$n" </dev/null)"
done </proc/mounts
[ ! -d /dev/disk ] || kk_say links "$(stat -c %N /dev/disk/by-id/* /dev/disk/by-uuid/* /dev/disk/by-label/*)"
for n in /sys/block/*/holders/* /sys/block/*/*/holders/*; do [ ! -e "$n" ] || kk_say holder "$n"; done`

var linkKinds = []string{"ids", "uuids", "labels", "masters"}

// deviceLinks holds, for each of linkKinds, the names that lead to each device.
type deviceLinks map[string]*value.Map

func (l deviceLinks) of(device string) *value.Map {
	links := value.NewMap()
	for _, kind := range linkKinds {
		names, _ := l[kind].At(device).(value.List)
		links.Set(kind, append(value.List{}, names...))
	}
	return links
}

func (l deviceLinks) uuid(device string) value.Value {
	if names, _ := l["uuids"].At(device).(value.List); len(names) > 0 {
		return names[0]
	}
	return nil
}

func parseStorage(a *answers, facts *value.Map) {
	links, byKind := deviceLinks{}, value.NewMap()
	for _, kind := range linkKinds {
		links[kind] = value.NewMap()
		byKind.Set(kind, links[kind])
	}
	for line := range strings.Lines(strings.ReplaceAll(a.Get("links"), "'", "")) {
		name, target, _ := strings.Cut(strings.TrimSpace(line), " -> ")
		if known := links[strings.TrimPrefix(path.Dir(name), "/dev/disk/by-")+"s"]; known != nil {
			appendTo(known, path.Base(target), path.Base(name))
		}
	}
	for _, holder := range a.All("holder") {
		appendTo(links["masters"], path.Base(path.Dir(path.Dir(holder))), path.Base(holder))
	}
	devices := value.NewMap()
	for _, folder := range a.foldersWith("/sys/block/*/size") {
		devices.Set(path.Base(folder), describeDisk(a, folder, links))
	}
	mounts := value.List{}
	for _, line := range a.All("mount") {
		if f := strings.Fields(line); len(f) >= 6 {
			mounts = append(mounts, describeMount(f, links))
		}
	}
	facts.Update(value.NewMap("devices", devices, "device_links", byKind, "mounts", mounts))
}

func describeDisk(a *answers, folder string, links deviceLinks) *value.Map {
	// The kernel counts in units of 512 bytes, whatever a sector's size.
	sectorSize := cmp.Or(a.files[folder+"/queue/logical_block_size"], "512")
	extent := func(folder string) *value.Map {
		bytes, own := number(a.files[folder+"/size"])*512, links.of(path.Base(folder))
		return value.NewMap("sectors", bytes/max(number(sectorSize), 1), "size", humanSize(bytes), "links", own, "holders", own.At("masters"))
	}
	partitions := value.NewMap()
	for _, part := range a.foldersWith(folder + "/*/start") {
		partition := extent(part)
		partition.Update(value.NewMap("start", a.files[part+"/start"], "sectorsize", number(sectorSize), "uuid", links.uuid(path.Base(part))))
		partitions.Set(path.Base(part), partition)
	}
	_, scheduler, _ := strings.Cut(a.files[folder+"/queue/scheduler"], "[")
	scheduler, _, _ = strings.Cut(scheduler, "]")
	disk := extent(folder)
	disk.Update(value.NewMap("partitions", partitions, "sectorsize", sectorSize, "scheduler_mode", scheduler,
		"model", a.orNil(folder+"/device/model"), "vendor", a.orNil(folder+"/device/vendor"), "removable", a.orNil(folder+"/removable"),
		"rotational", a.orNil(folder+"/queue/rotational"), "support_discard", a.orNil(folder+"/queue/discard_granularity")))
	return disk
}

func humanSize(bytes int64) string {
	size, unit := float64(bytes), "Bytes"
	for _, prefix := range "KMGTPE" {
		if size >= 1024 {
			size, unit = size/1024, string(prefix)+"B"
		}
	}
	return fmt.Sprintf("%.2f %s", size, unit)
}

var mountEscapes = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)

func describeMount(f []string, links deviceLinks) *value.Map {
	mount := value.NewMap("device", mountEscapes.Replace(f[0]), "mount", mountEscapes.Replace(f[1]), "fstype", f[2], "options", f[3],
		"dump", number(f[4]), "passno", number(f[5]), "uuid", cmp.Or[value.Value](links.uuid(path.Base(f[0])), "N/A"))
	if len(f) == 12 {
		unit, blocks, free, inodes, freeInodes := number(f[6]), number(f[8]), number(f[9]), number(f[10]), number(f[11])
		mount.Update(value.NewMap("size_total", unit*blocks, "size_available", unit*free, "block_size", number(f[7]),
			"block_total", blocks, "block_available", free, "block_used", blocks-free,
			"inode_total", inodes, "inode_available", freeInodes, "inode_used", inodes-freeInodes))
	}
	return mount
}
