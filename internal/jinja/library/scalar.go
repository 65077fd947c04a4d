package library

import (
	"fmt"
	"slices"
	"strings"

	"kk.dev/kk/internal/jinja/py"
)

func scalarFilters() table {
	return table{
		"default d":    py.Def("default_value? boolean?", orDefault).TakingMarkers(),
		"mandatory":    py.Def("msg?", mandatory).TakingMarkers(),
		"ternary":      py.Def("true_val false_val none_val?", ternary).TakingMarkers(),
		"type_debug":   py.Def("", func(c *py.Call) py.Value { return py.TypeName(c.Self) }).TakingMarkers(),
		"bool":         py.Def("", toBool),
		"string safe":  onStr("", func(_ *py.Call, s string) py.Value { return s }),
		"length count": py.Def("", func(c *py.Call) py.Value { return py.Len(c.Self) }),
		"attr": py.Def("name", func(c *py.Call) py.Value {
			if found, ok := py.Attribute(c.Self, py.Text(c.Arg("name"))); ok {
				return found
			}
			return &py.Marker{Owner: c.Self, Key: c.Arg("name")}
		}),
	}
}

func orDefault(c *py.Call) py.Value {
	whenFalse, ok := py.Defined(c.Or("boolean", false)).(bool)
	if !ok {
		py.Fail("the second argument must be true or false, not %s", py.TypeName(c.Arg("boolean")))
	}
	if py.IsUndefined(c.Self) || whenFalse && !py.Truthy(c.Self) {
		return c.Or("default_value", "")
	}
	return c.Self
}

func mandatory(c *py.Call) py.Value {
	if !py.IsUndefined(c.Self) {
		return c.Self
	}
	if c.Arg("msg") != nil {
		return py.Fail("%s", py.Str(c.Arg("msg")))
	}
	name, _ := c.Self.(*py.Marker).Key.(string)
	return py.Fail("Mandatory variable %s not defined", py.Repr(name))
}

func ternary(c *py.Call) py.Value {
	switch {
	case c.Self == nil && c.Arg("none_val") != nil:
		return c.Arg("none_val")
	case py.Truthy(c.Self):
		return c.Arg("true_val")
	}
	return c.Arg("false_val")
}

func toBool(c *py.Call) py.Value {
	word := ""
	switch c.Self.(type) {
	case bool:
		return c.Self
	case string, int64:
		word = strings.ToLower(py.Str(c.Self))
	}
	if i := slices.Index([]string{"yes", "on", "true", "1", "no", "off", "false", "0"}, word); i >= 0 {
		return i < 4
	}
	truth := c.Self == 1.0
	c.Warn(fmt.Sprintf("the bool filter took a %s that is not yes, on, true, 1, no, off, false or 0 to be %t", py.TypeName(c.Self), truth))
	return truth
}
