package facts

import (
	"cmp"
	"fmt"
	"strings"

	"kk.dev/kk/internal/value"
)

const dmi = "/sys/devices/virtual/dmi/id/"

func hardware() collector {
	return collector{
		name: "hardware", needs: []string{"platform"}, aliases: "processor processor_cores processor_count mounts devices",
		files: "/proc/cpuinfo /proc/meminfo /proc/uptime " + dmi + "bios_* " + dmi + "board_* " + dmi + "chassis_* " + dmi + "product_* " + dmi + "sys_vendor " + deviceFiles,
		script: `kk_say nproc "$(unset OMP_NUM_THREADS; nproc)"
[ ! -d /System/Library ] || kk_say sysctl "$(sysctl hw.memsize hw.physicalcpu hw.logicalcpu hw.model machdep.cpu.brand_string)"
` + storageScript,
		parse: func(a *answers, facts *value.Map) {
			if a.isMac() {
				sysctl := pairs(a.Get("sysctl"), ":")
				facts.Update(value.NewMap("memtotal_mb", number(sysctl["hw.memsize"])>>20, "model", sysctl["hw.model"], "product_name", sysctl["hw.model"],
					"processor", sysctl["machdep.cpu.brand_string"], "processor_cores", sysctl["hw.physicalcpu"], "processor_vcpus", sysctl["hw.logicalcpu"]))
				return
			}
			for _, parse := range []func(*answers, *value.Map){parseProcessors, parseMemory, parseFirmware, parseStorage} {
				parse(a, facts)
			}
			seconds, _, _ := strings.Cut(a.files["/proc/uptime"], ".")
			facts.Set("uptime_seconds", number(seconds))
		},
	}
}

func parseProcessors(a *answers, facts *value.Map) {
	listed, sockets, count := value.List{}, map[string]bool{}, int64(0)
	for line := range strings.Lines(a.files["/proc/cpuinfo"]) {
		key, text, _ := strings.Cut(line, ":")
		switch key, text = strings.TrimSpace(key), strings.TrimSpace(text); key {
		case "processor":
			listed, count = append(listed, text), count+1
		case "vendor_id", "model name", "Processor", "cpu", "Vendor":
			listed = append(listed, text)
		case "physical id":
			sockets[text] = true
		}
	}
	first := pairs(a.files["/proc/cpuinfo"], ":")
	count = cmp.Or(count, number(first["# processors"]))
	// Without a topology, each processor counts as a socket of its own.
	cores := max(number(first["cpu cores"]), 1)
	facts.Update(value.NewMap("processor", listed, "processor_count", cmp.Or(int64(len(sockets)), count), "processor_cores", cores,
		"processor_threads_per_core", max(number(first["siblings"])/cores, 1), "processor_vcpus", count,
		"processor_nproc", cmp.Or(number(a.Get("nproc")), count)))
	if flags, ok := first["flags"]; ok {
		facts.Set("flags", strings.Fields(flags))
	}
}

func parseMemory(a *answers, facts *value.Map) {
	info := pairs(a.files["/proc/meminfo"], ":")
	mb := func(key string) int64 { return number(info[key]) / 1024 }
	total, free, swap, swapFree := mb("MemTotal"), mb("MemFree"), mb("SwapTotal"), mb("SwapFree")
	reclaimable := free + mb("Cached") + mb("Buffers")
	facts.Update(value.NewMap("memtotal_mb", total, "memfree_mb", free, "swaptotal_mb", swap, "swapfree_mb", swapFree, "memory_mb", value.NewMap(
		"real", value.NewMap("total", total, "used", total-free, "free", free),
		"nocache", value.NewMap("free", reclaimable, "used", total-reclaimable),
		"swap", value.NewMap("total", swap, "free", swapFree, "used", swap-swapFree, "cached", mb("SwapCached")))))
}

// formFactors holds the commonest of SMBIOS's chassis types.
var formFactors = map[string]string{
	"1": "Other", "2": "Unknown", "3": "Desktop", "6": "Mini Tower", "7": "Tower", "8": "Portable", "9": "Laptop", "10": "Notebook",
	"17": "Main Server Chassis", "23": "Rack Mount Chassis", "25": "Multi-system", "28": "Blade", "35": "Mini PC",
}

func parseFirmware(a *answers, facts *value.Map) {
	for name := range strings.FieldsSeq(`bios_date bios_vendor bios_version board_asset_tag board_name board_serial board_vendor board_version
		chassis_asset_tag chassis_serial chassis_vendor chassis_version product_name product_serial product_uuid product_version`) {
		facts.Set(name, cmp.Or(a.files[dmi+name], "NA"))
	}
	form := "NA"
	if kind := a.files[dmi+"chassis_type"]; kind != "" {
		form = cmp.Or(formFactors[kind], fmt.Sprintf("unknown (%s)", kind))
	}
	facts.Update(value.NewMap("system_vendor", cmp.Or(a.files[dmi+"sys_vendor"], "NA"), "form_factor", form))
}
