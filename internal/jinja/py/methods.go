package py

import (
	"math"
	"math/big"
	"slices"
)

var stringMethods, listMethods, dictMethods, intMethods, floatMethods map[string]*Func

// The tables are filled here because str.format looks methods up, which makes a cycle.
func init() {
	stringMethods, listMethods, dictMethods = defineStringMethods(), defineListMethods(), defineDictMethods()
	intMethods = map[string]*Func{
		"bit_length": Def("", func(c *Call) Value { return Widen(c.Self).BitLen() }),
		"__and__":    bitwise((*big.Int).And),
		"__or__":     bitwise((*big.Int).Or),
		"__xor__":    bitwise((*big.Int).Xor),
		"__lshift__": bitwise(func(z, x, y *big.Int) *big.Int { return z.Lsh(x, shift(y)) }),
		"__rshift__": bitwise(func(z, x, y *big.Int) *big.Int { return z.Rsh(x, shift(y)) }),
	}
	floatMethods = map[string]*Func{
		"is_integer": Def("", func(c *Call) Value { return math.Mod(Float(c.Self), 1) == 0 }),
	}
}

func bitwise(op func(z, x, y *big.Int) *big.Int) *Func {
	return Def("other", func(c *Call) Value { return Narrow(op(new(big.Int), Widen(c.Self), Widen(c.Arg("other")))) })
}

func shift(n *big.Int) uint {
	if !n.IsUint64() || n.Uint64() > maxIntBits {
		Fail("cannot shift by %s bits", n)
	}
	return uint(n.Uint64())
}

func onList(signature string, run func(*Call, *Seq) Value) *Func {
	return Def(signature, func(c *Call) Value { return run(c, c.Self.(*Seq)) })
}

func changeList(signature string, change func(*Call, *Seq)) *Func {
	return onList(signature, func(c *Call, s *Seq) Value {
		change(c, s)
		return nil
	})
}

func defineListMethods() map[string]*Func {
	return map[string]*Func{
		"append": changeList("item", func(c *Call, s *Seq) { s.append(c.Arg("item")) }),
		"extend": changeList("items", func(c *Call, s *Seq) { s.append(Items(c.Arg("items"))...) }),
		"clear":  changeList("", func(_ *Call, s *Seq) { s.splice(0, s.Len()) }),
		"insert": changeList("index item", func(c *Call, s *Seq) {
			c.Spend(s.Len() / 8)
			i := bound(c.Arg("index"), 0, 0, s.Len())
			s.splice(i, i, c.Arg("item"))
		}),
		"remove": changeList("item", func(c *Call, s *Seq) {
			i := indexOf(c, s, 0, s.Len())
			s.splice(i, i+1)
		}),
		"reverse": changeList("", func(c *Call, s *Seq) {
			c.Spend(s.Len())
			s.items = cut(s.Items(), nil, nil, int64(-1))
		}),
		"sort": changeList("reverse?", func(c *Call, s *Seq) {
			c.Spend(s.Len())
			s.items = Sorted(s.Items(), func(v Value) Value { return v }, c.Flag("reverse"))
		}),
		"pop": onList("index?", func(c *Call, s *Seq) Value {
			i, ok := position(c.Int("index", -1), s.Len())
			if !ok {
				Fail("the list has no item %d", c.Int("index", -1))
			}
			c.Spend(s.Len() / 8)
			item := s.At(i)
			s.splice(i, i+1)
			return item
		}),
		"copy": onList("", func(_ *Call, s *Seq) Value { return NewList(s.Items()) }),
		"index": onList("item start? stop?", func(c *Call, s *Seq) Value {
			return indexOf(c, s, bound(c.Arg("start"), 0, 0, s.Len()), bound(c.Arg("stop"), s.Len(), 0, s.Len()))
		}),
		"count": onList("item", func(c *Call, s *Seq) Value {
			c.Spend(s.Len())
			count := 0
			for _, item := range s.Items() {
				if Equal(item, c.Arg("item")) {
					count++
				}
			}
			return count
		}),
	}
}

func indexOf(c *Call, s *Seq, start, stop int) int {
	c.Spend(s.Len() / 8)
	wanted := c.Arg("item")
	i := slices.IndexFunc(s.Items()[start:max(start, stop)], func(item Value) bool { return Equal(item, wanted) })
	if i < 0 {
		Fail("%s is not in the list", Repr(wanted))
	}
	return start + i
}

// Sorted is Python's sorted: stable, also in reverse.
func Sorted(items []Value, key func(Value) Value, reverse bool) []Value {
	type keyed struct{ key, item Value }
	pairs := make([]keyed, len(items))
	for i, item := range items {
		pairs[i] = keyed{key(item), item}
	}
	slices.SortStableFunc(pairs, func(a, b keyed) int {
		if reverse {
			a, b = b, a
		}
		return Order(a.key, b.key)
	})
	sorted := make([]Value, len(items))
	for i, pair := range pairs {
		sorted[i] = pair.item
	}
	return sorted
}

func onDict(signature string, run func(*Call, *Dict) Value) *Func {
	return Def(signature, func(c *Call) Value { return run(c, c.Self.(*Dict)) })
}

func defineDictMethods() map[string]*Func {
	return map[string]*Func{
		"keys":   onDict("", func(_ *Call, d *Dict) Value { return NewList(d.Keys()) }),
		"values": onDict("", func(_ *Call, d *Dict) Value { return NewList(d.Values()) }),
		"items":  onDict("", func(_ *Call, d *Dict) Value { return NewList(d.Pairs()) }),
		"copy":   onDict("", func(_ *Call, d *Dict) Value { return d.Copy() }),
		"get": onDict("key default?", func(c *Call, d *Dict) Value {
			if item, found := d.Get(c.Arg("key")); found {
				return item
			}
			return c.Arg("default")
		}),
		"setdefault": onDict("key default?", func(c *Call, d *Dict) Value {
			if !d.Has(c.Arg("key")) {
				d.Set(c.Arg("key"), c.Arg("default"))
			}
			return d.At(c.Arg("key"))
		}),
		"update": onDict("* **", func(c *Call, d *Dict) Value {
			d.Update(c.More)
			return nil
		}),
		"clear": onDict("", func(_ *Call, d *Dict) Value {
			*d = Dict{}
			return nil
		}),
		"pop": onDict("key default?", func(c *Call, d *Dict) Value {
			item, found := d.Get(c.Arg("key"))
			if !found && !c.Given("default") {
				Fail("the dictionary has no key %s", Repr(c.Arg("key")))
			} else if !found {
				return c.Arg("default")
			}
			c.Spend(d.Len())
			d.Delete(c.Arg("key"))
			return item
		}),
		"popitem": onDict("", func(c *Call, d *Dict) Value {
			keys := d.Keys()
			if len(keys) == 0 {
				Fail("the dictionary is empty")
			}
			c.Spend(len(keys))
			key := keys[len(keys)-1]
			defer d.Delete(key)
			return NewTuple(key, d.At(key))
		}),
	}
}
