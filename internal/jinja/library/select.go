package library

import "kk.dev/kk/internal/jinja/py"

// These filters pass undefined items on, so that a later select('defined') or map('default') can deal with them.
func selectFilters() table {
	return table{
		"map":        py.Def("* **", mapItems),
		"select":     py.Def("* **", func(c *py.Call) py.Value { return keep(c, nil, true) }),
		"reject":     py.Def("* **", func(c *py.Call) py.Value { return keep(c, nil, false) }),
		"selectattr": py.Def("attribute * **", func(c *py.Call) py.Value { return keep(c, c.Arg("attribute"), true) }),
		"rejectattr": py.Def("attribute * **", func(c *py.Call) py.Value { return keep(c, c.Arg("attribute"), false) }),
	}
}

// members treats every false input, none included, as empty.
func members(c *py.Call) []py.Value {
	if !py.Truthy(c.Self) {
		return nil
	}
	items := py.Iterate(c.Self)
	c.Spend(len(items))
	return items
}

// delegate splits a call's arguments into the name of a filter or test, and the arguments for that.
func delegate(c *py.Call) (string, py.Args) {
	return py.Text(c.More.Positional[0]), py.Args{Positional: c.More.Positional[1:], Keywords: c.More.Keywords}
}

func mapItems(c *py.Call) py.Value {
	if len(c.More.Positional) == 0 {
		return mapAttribute.Apply(c.Runtime, c.Self, c.More)
	}
	name, args := delegate(c)
	return py.NewList(transform(members(c), func(item py.Value) py.Value { return c.Filter(name, item, args) }))
}

var mapAttribute = py.Def("attribute default?", func(c *py.Call) py.Value {
	return py.NewList(transform(members(c), getter(c.Arg("attribute"), c.Arg("default"))))
})

func keep(c *py.Call, attribute py.Value, wanted bool) py.Value {
	get, test := getter(attribute, nil), identity
	if len(c.More.Positional) > 0 {
		name, args := delegate(c)
		test = func(v py.Value) py.Value { return c.Test(name, v, args) }
	}
	var kept []py.Value
	for _, item := range members(c) {
		if py.Truthy(test(get(item))) == wanted {
			kept = append(kept, item)
		}
	}
	return py.NewList(kept)
}
