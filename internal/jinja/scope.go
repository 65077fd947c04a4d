package jinja

import (
	"maps"
	"slices"

	"kk.dev/kk/internal/jinja/library"
	"kk.dev/kk/internal/jinja/py"
	"kk.dev/kk/internal/jinja/syntax"
	"kk.dev/kk/internal/value"
)

// frame is the run of one template, with all that it includes. It is a py.Runtime.
type frame struct {
	*renderer
	// variables holds those of the Env that were used, so that a change to one lasts for this run and no longer.
	variables names
	// rendersLiterals is set in a condition, where Ansible renders a string such as '{{ x }}'.
	rendersLiterals bool
	// root is allocated with the frame, since most templates load no other.
	root unit
}

func (r *renderer) newFrame() *frame {
	if r.firstFrame.renderer != nil {
		return &frame{renderer: r}
	}
	r.firstFrame.renderer = r
	return &r.firstFrame
}

// unit is one file or inline template, as it runs.
type unit struct {
	*program
	origin value.Pos
	top    scope
	// isolated marks a template that was imported without context, and cannot see the Env's variables.
	isolated bool
	// blocks holds each block's definitions, the child's first. A chain of extends shares it.
	blocks map[string][]block
	// parent is the template that this one extends, once it has said so.
	parent *unit
}

// open starts a template that sees the names in outer, and returns its top scope.
func (f *frame) open(p *program, origin value.Pos, outer *scope) *scope {
	if p.err != nil {
		panic(&py.Marker{Err: p.err, Pos: lineAt(origin, p.err.Line)})
	}
	u := &f.root
	if u.program != nil {
		u = new(unit)
	}
	*u = unit{program: p, origin: lineAt(origin, 1+p.headerLines), isolated: outer != nil && outer.isolated}
	u.top = scope{unit: u, outer: outer}
	return &u.top
}

// scope holds the names that a template, loop turn or macro call has set.
type scope struct {
	*unit
	outer *scope
	names names
}

func (s *scope) inner() *scope { return &scope{unit: s.unit, outer: s} }

// names is a short list, since a scan of a few beats a map.
type names []py.Keyword

func (n names) get(name string) (py.Value, bool) {
	for i := range n {
		if n[i].Name == name {
			return n[i].Value, true
		}
	}
	return nil, false
}

func (n *names) set(name string, v py.Value) {
	for i := range *n {
		if (*n)[i].Name == name {
			(*n)[i].Value = v
			return
		}
	}
	*n = append(*n, py.Keyword{Name: name, Value: v})
}

func (s *scope) local(name string) (py.Value, bool) {
	for ; s != nil; s = s.outer {
		if v, ok := s.names.get(name); ok {
			return v, true
		}
	}
	return nil, false
}

func (f *frame) moveTo(s *scope, line int) { f.at = lineAt(s.origin, line) }

func (f *frame) resolve(e *syntax.Name, s *scope) py.Value {
	if v, ok := s.local(e.Name); ok {
		return v
	}
	f.moveTo(s, e.Line)
	if !s.isolated {
		if v, ok := f.variable(e.Name); ok {
			return v
		}
	}
	if v, ok := f.global(e.Name, s); ok {
		return v
	}
	marker := &py.Marker{Key: e.Name, Scope: visible{f, s}, Pos: f.at}
	if _, hidden := f.rawVariable(e.Name, s.isolated); hidden {
		marker.Hint = value.Repr(e.Name) + " is undefined here: add `with context` to the import or include of this file"
	}
	return marker
}

func (f *frame) rawVariable(name string, wanted bool) (value.Value, bool) {
	if !wanted || f.env.Vars == nil {
		return nil, false
	}
	raw, found, err := f.env.Vars.Lookup(name)
	if err != nil {
		return f.locate(markerFor(err)), true
	}
	return raw, found
}

func (f *frame) variable(name string) (py.Value, bool) {
	v, found := f.variables.get(name)
	if !found {
		raw, found := f.rawVariable(name, true)
		if !found {
			return nil, false
		}
		switch raw.(type) {
		case string, bool, int64, nil:
			return raw, true
		}
		v = py.Wrap(raw, f.renderer)
		f.variables.set(name, v)
	}
	if marker, ok := v.(*py.Marker); ok {
		needed := *marker
		needed.Via = append(slices.Clip(marker.Via), py.Step{Name: name, Pos: f.at})
		return &needed, true
	}
	return v, true
}

func (f *frame) global(name string, s *scope) (py.Value, bool) {
	switch {
	case name == "omit":
		return py.Omit, true
	case name == "self":
		return blockSet{f, s}, true
	case syntax.IsLookup(name):
		return lookup{f, name != "lookup"}, true
	}
	return py.MethodOf(nil, name, library.Globals)
}

// visible lists the names that an undefined one may have meant.
type visible struct {
	frame *frame
	scope *scope
}

func (v visible) Names() []string {
	all := slices.AppendSeq([]string{"omit", "lookup", "query", "true", "false", "none"}, maps.Keys(library.Globals))
	if vars := v.frame.env.Vars; vars != nil {
		all = append(all, vars.Keys()...)
	}
	for s := v.scope; s != nil; s = s.outer {
		for _, local := range s.names {
			all = append(all, local.Name)
		}
	}
	return all
}

func (f *frame) assign(target syntax.Expr, v py.Value, s *scope) {
	switch target := target.(type) {
	case *syntax.Name:
		s.names.set(target.Name, v)
	case *syntax.Attr:
		namespace, ok := py.Defined(f.eval(target.Of, s)).(*library.Namespace)
		if !ok {
			py.Fail("only a namespace() can have its attributes set; for a dictionary, use update()")
		}
		namespace.Set(target.Name, v)
	case *syntax.Sequence:
		items := py.Iterate(v)
		if len(items) != len(target.Items) {
			py.Fail("cannot unpack a %s of %d items into %d names", py.TypeName(v), len(items), len(target.Items))
		}
		for i, item := range items {
			f.assign(target.Items[i], item, s)
		}
	}
}
