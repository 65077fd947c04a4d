package library

import (
	"encoding/hex"
	"maps"
	"math/big"
	"net/netip"
	"slices"
	"strings"

	"kk.dev/kk/internal/jinja/py"
	"kk.dev/kk/internal/suggest"
)

// addressFilters are the commonest of the collection ansible.utils. They give false for what is not an address.
func addressFilters() table {
	ipaddr := func(version int) *py.Func {
		return py.Def("query? version?", func(c *py.Call) py.Value {
			return queryAddresses(c.Self, py.Str(c.Or("query", "")), c.Int("version", version), new(py.Walk))
		})
	}
	return table{
		"ipaddr": ipaddr(0), "ipv4": ipaddr(4), "ipv6": ipaddr(6),
		"ipwrap":   py.Def("", wrapAddresses),
		"ipsubnet": onNetwork("query? index?", subnet),
		"ipmath": py.Def("amount", func(c *py.Call) py.Value {
			n, ok := parseNetwork(c.Self, 0)
			if !ok {
				py.Fail("%s is not an IP address", py.Repr(c.Self))
			}
			sum := offsetAddress(n.Addr(), py.Widen(c.Arg("amount")))
			if !sum.IsValid() {
				py.Fail("the result is outside the range of addresses")
			}
			return sum.String()
		}),
		"nthhost": onNetwork("query", func(c *py.Call, n network) py.Value {
			addr := n.nth(wholeNumber(c.Arg("query")))
			return when(addr.IsValid(), addr.String(), false)
		}),
		"network_in_network": onNetwork("test", func(c *py.Call, n network) py.Value {
			inner, ok := parseNetwork(c.Arg("test"), 0)
			return ok && n.Contains(inner.first()) && n.Contains(inner.last())
		}),
	}
}

func onNetwork(signature string, run func(*py.Call, network) py.Value) *py.Func {
	return py.Def(signature, func(c *py.Call) py.Value {
		if n, ok := parseNetwork(c.Self, 0); ok {
			return run(c, n)
		}
		return false
	})
}

func when(holds bool, result, otherwise py.Value) py.Value {
	if holds {
		return result
	}
	return otherwise
}

func wholeNumber(v py.Value) *big.Int {
	n, ok := py.ParseInt(py.Str(v), 10)
	if !ok {
		py.Fail("%s is not an integer", py.Repr(v))
	}
	return py.Widen(n)
}

func queryAddresses(v py.Value, query string, version int, walk *py.Walk) py.Value {
	if list, ok := asList(v); ok {
		walk.Enter(list.Len())
		defer walk.Leave()
		answers := transform(list.Items(), func(item py.Value) py.Value { return queryAddresses(item, query, version, walk) })
		return py.NewList(slices.DeleteFunc(answers, func(answer py.Value) bool { return !py.Truthy(answer) }))
	}
	n, ok := parseNetwork(v, version)
	if !ok {
		return false
	}
	if answer := addressQueries[query]; answer != nil {
		return answer(n)
	}
	if index, ok := py.ParseInt(query, 10); ok {
		if n.hostBits() == 0 {
			return n.asWritten(n.Addr().String())
		}
		addr := n.nth(py.Widen(index))
		return when(addr.IsValid(), n.withLength(addr.String()), false)
	}
	outer, ok := parseNetwork(query, 0)
	if !ok {
		py.Fail("unknown query %q%s", query, suggest.Hint(query, slices.Collect(maps.Keys(addressQueries))))
	}
	return when(outer.Contains(n.first()) && outer.Contains(n.last()), n.text, nil)
}

// addressQueries give none where they do not apply.
var addressQueries = func() map[string]func(network) py.Value {
	byName := map[string]func(network) py.Value{"": func(n network) py.Value { return n.asWritten(n.Addr().String()) }}
	for names, answer := range map[string]func(network) py.Value{
		"address ip": func(n network) py.Value {
			return when(!n.isBase() || n.hostBits() == 1 || n.version() == 6, n.Addr().String(), nil)
		},
		"address/prefix host/prefix gateway gw router hostnet": func(n network) py.Value {
			return when(n.hostBits() <= 1 || n.Addr() != n.first() && n.Addr() != n.last(), n.String(), false)
		},
		"host": func(n network) py.Value {
			return when(!n.isBase() || n.hostBits() == 1 && n.version() == 4, n.String(), nil)
		},
		"ip/prefix": func(n network) py.Value {
			return when(n.hostBits() == 1 || n.hostBits() > 1 && !n.isBase(), n.String(), nil)
		},
		"ip_netmask": func(n network) py.Value {
			return when(n.hostBits() == 1 || n.hostBits() > 1 && !n.isBase(), n.Addr().String()+" "+n.netmask(), nil)
		},
		"bool":                  func(network) py.Value { return true },
		"broadcast":             func(n network) py.Value { return when(n.hostBits() > 1, n.last().String(), nil) },
		"cidr":                  func(n network) py.Value { return n.String() },
		"net":                   func(n network) py.Value { return when(n.isBase(), n.String(), nil) },
		"subnet network/prefix": func(n network) py.Value { return n.Masked().String() },
		"network network_id":    func(n network) py.Value { return n.first().String() },
		"netmask":               func(n network) py.Value { return n.netmask() },
		"hostmask wildcard":     func(n network) py.Value { return n.hostmask() },
		"network_netmask":       func(n network) py.Value { return n.first().String() + " " + n.netmask() },
		"network_wildcard":      func(n network) py.Value { return n.first().String() + " " + n.hostmask() },
		"prefix":                func(n network) py.Value { return int64(n.Bits()) },
		"size":                  func(n network) py.Value { return py.Narrow(n.size()) },
		"version":               func(n network) py.Value { return int64(n.version()) },
		"type":                  func(n network) py.Value { return when(n.isBase(), "network", "address") },
		"int": func(n network) py.Value {
			return when(n.hasPrefix, n.withLength(numberOf(n.Addr()).String()), py.Narrow(numberOf(n.Addr())))
		},
		"size_usable": func(n network) py.Value {
			return when(n.hostBits() > 1, py.Narrow(new(big.Int).Sub(n.size(), big.NewInt(2))), int64(2*n.hostBits()))
		},
		"first_usable":    usableAddress(func(_, first, _ netip.Addr) netip.Addr { return first }),
		"last_usable":     usableAddress(func(_, _, last netip.Addr) netip.Addr { return last }),
		"next_usable":     usableAddress(func(addr, _, _ netip.Addr) netip.Addr { return addr.Next() }),
		"previous_usable": usableAddress(func(addr, _, _ netip.Addr) netip.Addr { return addr.Prev() }),
		"range_usable": func(n network) py.Value {
			first, last := n.usable()
			return when(n.hostBits() > 0, first.String()+"-"+last.String(), nil)
		},
		"loopback lo": func(n network) py.Value { return when(n.Addr().IsLoopback(), n.text, nil) },
		"link-local":  func(n network) py.Value { return when(n.Addr().IsLinkLocalUnicast(), n.text, nil) },
		"multicast":   func(n network) py.Value { return when(n.Addr().IsMulticast(), n.text, nil) },
		"unicast":     func(n network) py.Value { return when(!n.Addr().IsMulticast(), n.text, nil) },
		"private":     func(n network) py.Value { return when(!n.isGlobal(), n.text, nil) },
		"public":      func(n network) py.Value { return when(n.isGlobal() && !n.Addr().IsMulticast(), n.text, nil) },
		"wrap":        wrapAddress,
		"revdns":      reverseName,
	} {
		for name := range strings.FieldsSeq(names) {
			byName[name] = answer
		}
	}
	return byName
}()

func usableAddress(pick func(addr, first, last netip.Addr) netip.Addr) func(network) py.Value {
	return func(n network) py.Value {
		first, last := n.usable()
		addr := pick(n.Addr(), first, last)
		return when(n.hostBits() > 0 && addr.Compare(first) >= 0 && addr.Compare(last) <= 0, addr.String(), nil)
	}
}

func wrapAddress(n network) py.Value {
	return when(n.version() == 6, n.asWritten("["+n.Addr().String()+"]"), n.text)
}

func wrapAddresses(c *py.Call) py.Value {
	wrap := func(v py.Value) py.Value {
		if n, ok := parseNetwork(v, 0); ok {
			return wrapAddress(n)
		}
		return v
	}
	if list, ok := asList(c.Self); ok {
		return py.NewList(transform(list.Items(), wrap))
	}
	return wrap(c.Self)
}

func reverseName(n network) py.Value {
	parts, zone := strings.Split(n.Addr().String(), "."), ".in-addr.arpa."
	if n.version() == 6 {
		parts, zone = strings.Split(hex.EncodeToString(n.Addr().AsSlice()), ""), ".ip6.arpa."
	}
	slices.Reverse(parts)
	return strings.Join(parts, ".") + zone
}

// subnet gives the network around an address; or counts, or picks one of, the subnets of a network.
func subnet(c *py.Call, n network) py.Value {
	if !c.Flag("query") {
		return n.Masked().String()
	}
	bits := py.Int(py.Narrow(wholeNumber(c.Arg("query"))))
	switch {
	case bits < 0 || bits > n.Addr().BitLen():
		return false
	case n.hostBits() == 0 && c.Arg("index") == nil:
		return netip.PrefixFrom(n.Addr(), bits).Masked().String()
	case n.hostBits() == 0 || bits < n.Bits():
		py.Fail("%s has no subnets of length %d", n.Masked(), bits)
	case c.Arg("index") == nil:
		return powerOfTwo(bits - n.Bits()).String()
	}
	addr := n.nth(new(big.Int).Mul(wholeNumber(c.Arg("index")), powerOfTwo(n.Addr().BitLen()-bits)))
	return when(addr.IsValid(), netip.PrefixFrom(addr, bits).String(), false)
}
