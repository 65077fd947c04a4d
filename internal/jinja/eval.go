package jinja

import (
	"fmt"

	"kk.dev/kk/internal/jinja/library"
	"kk.dev/kk/internal/jinja/py"
	"kk.dev/kk/internal/jinja/syntax"
	"kk.dev/kk/internal/value"
)

// eval gives an expression's value, which may be a Marker. An absent expression is none.
func (f *frame) eval(e syntax.Expr, s *scope) py.Value {
	f.Spend(1)
	switch e := e.(type) {
	case *syntax.Const:
		if f.rendersLiterals {
			return f.embedded(e.Value)
		}
		return e.Value
	case *syntax.Name:
		return f.resolve(e, s)
	case *syntax.Attr:
		of := f.eval(e.Of, s)
		f.moveTo(s, e.Line)
		return f.locate(py.GetAttr(of, e.Name))
	case *syntax.Index:
		of, key := f.eval(e.Of, s), f.eval(e.Key, s)
		f.moveTo(s, e.Line)
		return f.locate(py.GetItem(of, key))
	case *syntax.Slice:
		of := f.eval(e.Of, s)
		f.Spend(bytesIn(of) / 256)
		return f.weigh(py.Slice(of, f.eval(e.Start, s), f.eval(e.Stop, s), f.eval(e.Step, s)))
	case *syntax.Sequence, *syntax.Dict:
		return f.literal(e, s, f.eval)
	case *syntax.Unary:
		if e.Op == "not" {
			return !py.Truthy(f.eval(e.Of, s))
		}
		return py.Sign(e.Op, f.eval(e.Of, s))
	case *syntax.Binary:
		return f.binary(e, s)
	case *syntax.Compare:
		return f.compare(e, s)
	case *syntax.Choice:
		if py.Truthy(f.eval(e.If, s)) {
			return f.eval(e.Then, s)
		} else if e.Else == nil {
			return py.Blank
		}
		return f.eval(e.Else, s)
	case *syntax.Call:
		return f.call(e, s, nil)
	case *syntax.Apply:
		if e.Kind == syntax.UseTest && syntax.ShortName(e.Name) == "vault_encrypted" && f.isVaulted(e.Input, s) {
			return true
		}
		return f.applyTo(f.eval(e.Input, s), e, s)
	}
	return nil
}

// literal builds a list, tuple or dictionary from what item gives for each part.
func (f *frame) literal(e syntax.Expr, s *scope, item func(syntax.Expr, *scope) py.Value) py.Value {
	if dict, ok := e.(*syntax.Dict); ok {
		d := py.NewDict()
		for i, key := range dict.Keys {
			d.Set(f.eval(key, s), item(dict.Values[i], s))
		}
		return d
	}
	sequence := e.(*syntax.Sequence)
	items := make([]py.Value, len(sequence.Items))
	for i, part := range sequence.Items {
		items[i] = item(part, s)
	}
	if sequence.Tuple {
		return py.NewTuple(items...)
	}
	return py.NewList(items)
}

// embedded renders a string literal that is itself a template, as Ansible still does in conditions and lookups' terms.
func (f *frame) embedded(literal py.Value) py.Value {
	text, ok := literal.(string)
	if !ok {
		return literal
	}
	template, ok := value.Authored(text, f.at).(value.Template)
	if !ok || compile(source{text: text, options: inlineOptions, header: true}).err != nil {
		return literal
	}
	return f.Render(template)
}

// weigh charges for a value that was made, which bounds a template's memory too. It returns v.
func (f *frame) weigh(v py.Value) py.Value {
	f.Spend(bytesIn(v) / 64)
	return v
}

// bytesIn is roughly the memory that v itself takes, without what it refers to.
func bytesIn(v py.Value) int {
	const itemSize = 16
	if s, ok := v.(*py.Seq); ok && s.Kind != py.KindRange {
		return s.Len() * itemSize
	}
	text, _ := v.(string)
	return len(text)
}

func (f *frame) binary(e *syntax.Binary, s *scope) py.Value {
	left := f.eval(e.Left, s)
	switch e.Op {
	case "and", "or":
		if py.Truthy(left) == (e.Op == "or") {
			return left
		}
		return f.eval(e.Right, s)
	case "~":
		return f.weigh(py.Join(py.Str(left), py.Str(f.eval(e.Right, s))))
	}
	return f.weigh(py.Arithmetic(e.Op, left, f.eval(e.Right, s)))
}

func (f *frame) compare(e *syntax.Compare, s *scope) py.Value {
	left := f.eval(e.First, s)
	for i, op := range e.Ops {
		right := f.eval(e.Others[i], s)
		f.Spend(bytesIn(right) / 256)
		if !py.Compare(op, left, right) {
			return false
		}
		left = right
	}
	return true
}

func (f *frame) args(a *syntax.Args, s *scope, positional func(syntax.Expr, *scope) py.Value) py.Args {
	args := py.Args{Positional: make([]py.Value, len(a.Positional))}
	for i, e := range a.Positional {
		args.Positional[i] = positional(e, s)
	}
	if a.Star != nil {
		args.Positional = append(args.Positional, py.Iterate(f.eval(a.Star, s))...)
	}
	for _, keyword := range a.Keywords {
		args.Keywords = append(args.Keywords, py.Keyword{Name: keyword.Name, Value: f.eval(keyword.Value, s)})
	}
	if a.StarStar != nil {
		for key, item := range py.AsDict(f.eval(a.StarStar, s)).All() {
			args.Keywords = append(args.Keywords, py.Keyword{Name: py.Text(key), Value: item})
		}
	}
	return args
}

// call makes a call, which for a call block has a caller.
func (f *frame) call(e *syntax.Call, s *scope, caller *macro) py.Value {
	function := f.eval(e.Func, s)
	positional := f.eval
	if _, ok := function.(lookup); ok {
		positional = f.term
	}
	args := f.args(&e.Args, s, positional)
	if caller != nil {
		args.Keywords = append(args.Keywords, py.Keyword{Name: "caller", Value: caller})
	}
	f.moveTo(s, e.Line)
	switch function := function.(type) {
	case *py.Marker:
		return function
	case *py.Method:
		return f.outcome("function", function.Name, function.Call(f, args))
	case py.Callable:
		return f.locate(function.Call(f, args))
	}
	return f.locate(&py.Marker{Err: fmt.Errorf("'%s' object is not callable", py.TypeName(function))})
}

func (f *frame) applyTo(input py.Value, e *syntax.Apply, s *scope) py.Value {
	args := f.args(&e.Args, s, f.eval)
	f.moveTo(s, e.Line)
	return f.apply(e.Kind, e.Name, input, args)
}

// Filter implements py.Runtime.
func (f *frame) Filter(name string, input py.Value, args py.Args) py.Value {
	return f.apply(syntax.UseFilter, name, input, args)
}

// Test implements py.Runtime.
func (f *frame) Test(name string, input py.Value, args py.Args) py.Value {
	return f.apply(syntax.UseTest, name, input, args)
}

func (f *frame) apply(kind syntax.UseKind, name string, input py.Value, args py.Args) py.Value {
	function, err := library.Find(kind, name)
	if err != nil {
		panic(&py.Marker{Err: err, Pos: f.at})
	}
	// map('map', 'map', ...) nests without any template doing so.
	if f.depth++; f.depth > 2*maxDepth {
		py.Refuse("filters are nested more than %d deep", maxDepth)
	}
	result := function.Apply(f, input, args)
	f.depth--
	return f.outcome(string(kind), name, result)
}

// outcome charges for a function's result, or names the function in its failure.
func (f *frame) outcome(kind, name string, result py.Value) py.Value {
	f.Spend(1)
	if marker, ok := result.(*py.Marker); ok && marker.Err != nil && marker.Pos == (value.Pos{}) && !marker.Named {
		marker.Err, marker.Named = fmt.Errorf("%s %s: %w", kind, name, marker.Err), true
	}
	return f.weigh(f.locate(result))
}

// isVaulted reports whether a variable or key is stored encrypted, which its value no longer shows.
func (f *frame) isVaulted(e syntax.Expr, s *scope) bool {
	var owner, key py.Value
	switch e := e.(type) {
	case *syntax.Name:
		_, isLocal := s.local(e.Name)
		raw, _ := f.rawVariable(e.Name, !isLocal && !s.isolated)
		return library.IsVaulted(raw)
	case *syntax.Attr:
		owner, key = f.eval(e.Of, s), e.Name
	case *syntax.Index:
		owner, key = f.eval(e.Of, s), f.eval(e.Key, s)
	}
	if d, ok := owner.(*py.Dict); ok && d.Has(key) {
		raw, _ := d.Raw(key)
		return library.IsVaulted(raw)
	}
	return false
}
