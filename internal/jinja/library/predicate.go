package library

import (
	"slices"
	"strings"

	"kk.dev/kk/internal/jinja/py"
	"kk.dev/kk/internal/jinja/syntax"
	"kk.dev/kk/internal/value"
)

func is(holds func(py.Value) bool) *py.Func {
	return py.Def("", func(c *py.Call) py.Value { return holds(c.Self) })
}

func isOfType(names ...string) *py.Func {
	return is(func(v py.Value) bool { return slices.Contains(names, py.TypeName(v)) })
}

func compares(op string) *py.Func {
	return py.Def("other", func(c *py.Call) py.Value { return py.Compare(op, c.Self, c.Arg("other")) })
}

func exists(kind syntax.UseKind) *py.Func {
	return onText("", func(_ *py.Call, name string) py.Value { return tableOf(kind)[syntax.ShortName(name)] != nil })
}

func leaves(v, divisor py.Value, remainder int64) bool {
	return py.Equal(py.Arithmetic("%", v, divisor), remainder)
}

func isUndefined(v py.Value) bool { return py.IsUndefined(v) || py.Defined(v) == py.Blank }

func valueTests() table {
	return table{
		"defined":   is(func(v py.Value) bool { return !isUndefined(v) }).TakingMarkers(),
		"undefined": is(isUndefined).TakingMarkers(),

		"none": isOfType("NoneType"), "boolean": isOfType("bool"), "integer": isOfType("int"), "float": isOfType("float"),
		"number": is(py.IsNumber), "string": isOfType("str"), "mapping": isOfType("dict"),
		"sequence iterable": isOfType("str", "list", "tuple", "range", "dict", "Undefined"),
		"true":              is(func(v py.Value) bool { return v == true }),
		"false":             is(func(v py.Value) bool { return v == false }),
		"nan isnan":         is(py.IsNaN),
		"callable": is(func(v py.Value) bool {
			_, ok := v.(py.Callable)
			return ok
		}),
		// Nothing escapes automatically, so no text is marked as already escaped.
		"escaped": isOfType("Markup"),
		"filter":  exists(syntax.UseFilter),
		"test":    exists(syntax.UseTest),
		"sameas":  py.Def("other", func(c *py.Call) py.Value { return c.Self == c.Arg("other") }),

		"== eq equalto": compares("=="), "!= ne": compares("!="),
		"< lt lessthan": compares("<"), "<= le": compares("<="),
		"> gt greaterthan": compares(">"), ">= ge": compares(">="),

		"odd":         is(func(v py.Value) bool { return leaves(v, int64(2), 1) }),
		"even":        is(func(v py.Value) bool { return leaves(v, int64(2), 0) }),
		"divisibleby": py.Def("num", func(c *py.Call) py.Value { return leaves(c.Self, c.Arg("num"), 0) }),
		"lower":       onStr("", func(c *py.Call, s string) py.Value { return py.StringMethod("islower").Apply(c, s, py.Args{}) }),
		"upper":       onStr("", func(c *py.Call, s string) py.Value { return py.StringMethod("isupper").Apply(c, s, py.Args{}) }),
		"truthy":      py.Def("convert_bool?", func(c *py.Call) py.Value { return truthy(c) }),
		"falsy":       py.Def("convert_bool?", func(c *py.Call) py.Value { return !truthy(c) }),
		// The evaluator answers for a variable that is stored encrypted, since its value does not show it.
		"vault_encrypted": is(IsVaulted),
	}
}

func truthy(c *py.Call) bool {
	if text, ok := c.Self.(string); ok && c.Flag("convert_bool") && !strings.Contains(text, ".") {
		if truth, err := value.ToBool(text); err == nil {
			return truth
		}
	}
	return py.Truthy(c.Self)
}

func resultTests() table {
	onResult := func(holds func(*py.Call, *py.Dict) bool) *py.Func {
		return py.Def("", func(c *py.Call) py.Value { return holds(c, py.AsDict(c.Self)) })
	}
	flag := func(key string, wanted bool) *py.Func {
		return onResult(func(_ *py.Call, result *py.Dict) bool { return py.Truthy(result.At(key)) == wanted })
	}
	progress := func(key string) *py.Func {
		return onResult(func(c *py.Call, result *py.Dict) bool {
			if !result.Has(key) {
				c.Warn("the " + key + " test is for the result of an async task, and is true of any other")
			}
			return !result.Has(key) || py.Truthy(result.At(key))
		})
	}
	return table{
		"failed failure": flag("failed", true), "succeeded success successful": flag("failed", false),
		"unreachable": flag("unreachable", true), "reachable": flag("unreachable", false),
		"skipped skip": flag("skipped", true),
		"started":      progress("started"), "finished": progress("finished"),
		"changed change": onResult(changed),
		"timedout": onResult(func(_ *py.Call, result *py.Dict) bool {
			return py.Truthy(result.At("timedout")) && py.Truthy(py.AsDict(result.At("timedout")).At("period"))
		}),
	}
}

func changed(_ *py.Call, result *py.Dict) bool {
	items, isLoop := result.At("results").(*py.Seq)
	if result.Has("changed") || !isLoop {
		return py.Truthy(result.At("changed"))
	}
	return slices.ContainsFunc(items.Items(), func(item py.Value) bool {
		d, ok := item.(*py.Dict)
		return ok && py.Truthy(d.At("changed"))
	})
}
