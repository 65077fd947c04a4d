package facts

import (
	"cmp"
	"net"
	"net/netip"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"kk.dev/kk/internal/value"
)

// The route look-ups ask the kernel's table about the addresses that Ansible asks about. Nothing is sent.
const networkScript = `if kk_has ip; then n=ip; elif kk_has busybox; then n='busybox ip'; else n=; fi
if [ -n "$n" ]; then
kk_say addresses "$($n -o addr)"
kk_say route4 "$($n -4 route get 8.8.8.8)"; kk_say route6 "$($n -6 route get 2404:6800:400a:800::1012)"
elif [ -d /System/Library ]; then kk_say ifconfig "$(ifconfig)"; kk_say route4 "$(route -n get default)"; fi
for n in /sys/class/net/*/brif/*; do [ ! -e "$n" ] || kk_say port "$n"; done`

func network() collector {
	c := collector{name: "network", needs: []string{"platform", "distribution"}, script: networkScript, parse: parseNetwork,
		aliases: "interfaces default_ipv4 default_ipv6 all_ipv4_addresses all_ipv6_addresses"}
	for name := range strings.FieldsSeq("mtu address type flags operstate speed bridge/stp_state bonding/slaves") {
		c.files += " /sys/class/net/*/" + name
	}
	return c
}

// interfaces gathers the facts of each network interface.
type interfaces struct {
	byName     *value.Map
	all4, all6 []string
}

func (n *interfaces) get(name string) *value.Map {
	// An alias such as eth0:1 becomes eth0_1.
	name = strings.ReplaceAll(name, ":", "_")
	if !n.byName.Has(name) {
		n.byName.Set(name, value.NewMap())
	}
	found, _ := n.byName.At(name).(*value.Map)
	return found
}

func parseNetwork(a *answers, facts *value.Map) {
	n := &interfaces{byName: value.NewMap()}
	for _, folder := range a.foldersWith("/sys/class/net/*/mtu") {
		n.get(path.Base(folder)).Update(describeLink(a, folder))
	}
	route4 := strings.Fields(a.Get("route4"))
	switch {
	case a.Has("addresses"):
		for line := range strings.Lines(a.Get("addresses")) {
			line, _, _ = strings.Cut(line, `\`)
			n.addAddress(strings.Fields(line))
		}
	case a.Has("ifconfig"):
		n.readIfconfig(a.Get("ifconfig"))
		route4 = []string{"dev", after(route4, "interface:"), "via", after(route4, "gateway:")}
	default:
		a.warnings = append(a.warnings, "the host has no ip program, so its addresses are not among the facts")
	}
	for name, described := range n.byName.All() {
		// An interface called env or user_id must not stand in for that fact.
		if !facts.Has(name) && !steersConnection.MatchString(value.String(name)) {
			facts.Set(name, described)
		}
	}
	facts.Update(value.NewMap("interfaces", n.byName.Names(), "all_ipv4_addresses", n.all4, "all_ipv6_addresses", n.all6,
		"default_ipv4", n.defaultRoute(route4, "ipv4"), "default_ipv6", n.defaultRoute(strings.Fields(a.Get("route6")), "ipv6")))
}

// steersConnection matches the names that, as ansible_NAME, would let a host say how and where kk logs in.
var steersConnection = regexp.MustCompile(`^(connection|host|port|user|password|timeout|managed|become|(become|ssh|sudo|shell|private)[-_].*)$`)

var linkTypes = map[string]string{"1": "ether", "32": "infiniband", "512": "ppp", "772": "loopback", "65534": "tunnel"}

func describeLink(a *answers, folder string) *value.Map {
	const promiscuous = 0x100
	flags, _ := strconv.ParseUint(a.files[folder+"/flags"], 0, 32)
	link := value.NewMap("device", path.Base(folder), "mtu", number(a.files[folder+"/mtu"]), "active", a.files[folder+"/operstate"] != "down",
		"type", cmp.Or(linkTypes[a.files[folder+"/type"]], "unknown"), "promisc", flags&promiscuous != 0)
	if mac := a.files[folder+"/address"]; strings.Trim(mac, "0:") != "" {
		link.Set("macaddress", mac)
	}
	if speed := a.files[folder+"/speed"]; speed != "" {
		link.Set("speed", number(speed))
	}
	if stp, isBridge := a.files[folder+"/bridge/stp_state"]; isBridge {
		link.Update(value.NewMap("type", "bridge", "stp", stp == "1", "interfaces", value.List{}))
		for _, port := range a.All("port") {
			if path.Dir(port) == folder+"/brif" {
				appendTo(link, "interfaces", path.Base(port))
			}
		}
	}
	if members, isBond := a.files[folder+"/bonding/slaves"]; isBond {
		link.Update(value.NewMap("type", "bonding", "slaves", strings.Fields(members)))
	}
	return link
}

// addAddress reads the words of one line of `ip -o addr`.
func (n *interfaces) addAddress(words []string) {
	if len(words) < 4 || words[2] != "inet" && words[2] != "inet6" {
		return
	}
	device := words[1]
	address, length, hasLength := strings.Cut(words[3], "/")
	if !hasLength {
		_, length, _ = strings.Cut(after(words, "peer"), "/")
	}
	if words[2] == "inet6" {
		appendTo(n.get(device), "ipv6", value.NewMap("address", address, "prefix", cmp.Or(length, "128"), "scope", after(words, "scope")))
		if address != "::1" {
			n.all6 = append(n.all6, address)
		}
		return
	}
	prefix, err := netip.ParsePrefix(address + "/" + cmp.Or(length, "32"))
	if err != nil {
		return
	}
	described := value.NewMap("address", address, "broadcast", after(words, "brd"), "netmask", net.IP(net.CIDRMask(prefix.Bits(), 32)).String(),
		"network", prefix.Masked().Addr().String(), "prefix", strconv.Itoa(prefix.Bits()))
	owner := device
	if label := words[len(words)-1]; strings.HasPrefix(label, device+":") {
		owner = label
	}
	if n.get(owner).Has("ipv4") || slices.Contains(words, "secondary") {
		appendTo(n.get(device), "ipv4_secondaries", described)
	}
	if !n.get(owner).Has("ipv4") {
		n.get(owner).Set("ipv4", described)
	}
	if !prefix.Addr().IsLoopback() {
		n.all4 = append(n.all4, address)
	}
}

// readIfconfig reads macOS's ifconfig, and hands on its addresses in the words of ip.
func (n *interfaces) readIfconfig(text string) {
	device := ""
	for line := range strings.Lines(text) {
		switch words := strings.Fields(line); {
		case len(words) < 2:
		case line[0] != '\t' && line[0] != ' ':
			device = strings.TrimSuffix(words[0], ":")
			n.get(device).Update(value.NewMap("device", device, "mtu", number(after(words, "mtu"))))
		case words[0] == "ether":
			n.get(device).Update(value.NewMap("macaddress", words[1], "type", "ether"))
		case words[0] == "inet":
			mask, _ := strconv.ParseUint(after(words, "netmask"), 0, 32)
			length := strings.Count(strconv.FormatUint(mask, 2), "1")
			n.addAddress([]string{"", device, "inet", words[1] + "/" + strconv.Itoa(length), "brd", after(words, "broadcast"), device})
		}
	}
}

func (n *interfaces) defaultRoute(route []string, family string) *value.Map {
	described := value.NewMap()
	device, source := after(route, "dev"), after(route, "src")
	link, _ := n.byName.At(device).(*value.Map)
	if link == nil || link.At("type") == "loopback" && family == "ipv6" {
		return described
	}
	if described.Set("interface", device); source != "" {
		described.Set("address", source)
	}
	if gateway := after(route, "via"); gateway != "" {
		described.Set("gateway", gateway)
	}
	addresses, _ := cmp.Or[value.Value](link.At(family+"_secondaries"), link.At(family)).(value.List)
	for _, each := range append(value.List{link.At(family)}, addresses...) {
		if address, ok := each.(*value.Map); ok && (address.At("address") == source || source == "") {
			described.Update(address)
			break
		}
	}
	described.Update(value.NewMap("macaddress", cmp.Or[value.Value](link.At("macaddress"), ""), "mtu", link.At("mtu"), "type", link.At("type")))
	if family == "ipv4" {
		described.Set("alias", device)
	}
	return described
}
