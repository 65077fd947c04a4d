package library

import (
	"net/netip"

	"kk.dev/kk/internal/jinja/py"
)

// addressTests are those of the collection ansible.utils. Unlike its filters, they
// take no bare number, and no network whose host bits are set.
func addressTests() table {
	test := func(bits int, orNetwork bool) *py.Func {
		return onStr("", func(_ *py.Call, text string) py.Value {
			addr, err := netip.ParseAddr(text)
			if n, ok := parseNetwork(text, 0); orNetwork && ok && n.text == text && n.Masked() == n.Prefix {
				addr, err = n.Addr(), nil
			}
			return err == nil && (bits == 0 || addr.BitLen() == bits)
		})
	}
	return table{
		"ansible.utils.ip": test(0, true), "ansible.utils.ipv4": test(32, true), "ansible.utils.ipv6": test(128, true),
		"ansible.utils.ip_address": test(0, false), "ansible.utils.ipv4_address": test(32, false), "ansible.utils.ipv6_address": test(128, false),
	}
}
