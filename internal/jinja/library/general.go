package library

import "kk.dev/kk/internal/jinja/py"

// generalFilters are the commonest of the collection community.general.
func generalFilters() table {
	return table{
		"dict_kv": py.Def("key", func(c *py.Call) py.Value { return py.NewDict(c.Arg("key"), c.Self) }),
		"dict": py.Def("", func(c *py.Call) py.Value {
			return Globals["dict"].Apply(c, nil, py.Args{Positional: []py.Value{c.Self}})
		}),
		"version_sort": onItems("reverse?", func(c *py.Call, items []py.Value) py.Value {
			return py.NewList(py.Sorted(items, func(v py.Value) py.Value { return looseVersion(py.Text(v)) }, c.Flag("reverse")))
		}),
	}
}

func addressFilters() table { return nil }
