package jmespath

import (
	"maps"
	"math"
	"slices"

	"kk.dev/kk/internal/jinja/py"
	"kk.dev/kk/internal/suggest"
	"kk.dev/kk/internal/value"
)

func then(first, second query) query { return func(v py.Value) py.Value { return second(first(v)) } }

func each(queries []query, v py.Value) []py.Value {
	results := make([]py.Value, len(queries))
	for i, q := range queries {
		results[i] = q(v)
	}
	return results
}

// onList gives null for anything but a list.
func onList(run func([]py.Value) py.Value) query {
	return func(v py.Value) py.Value {
		if list, ok := v.(*py.Seq); ok {
			return run(py.Items(list))
		}
		return nil
	}
}

func project(list, item query) query {
	return then(list, onList(func(items []py.Value) py.Value {
		return py.NewList(slices.DeleteFunc(apply(item, items), func(v py.Value) bool { return v == nil }))
	}))
}

func apply(q query, items []py.Value) []py.Value {
	results := make([]py.Value, len(items))
	for i, item := range items {
		results[i] = q(item)
	}
	return results
}

func dictValues(v py.Value) py.Value {
	if d, ok := v.(*py.Dict); ok {
		return py.NewList(d.Values())
	}
	return nil
}

var flatten = onList(func(items []py.Value) py.Value {
	var flat []py.Value
	for _, item := range items {
		if list, ok := item.(*py.Seq); ok {
			flat = append(flat, list.Items()...)
		} else {
			flat = append(flat, item)
		}
		py.CheckItems(len(flat), 1)
	}
	return py.NewList(flat)
})

func typeOf(v py.Value) string {
	switch v.(type) {
	case nil:
		return "null"
	case bool:
		return "boolean"
	case string:
		return "string"
	case *py.Seq:
		return "array"
	case *py.Dict:
		return "object"
	case *reference:
		return "expref"
	}
	if py.IsNumber(v) {
		return "number"
	}
	return py.TypeName(v)
}

// truthy differs from Python in that 0 is true.
func truthy(v py.Value) bool { return typeOf(v) == "number" || py.Truthy(v) }

func compare(op string, a, b py.Value) py.Value {
	orderable := func(v py.Value) bool { return typeOf(v) == "number" || typeOf(v) == "string" }
	switch {
	case op == "==" || op == "!=":
		return (typeOf(a) == typeOf(b) && py.Equal(a, b)) == (op == "==")
	case orderable(a) && orderable(b):
		return py.Compare(op, a, b)
	}
	return nil
}

// reference is &expression, as the argument of a function.
type reference struct{ query query }

// function lists the types that each argument may have. The last entry repeats if variadic.
type function struct {
	types    [][]string
	variadic bool
	run      func(rt py.Runtime, args []py.Value) py.Value
}

var (
	anything, number, text = []string(nil), []string{"number"}, []string{"string"}
	array, object, expref  = []string{"array"}, []string{"object"}, []string{"expref"}
)

func takes(run func(args []py.Value) py.Value, types ...[]string) function {
	return function{types: types, run: func(_ py.Runtime, args []py.Value) py.Value { return run(args) }}
}

// filter is a function that a template filter already provides.
func filter(name string, types ...string) function {
	return function{types: [][]string{types}, run: func(rt py.Runtime, args []py.Value) py.Value {
		return py.Defined(rt.Filter(name, args[0], py.Args{}))
	}}
}

func method(name string, receiver, argument int, types ...[]string) function {
	return function{types: types, run: func(rt py.Runtime, args []py.Value) py.Value {
		return py.Defined(py.StringMethod(name).Apply(rt, args[receiver], py.Args{Positional: args[argument : argument+1]}))
	}}
}

// ranked sorts a list by itself or by a reference, and passes the result to pick.
func ranked(reverse bool, pick func([]py.Value) py.Value, types ...[]string) function {
	return takes(func(args []py.Value) py.Value {
		key := current
		if len(args) > 1 {
			key = args[1].(*reference).query
		}
		return pick(py.Sorted(py.Items(args[0]), key, reverse))
	}, types...)
}

func first(items []py.Value) py.Value {
	if len(items) == 0 {
		return nil
	}
	return items[0]
}

func whole(items []py.Value) py.Value { return py.NewList(items) }

var functions = map[string]function{
	"abs": filter("abs", "number"), "sum": filter("sum", "array"),
	"length": filter("length", "string", "array", "object"), "reverse": filter("reverse", "string", "array"),
	"starts_with": method("startswith", 0, 1, text, text), "ends_with": method("endswith", 0, 1, text, text),
	"join": method("join", 0, 1, text, array),
	"sort": ranked(false, whole, array), "sort_by": ranked(false, whole, array, expref),
	"min": ranked(false, first, array), "min_by": ranked(false, first, array, expref),
	"max": ranked(true, first, array), "max_by": ranked(true, first, array, expref),
	"ceil":     takes(func(a []py.Value) py.Value { return py.Truncate(math.Ceil(py.Float(a[0]))) }, number),
	"floor":    takes(func(a []py.Value) py.Value { return py.Truncate(math.Floor(py.Float(a[0]))) }, number),
	"contains": takes(func(a []py.Value) py.Value { return py.Contains(a[0], a[1]) }, []string{"array", "string"}, anything),
	"keys":     takes(func(a []py.Value) py.Value { return py.NewList(py.Iterate(a[0])) }, object),
	"values":   takes(func(a []py.Value) py.Value { return dictValues(a[0]) }, object),
	"type":     takes(func(a []py.Value) py.Value { return typeOf(a[0]) }, anything),
	"map":      takes(func(a []py.Value) py.Value { return py.NewList(apply(a[0].(*reference).query, py.Items(a[1]))) }, expref, array),
	"avg": {types: [][]string{array}, run: func(rt py.Runtime, a []py.Value) py.Value {
		if py.Len(a[0]) == 0 {
			return nil
		}
		return py.Arithmetic("/", rt.Filter("sum", a[0], py.Args{}), int64(py.Len(a[0])))
	}},
	"to_array": takes(func(a []py.Value) py.Value {
		if typeOf(a[0]) == "array" {
			return a[0]
		}
		return py.NewList(a)
	}, anything),
	"to_string": takes(func(a []py.Value) py.Value {
		if typeOf(a[0]) == "string" {
			return a[0]
		}
		return string(py.Must(value.JSONStyle{Comma: ",", Colon: ":", ASCII: true}.Encode(py.Plain(a[0]))))
	}, anything),
	"to_number": takes(toNumber, anything),
	"not_null": {types: [][]string{anything}, variadic: true, run: func(_ py.Runtime, a []py.Value) py.Value {
		return first(slices.DeleteFunc(a, func(v py.Value) bool { return v == nil }))
	}},
	"merge": {types: [][]string{object}, variadic: true, run: func(rt py.Runtime, a []py.Value) py.Value {
		return py.Defined(rt.Filter("combine", py.NewList(a), py.Args{}))
	}},
}

func toNumber(args []py.Value) py.Value {
	s, isText := args[0].(string)
	if typeOf(args[0]) == "number" {
		return args[0]
	} else if n, ok := py.ParseInt(s, 10); ok {
		return n
	} else if f, ok := py.ToFloat(s); ok && isText {
		return f
	}
	return nil
}

func call(rt py.Runtime, name string, args []query) query {
	f, known := functions[name]
	if !known {
		py.Fail("JMESPath has no function %q%s", name, suggest.Hint(name, slices.Collect(maps.Keys(functions))))
	}
	if len(args) < len(f.types) || len(args) > len(f.types) && !f.variadic {
		py.Fail("%s() takes %d arguments, got %d", name, len(f.types), len(args))
	}
	return func(v py.Value) py.Value {
		values := each(args, v)
		for i, arg := range values {
			if allowed := f.types[min(i, len(f.types)-1)]; allowed != nil && !slices.Contains(allowed, typeOf(arg)) {
				py.Fail("argument %d of %s() cannot be of type %s", i+1, name, typeOf(arg))
			}
		}
		return f.run(rt, values)
	}
}
