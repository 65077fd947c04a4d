package py

import (
	"slices"
	"strings"

	"kk.dev/kk/internal/suggest"
)

// Runtime is what the running template offers to the functions that it calls.
type Runtime interface {
	// Filter and Test apply one by name. Their result may be a Marker.
	Filter(name string, input Value, args Args) Value
	Test(name string, input Value, args Args) Value
	// Impure runs compute, whose plain result would differ if it ran again.
	Impure(compute func() (Value, error)) Value
	Warn(message string)
	// Spend counts work against the template's budget.
	Spend(steps int)
}

// Args are the arguments of a call.
type Args struct {
	Positional []Value
	Keywords   []Keyword
}

// Keyword is a named argument.
type Keyword struct {
	Name  string
	Value Value
}

// Callable is a value that a template can call.
type Callable interface {
	Call(rt Runtime, args Args) Value
}

// Func is a filter, test, method or global function.
type Func struct {
	params                    []string
	required                  int
	morePositional, moreNamed bool
	takesMarkers              bool
	run                       func(*Call) Value
}

// Def declares a function. The signature lists its parameters, apart from the
// input or receiver: "name" is required, "name?" is optional, "*" and "**" take
// any more positional and named arguments.
func Def(signature string, run func(*Call) Value) *Func {
	f := &Func{run: run}
	for param := range strings.FieldsSeq(signature) {
		switch name, optional := strings.CutSuffix(param, "?"); {
		case param == "*":
			f.morePositional = true
		case param == "**":
			f.moreNamed = true
		case optional:
			f.params = append(f.params, name)
		default:
			f.params = append(f.params, name)
			f.required++
		}
	}
	return f
}

// TakingMarkers lets f see undefined arguments. Other functions are not run, and give the first such argument.
func (f *Func) TakingMarkers() *Func {
	f.takesMarkers = true
	return f
}

// Call is one call of a Func.
type Call struct {
	Runtime
	// Self is the input of a filter or test, or the receiver of a method.
	Self Value
	// More holds the arguments that "*" and "**" took.
	More   Args
	params []string
	bound  []Value
}

type absent struct{}

// Apply calls f. A failure is returned as a Marker.
func (f *Func) Apply(rt Runtime, self Value, args Args) (result Value) {
	if !f.takesMarkers {
		if marker := firstMarker(self, args); marker != nil {
			return marker
		}
	}
	defer catch(&result)
	c := &Call{Runtime: rt, Self: self, params: f.params}
	c.bind(f, args)
	result = f.run(c)
	if n, ok := result.(int); ok {
		return int64(n)
	}
	return result
}

func firstMarker(self Value, args Args) *Marker {
	if marker, ok := self.(*Marker); ok {
		return marker
	}
	for _, arg := range args.Positional {
		if marker, ok := arg.(*Marker); ok {
			return marker
		}
	}
	for _, keyword := range args.Keywords {
		if marker, ok := keyword.Value.(*Marker); ok {
			return marker
		}
	}
	return nil
}

func (c *Call) bind(f *Func, args Args) {
	given := min(len(args.Positional), len(f.params))
	c.bound, c.More.Positional = args.Positional[:given:given], args.Positional[given:]
	if len(c.More.Positional) > 0 && !f.morePositional {
		Fail("takes at most %d arguments, got %d", len(f.params), len(args.Positional))
	}
	for _, keyword := range args.Keywords {
		i := slices.Index(f.params, keyword.Name)
		switch {
		case i < 0 && f.moreNamed:
			c.More.Keywords = append(c.More.Keywords, keyword)
			continue
		case i < 0:
			Fail("has no argument %q%s", keyword.Name, suggest.Hint(keyword.Name, f.params))
		case i < given:
			Fail("the argument %q is given twice", keyword.Name)
		}
		for len(c.bound) <= i {
			c.bound = append(c.bound, absent{})
		}
		c.bound[i] = keyword.Value
	}
	for _, name := range f.params[min(given, f.required):f.required] {
		if !c.Given(name) {
			Fail("needs the argument %q", name)
		}
	}
}

// Or returns an argument, or fallback if it was not given.
func (c *Call) Or(name string, fallback Value) Value {
	if i := slices.Index(c.params, name); i < len(c.bound) && c.bound[i] != (absent{}) {
		return c.bound[i]
	}
	return fallback
}

// Given reports whether an argument was given, even as none.
func (c *Call) Given(name string) bool { return c.Or(name, absent{}) != absent{} }

// Arg returns an argument, or nil.
func (c *Call) Arg(name string) Value { return c.Or(name, nil) }

// Text returns a string argument, or fallback if it is absent or none.
func (c *Call) Text(name, fallback string) string {
	if arg := c.Arg(name); arg != nil {
		return Text(arg)
	}
	return fallback
}

// Int returns an integer argument, or fallback if it is absent or none.
func (c *Call) Int(name string, fallback int) int {
	if arg := c.Arg(name); arg != nil {
		return Int(arg)
	}
	return fallback
}

// Flag returns the truth of an argument that is false unless given.
func (c *Call) Flag(name string) bool { return Truthy(c.Arg(name)) }

// Method is a Func as a value, with its receiver if it has one.
type Method struct {
	Name string
	Func *Func
	Self Value
}

// Call implements Callable.
func (m *Method) Call(rt Runtime, args Args) Value { return m.Func.Apply(rt, m.Self, args) }

// TypeName implements Object.
func (*Method) TypeName() string { return "function" }

// Attr implements Object.
func (*Method) Attr(string) (Value, bool) { return nil, false }

// Repr refuses, since a method in the output is always a mistake, such as d.items for d['items'].
func (m *Method) Repr() string { return Str(Plain(m)) }
