package library

import (
	"kk.dev/kk/internal/jinja/jmespath"
	"kk.dev/kk/internal/jinja/py"
)

// generalFilters are the commonest of the collection community.general.
func generalFilters() table {
	return table{
		"json_query": py.Def("expr", func(c *py.Call) py.Value { return jmespath.Search(c, py.Text(c.Arg("expr")), c.Self) }),
		"dict_kv":    py.Def("key", func(c *py.Call) py.Value { return py.NewDict(c.Arg("key"), c.Self) }),
		"dict": py.Def("", func(c *py.Call) py.Value {
			return Globals["dict"].Apply(c, nil, py.Args{Positional: []py.Value{c.Self}})
		}),
		"version_sort": onItems("reverse?", func(c *py.Call, items []py.Value) py.Value {
			return py.NewList(py.Sorted(items, func(v py.Value) py.Value { return looseVersion(py.Text(v)) }, c.Flag("reverse")))
		}),
		"groupby_as_dict": py.Def("attribute", func(c *py.Call) py.Value {
			return c.Filter("rekey_on_member", c.Self, py.Args{Positional: []py.Value{c.Arg("attribute")}})
		}),
		"counter": onItems("", func(_ *py.Call, items []py.Value) py.Value {
			counts := py.NewDict()
			for _, item := range items {
				count, _ := counts.At(item).(int64)
				counts.Set(item, count+1)
			}
			return counts
		}),
	}
}
