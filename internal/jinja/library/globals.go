package library

import (
	"cmp"
	"time"

	"kk.dev/kk/internal/jinja/py"
)

// Globals are the functions that every template can call, apart from the lookups.
var Globals = map[string]*py.Func{
	"range": py.Def("start stop? step?", func(c *py.Call) py.Value {
		start, stop := 0, py.Int(c.Arg("start"))
		if c.Given("stop") {
			start, stop = stop, py.Int(c.Arg("stop"))
		}
		return py.NewRange(int64(start), int64(stop), int64(c.Int("step", 1)))
	}),
	"dict": py.Def("* **", func(c *py.Call) py.Value {
		d := py.NewDict()
		d.Update(c.More)
		return d
	}),
	"namespace": py.Def("* **", func(c *py.Call) py.Value {
		namespace := &Namespace{}
		namespace.attributes.Update(c.More)
		return namespace
	}),
	"cycler": py.Def("item *", func(c *py.Call) py.Value {
		return &cycler{items: append([]py.Value{c.Arg("item")}, c.More.Positional...)}
	}),
	"joiner": py.Def("sep?", func(c *py.Call) py.Value {
		var next py.Value = ""
		return &py.Method{Name: "joiner", Func: py.Def("", func(*py.Call) (separator py.Value) {
			separator, next = next, c.Or("sep", ", ")
			return separator
		})}
	}),
	"undef": py.Def("hint?", func(c *py.Call) py.Value {
		return &py.Marker{Hint: cmp.Or(c.Text("hint", ""), "a variable that must be overridden was not")}
	}),
	"now": py.Def("utc? fmt?", func(c *py.Call) py.Value {
		t := py.Naive(inZone(now(c), c.Flag("utc")))
		if format := c.Text("fmt", ""); format != "" {
			return t.Strftime(format)
		}
		return t
	}),
}

func now(c *py.Call) time.Time {
	return time.UnixMicro(int64(py.Int(c.Impure(func() (py.Value, error) { return time.Now().UnixMicro(), nil }))))
}

func inZone(t time.Time, utc bool) time.Time {
	if utc {
		return t.In(time.FixedZone("GMT", 0))
	}
	return t.Local()
}

func timeFilters() table {
	return table{
		"to_datetime": onText("format?", func(c *py.Call, s string) py.Value {
			return py.Strptime(s, c.Text("format", "%Y-%m-%d %H:%M:%S"))
		}),
		"strftime": onText("second? utc?", func(c *py.Call, format string) py.Value {
			var t time.Time
			if c.Arg("second") == nil {
				t = now(c)
			} else if seconds, ok := py.ToFloat(c.Arg("second")); ok {
				t = time.Unix(int64(py.Int(py.Truncate(seconds))), 0)
			} else {
				py.Fail("%s is not a number of seconds", py.Repr(c.Arg("second")))
			}
			return py.Time{At: inZone(t, c.Flag("utc")), Zoned: true}.Strftime(format)
		}),
	}
}

// Namespace is an object whose attributes outlive the scope that sets them.
type Namespace struct{ attributes py.Dict }

// TypeName implements py.Object.
func (*Namespace) TypeName() string { return "Namespace" }

// Attr implements py.Object.
func (n *Namespace) Attr(name string) (py.Value, bool) { return n.attributes.Get(name) }

// Set sets an attribute.
func (n *Namespace) Set(name string, v py.Value) { n.attributes.Set(name, v) }

type cycler struct {
	items []py.Value
	at    int
}

func (*cycler) TypeName() string { return "Cycler" }

func (y *cycler) Attr(name string) (py.Value, bool) {
	if name == "current" {
		return y.items[y.at], true
	}
	return py.MethodOf(y, name, cyclerMethods)
}

var cyclerMethods = map[string]*py.Func{
	"next": py.Def("", func(c *py.Call) py.Value {
		y := c.Self.(*cycler)
		item := y.items[y.at]
		y.at = (y.at + 1) % len(y.items)
		return item
	}),
	"reset": py.Def("", func(c *py.Call) py.Value {
		c.Self.(*cycler).at = 0
		return nil
	}),
}
