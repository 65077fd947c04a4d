package jinja

import (
	"kk.dev/kk/internal/jinja/py"
	"kk.dev/kk/internal/jinja/syntax"
	"kk.dev/kk/internal/value"
)

// output gathers what a template writes. A lone piece keeps its type, and several are joined as text.
type output struct {
	pieces int
	first  py.Value
	text   py.Builder
}

func (o *output) add(v py.Value) {
	if py.Defined(v) == nil {
		return
	}
	switch o.pieces++; o.pieces {
	case 1:
		o.first = v
		return
	case 2:
		o.text.Add(asText(o.first))
	}
	o.text.Add(asText(v))
}

func (o *output) value() py.Value {
	if o.pieces > 1 {
		return o.text.String()
	}
	return o.first
}

// asText is how a value looks among other text. Unlike str(), it drops omit and shows tuples as lists.
func asText(v py.Value) string {
	if s, ok := v.(*py.Seq); ok && s.Kind == py.KindRange {
		return py.Str(v)
	}
	switch v.(type) {
	case *py.Seq, *py.Dict:
		return value.Repr(py.Data(v))
	}
	if v == py.Omit {
		return ""
	}
	return py.Str(v)
}

// capture runs statements and returns what they write.
func (f *frame) capture(body []syntax.Stmt, s *scope) py.Value {
	return f.nested(f.at, func() py.Value {
		var out output
		f.run(body, s, &out)
		return out.value()
	})
}

func (f *frame) run(body []syntax.Stmt, s *scope, out *output) {
	for _, statement := range body {
		f.Spend(1)
		f.moveTo(s, statement.StartLine())
		// Once a template has extended another, only its definitions count.
		if s.parent != nil && s == &s.top && !defines(statement) {
			continue
		}
		f.exec(statement, s, out)
	}
}

func defines(statement syntax.Stmt) bool {
	switch statement := statement.(type) {
	case *syntax.Set, *syntax.Macro, *syntax.Import, *syntax.If, *syntax.Extends:
		return true
	case *syntax.Capture:
		return statement.Target != nil
	}
	return false
}

func (f *frame) exec(statement syntax.Stmt, s *scope, out *output) {
	switch st := statement.(type) {
	case *syntax.Text:
		out.add(st.Text)
	case *syntax.Output:
		out.add(f.eval(st.Value, s))
	case *syntax.If:
		if py.Truthy(f.eval(st.Test, s)) {
			f.run(st.Then, s, out)
		} else {
			f.run(st.Else, s, out)
		}
	case *syntax.For:
		f.loop(st, f.eval(st.Over, s), 1, s, out)
	case *syntax.Set:
		f.assign(st.Target, f.eval(st.Value, s), s)
	case *syntax.Capture:
		result := f.filterBlock(st.Filter, f.capture(st.Body, s.inner()), s)
		if st.Target == nil {
			out.add(result)
		} else {
			f.assign(st.Target, result, s)
		}
	case *syntax.With:
		inner := s.inner()
		for i, target := range st.Targets {
			f.assign(target, f.eval(st.Values[i], s), inner)
		}
		f.run(st.Body, inner, out)
	case *syntax.Macro:
		s.names.set(st.Name, &macro{st, f, s})
	case *syntax.CallBlock:
		out.add(f.call(st.Call, s, &macro{st.Caller, f, s}))
	case *syntax.Include:
		f.include(st, s, out)
	case *syntax.Import:
		f.importNames(st, s)
	case *syntax.Extends:
		f.extend(st, s)
	case *syntax.Block:
		f.placeBlock(st, s, out)
	}
}

// filterBlock passes a block's content through its chain of filters.
func (f *frame) filterBlock(last *syntax.Apply, content py.Value, s *scope) py.Value {
	if last == nil {
		return content
	}
	earlier, _ := last.Input.(*syntax.Apply)
	return f.applyTo(f.filterBlock(earlier, content, s), last, s)
}
