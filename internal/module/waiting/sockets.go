package waiting

import (
	"encoding/hex"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"kk.dev/kk/internal/module/tool"
)

// tcpStates are in the order of the kernel's numbers, from 1.
var tcpStates = []string{
	"ESTABLISHED", "SYN_SENT", "SYN_RECV", "FIN_WAIT1", "FIN_WAIT2", "TIME_WAIT", "CLOSE", "CLOSE_WAIT", "LAST_ACK", "LISTEN", "CLOSING",
}

// connectionFilter picks the connections that keep a port from being drained.
type connectionFilter struct {
	port           int
	local, exclude []netip.Addr
	states         []string
}

// count reads the text of /proc/net/tcp and tcp6.
func (f connectionFilter) count(table string) int {
	anyLocal := slices.ContainsFunc(f.local, netip.Addr.IsUnspecified)
	n := 0
	for _, line := range tool.Lines(table) {
		fields := strings.Fields(line)
		if len(fields) < 4 {
			continue
		}
		local, port := kernelAddress(fields[1])
		peer, _ := kernelAddress(fields[2])
		state, _ := strconv.ParseUint(fields[3], 16, 8)
		if port == f.port && state >= 1 && int(state) <= len(tcpStates) && slices.Contains(f.states, tcpStates[state-1]) &&
			(anyLocal || slices.Contains(f.local, local)) && !slices.Contains(f.exclude, peer) {
			n++
		}
	}
	return n
}

// kernelAddress decodes ADDRESS:PORT, where the address is little-endian words in hexadecimal.
func kernelAddress(text string) (netip.Addr, int) {
	addressText, portText, _ := strings.Cut(text, ":")
	raw, _ := hex.DecodeString(addressText)
	for word := range slices.Chunk(raw, 4) {
		slices.Reverse(word)
	}
	address, _ := netip.AddrFromSlice(raw)
	port, _ := strconv.ParseUint(portText, 16, 16)
	return address.Unmap(), int(port)
}
