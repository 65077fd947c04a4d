package library

import (
	"math/big"
	"net"
	"net/netip"
	"strconv"
	"strings"

	"kk.dev/kk/internal/jinja/py"
)

// network is an address with a prefix length, which is the whole address if none was written.
type network struct {
	netip.Prefix
	hasPrefix bool
	// text is how it was written, unless that was as a number.
	text string
}

// parseNetwork accepts an address, or its number, with an optional prefix length or netmask.
func parseNetwork(v py.Value, version int) (network, bool) {
	if _, isText := v.(string); !isText && py.TypeName(v) != "int" || !py.Truthy(v) {
		return network{}, false
	}
	n := network{text: py.Str(v)}
	host, mask, hasPrefix := strings.Cut(n.text, "/")
	addr, err := netip.ParseAddr(host)
	if number, ok := new(big.Int).SetString(host, 10); ok && err != nil {
		if addr = addressAt(number, 32); !addr.IsValid() || version == 6 {
			addr = addressAt(number, 128)
		}
	}
	bits := addr.BitLen()
	if length, err := strconv.ParseUint(mask, 10, 8); err == nil {
		bits = int(length)
	} else if netmask, err := netip.ParseAddr(mask); err == nil && netmask.BitLen() == bits {
		if ones, size := net.IPMask(netmask.AsSlice()).Size(); size > 0 {
			bits = ones
		} else {
			return n, false
		}
	} else if hasPrefix {
		return n, false
	}
	if n.Prefix, n.hasPrefix = netip.PrefixFrom(addr, bits), hasPrefix; err != nil {
		n.text = n.String()
	}
	return n, n.IsValid() && addr.Zone() == "" && (version == 0 || version == n.version())
}

// addressAt returns the address of that many bits that has a number. It is not valid if there is none.
func addressAt(number *big.Int, bits int) netip.Addr {
	if number.Sign() < 0 || number.BitLen() > bits {
		return netip.Addr{}
	}
	addr, _ := netip.AddrFromSlice(number.FillBytes(make([]byte, bits/8)))
	return addr
}

func numberOf(addr netip.Addr) *big.Int { return new(big.Int).SetBytes(addr.AsSlice()) }

func offsetAddress(addr netip.Addr, by *big.Int) netip.Addr {
	return addressAt(new(big.Int).Add(numberOf(addr), by), addr.BitLen())
}

func powerOfTwo(n int) *big.Int { return new(big.Int).Lsh(big.NewInt(1), uint(n)) }

func (n network) version() int {
	if n.Addr().Is4() {
		return 4
	}
	return 6
}

func (n network) hostBits() int { return n.Addr().BitLen() - n.Bits() }

func (n network) size() *big.Int { return powerOfTwo(n.hostBits()) }

func (n network) first() netip.Addr { return n.Masked().Addr() }

func (n network) last() netip.Addr { return n.nth(big.NewInt(-1)) }

// nth counts addresses from the start of the network, or if negative from its end.
func (n network) nth(i *big.Int) netip.Addr {
	if i.Sign() < 0 {
		i = new(big.Int).Add(i, n.size())
	}
	if addr := offsetAddress(n.first(), i); n.Contains(addr) {
		return addr
	}
	return netip.Addr{}
}

// isBase reports whether the address names a network of several, rather than a host in it.
func (n network) isBase() bool { return n.hostBits() > 0 && n.Addr() == n.first() }

func (n network) netmask() string {
	return addressOf(net.CIDRMask(n.Bits(), n.Addr().BitLen())).String()
}

func (n network) hostmask() string {
	return addressAt(new(big.Int).Sub(n.size(), big.NewInt(1)), n.Addr().BitLen()).String()
}

func addressOf(bytes []byte) netip.Addr {
	addr, _ := netip.AddrFromSlice(bytes)
	return addr
}

// usable returns the first and last addresses that hosts may have.
func (n network) usable() (first, last netip.Addr) {
	if !n.hasPrefix {
		py.Fail("%s is not a network: it has no prefix length", n.text)
	}
	if n.hostBits() <= 1 {
		return n.first(), n.last()
	}
	return n.first().Next(), n.last().Prev()
}

func (n network) withLength(addr string) string { return addr + "/" + strconv.Itoa(n.Bits()) }

// asWritten gives an address the prefix length only if n had one.
func (n network) asWritten(addr string) string {
	if n.hasPrefix {
		return n.withLength(addr)
	}
	return addr
}

// isGlobal follows IANA's registries of special-purpose addresses.
func (n network) isGlobal() bool {
	const special = "0.0.0.0/8 100.64.0.0/10 192.0.0.0/24 192.0.2.0/24 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 240.0.0.0/4 " +
		"::/128 ::ffff:0:0/96 64:ff9b:1::/48 100::/64 2001::/23 2001:db8::/32"
	addr := n.Addr()
	for prefix := range strings.FieldsSeq(special) {
		if netip.MustParsePrefix(prefix).Contains(addr) {
			return false
		}
	}
	return !addr.IsPrivate() && !addr.IsLoopback() && !addr.IsLinkLocalUnicast()
}
