package jinja

import (
	"slices"

	"kk.dev/kk/internal/jinja/py"
	"kk.dev/kk/internal/jinja/syntax"
	"kk.dev/kk/internal/suggest"
)

// macro is a macro with the scope that it was defined in.
type macro struct {
	*syntax.Macro
	frame *frame
	scope *scope
}

func (*macro) TypeName() string { return "macro" }

func (m *macro) Attr(name string) (py.Value, bool) {
	switch name {
	case "name":
		return m.Name, true
	case "arguments":
		return py.NewTuple(py.Strings(m.paramNames()).Items()...), true
	case "catch_varargs":
		return m.Varargs, true
	case "catch_kwargs":
		return m.Kwargs, true
	}
	return nil, false
}

func (m *macro) paramNames() []string {
	all := make([]string, len(m.Params))
	for i, param := range m.Params {
		all[i] = param.Name
	}
	return all
}

func (m *macro) Call(_ py.Runtime, args py.Args) py.Value {
	return m.frame.nested(m.frame.at, func() py.Value {
		var out output
		m.frame.run(m.Body, m.bind(args), &out)
		return out.value()
	})
}

func (m *macro) bind(args py.Args) *scope {
	s := m.scope.inner()
	given := min(len(args.Positional), len(m.Params))
	for i, arg := range args.Positional[:given] {
		s.names.set(m.Params[i].Name, arg)
	}
	if m.Varargs {
		s.names.set("varargs", py.NewTuple(args.Positional[given:]...))
	} else if given < len(args.Positional) {
		py.Fail("the macro %s takes at most %d arguments, got %d", m.Name, given, len(args.Positional))
	}
	kwargs := py.NewDict()
	for _, keyword := range args.Keywords {
		switch i := slices.IndexFunc(m.Params, func(p syntax.Keyword) bool { return p.Name == keyword.Name }); {
		case i >= given || keyword.Name == "caller":
			s.names.set(keyword.Name, keyword.Value)
		case m.Kwargs:
			kwargs.Set(keyword.Name, keyword.Value)
		case i >= 0:
			py.Fail("the macro %s is given %q twice", m.Name, keyword.Name)
		default:
			py.Fail("the macro %s has no argument %q%s", m.Name, keyword.Name, suggest.Hint(keyword.Name, m.paramNames()))
		}
	}
	if m.Kwargs {
		s.names.set("kwargs", kwargs)
	}
	for _, param := range m.Params[given:] {
		if _, named := s.names.get(param.Name); named {
			continue
		}
		if param.Value != nil {
			s.names.set(param.Name, m.frame.eval(param.Value, s))
		} else {
			s.names.set(param.Name, &py.Marker{Hint: "the macro " + m.Name + " was not given '" + param.Name + "'", Pos: m.frame.at})
		}
	}
	return s
}
