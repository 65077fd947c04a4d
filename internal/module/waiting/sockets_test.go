package waiting

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCountConnections(t *testing.T) {
	const table = `  sl  local_address rem_address   st
   0: 00000000:0016 00000000:0000 0A
   1: 0B004D0A:0016 01004D0A:D431 01
   2: 0100007F:0016 0100007F:D432 06
   3: 0100007F:0050 0100007F:D433 01
   0: 0000000000000000FFFF00000B004D0A:0016 0000000000000000FFFF000002004D0A:D434 01
`
	one := func(address string) []netip.Addr { return []netip.Addr{netip.MustParseAddr(address)} }
	states := []string{"ESTABLISHED", "TIME_WAIT"}
	require.Equal(t, 3, connectionFilter{22, one("0.0.0.0"), nil, states}.count(table))
	require.Equal(t, 2, connectionFilter{22, one("10.77.0.11"), nil, states}.count(table))
	require.Equal(t, 1, connectionFilter{22, one("10.77.0.11"), one("10.77.0.2"), states}.count(table))
	require.Equal(t, 0, connectionFilter{22, one("127.0.0.1"), nil, states[:1]}.count(table))
}
