package library

import (
	"slices"

	"kk.dev/kk/internal/jinja/py"
)

func setFilters() table {
	operation := func(combine func(a, b []py.Value) []py.Value) *py.Func {
		return onItems("b", func(c *py.Call, items []py.Value) py.Value {
			result := distinct(combine(items, py.Items(c.Arg("b"))))
			// Python's order is arbitrary, but small integers come out ascending, and playbooks lean on that.
			if !slices.ContainsFunc(result, func(v py.Value) bool { return py.TypeName(v) != "int" }) {
				result = py.Sorted(result, identity, false)
			}
			return py.NewList(result)
		})
	}
	return table{
		"union":      operation(func(a, b []py.Value) []py.Value { return slices.Concat(a, b) }),
		"intersect":  operation(func(a, b []py.Value) []py.Value { return among(a, b, true) }),
		"difference": operation(func(a, b []py.Value) []py.Value { return among(a, b, false) }),
		"symmetric_difference": operation(func(a, b []py.Value) []py.Value {
			return slices.Concat(among(a, b, false), among(b, a, false))
		}),
	}
}

func setTests() table {
	return table{
		"subset issubset": onItems("b", func(c *py.Call, items []py.Value) py.Value {
			return among(items, py.Items(c.Arg("b")), false) == nil
		}),
		"superset issuperset": onItems("b", func(c *py.Call, items []py.Value) py.Value {
			return among(py.Items(c.Arg("b")), items, false) == nil
		}),
		"contains": py.Def("value", func(c *py.Call) py.Value { return py.Contains(c.Self, c.Arg("value")) }),
		"in":       py.Def("seq", func(c *py.Call) py.Value { return py.Contains(c.Arg("seq"), c.Self) }),
		"any":      py.Def("", func(c *py.Call) py.Value { return slices.ContainsFunc(py.Iterate(c.Self), py.Truthy) }),
		"all": py.Def("", func(c *py.Call) py.Value {
			return !slices.ContainsFunc(py.Iterate(c.Self), func(v py.Value) bool { return !py.Truthy(v) })
		}),
	}
}

// among returns the items that are in others, or those that are not.
func among(items, others []py.Value, present bool) []py.Value {
	var set py.Set
	for _, other := range others {
		set.Add(other)
	}
	var kept []py.Value
	for _, item := range items {
		if set.Has(item) == present {
			kept = append(kept, item)
		}
	}
	return kept
}

func distinct(items []py.Value) []py.Value { return distinctBy(items, identity) }

func distinctBy(items []py.Value, key func(py.Value) py.Value) []py.Value {
	var seen py.Set
	var kept []py.Value
	for _, item := range items {
		if seen.Add(key(item)) {
			kept = append(kept, item)
		}
	}
	return kept
}
