//go:build e2e

package e2e

import (
	"net"
	"regexp"
	"strings"
	"sync"

	"github.com/stretchr/testify/require"
	"golang.org/x/net/dns/dnsmessage"
)

// watchBorder records what hosts and kk send towards the outside, and the names that hosts look up.
// The function that it returns requires that there was nothing.
func (r *clusterRig) watchBorder() (requireQuiet func()) {
	// decoy is the lab's own, but the rules take it for outside. It proves that they can see.
	const decoy = "192.0.2.1"
	r.local("ip", "address", "add", decoy+"/32", "dev", "lo")
	r.local("ip", "route", "add", "default", "dev", "br0")
	r.local(tool(r.t, "nft"), "-f", r.Write("border.nft", `table ip border {
		set outside { type ipv4_addr; flags dynamic; }
		chain check { ip daddr != { 10.0.0.0/8, 127.0.0.0/8, 224.0.0.0/4 } add @outside { ip daddr } drop; }
		chain hosts { type filter hook prerouting priority -300; jump check; }
		chain operator { type filter hook output priority -300; jump check; }
	}`))

	var (
		resolver net.PacketConn
		mu       sync.Mutex
		names    []string
	)
	require.NoError(r.t, r.Inside(func() (err error) {
		resolver, err = net.ListenPacket("udp", "10.77.0.1:53")
		return err
	}))
	r.t.Cleanup(func() { resolver.Close() })
	go func() {
		for packet := make([]byte, 4096); ; {
			n, from, err := resolver.ReadFrom(packet)
			if err != nil {
				return
			}
			var message dnsmessage.Message
			if message.Unpack(packet[:n]) != nil || len(message.Questions) != 1 {
				continue
			}
			// CoreDNS asks for a random name's HINFO, to find loops. Single labels and reverse names are the site's own.
			const hinfo = 13
			name := strings.TrimSuffix(message.Questions[0].Name.String(), ".")
			if message.Questions[0].Type != hinfo && strings.Contains(name, ".") && !strings.HasSuffix(name, ".arpa") {
				mu.Lock()
				names = append(names, name)
				mu.Unlock()
			}
			message.Response, message.RCode = true, dnsmessage.RCodeNameError
			if answer, err := message.Pack(); err == nil {
				_, _ = resolver.WriteTo(answer, from)
			}
		}
	}()

	return func() {
		r.t.Helper()
		r.SSH(1, "bash -c 'echo >/dev/udp/"+decoy+"/9'; getent hosts decoy.invalid || true")
		require.Equal(r.t, []string{decoy}, regexp.MustCompile(`\d+\.\d+\.\d+\.\d+`).FindAllString(r.local("nft", "list", "set", "ip", "border", "outside"), -1))
		mu.Lock()
		defer mu.Unlock()
		require.NotEmpty(r.t, names)
		for _, name := range names {
			require.Equal(r.t, "decoy.invalid", name)
		}
	}
}
