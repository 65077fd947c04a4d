package jinja

import (
	"kk.dev/kk/internal/jinja/py"
	"kk.dev/kk/internal/jinja/syntax"
)

func (f *frame) loop(st *syntax.For, over py.Value, depth int, s *scope, out *output) {
	l := &loop{frame: f, statement: st, scope: s, depth: depth, pending: py.Iterate(over)}
	if st.Test == nil {
		l.items, l.pending = l.pending, nil
	}
	for ; l.has(l.index); l.index++ {
		f.Spend(2)
		turn := s.inner()
		turn.names = append(make(names, 0, 2), py.Keyword{Name: "loop", Value: l})
		f.assign(st.Target, l.items[l.index], turn)
		f.run(st.Body, turn, out)
	}
	if l.index == 0 {
		f.run(st.Else, s.inner(), out)
	}
}

// loop is the `loop` variable.
type loop struct {
	frame        *frame
	statement    *syntax.For
	scope        *scope
	depth, index int
	// items have passed the loop's `if`, and pending are still to be tested.
	items, pending []py.Value
	lastSeen       py.Value
}

// has reports whether there is an item i. It tests no further than that, because the test may read what the body sets.
func (l *loop) has(i int) bool {
	for i >= len(l.items) && len(l.pending) > 0 {
		item, trial := l.pending[0], l.scope.inner()
		l.pending = l.pending[1:]
		l.frame.assign(l.statement.Target, item, trial)
		if py.Truthy(l.frame.eval(l.statement.Test, trial)) {
			l.items = append(l.items, item)
		}
	}
	return i >= 0 && i < len(l.items)
}

// Len makes loop | length work.
func (l *loop) Len() int {
	l.has(len(l.items) + len(l.pending))
	return len(l.items)
}

func (*loop) TypeName() string { return "loop" }

func (l *loop) Attr(name string) (py.Value, bool) {
	switch name {
	case "index":
		return int64(l.index + 1), true
	case "index0":
		return int64(l.index), true
	case "revindex":
		return int64(l.Len() - l.index), true
	case "revindex0":
		return int64(l.Len() - l.index - 1), true
	case "length":
		return int64(l.Len()), true
	case "depth":
		return int64(l.depth), true
	case "depth0":
		return int64(l.depth - 1), true
	case "first":
		return l.index == 0, true
	case "last":
		return !l.has(l.index + 1), true
	case "previtem":
		return l.neighbour(l.index-1, "there is no previous item"), true
	case "nextitem":
		return l.neighbour(l.index+1, "there is no next item"), true
	}
	return py.MethodOf(l, name, loopMethods)
}

func (l *loop) neighbour(i int, otherwise string) py.Value {
	if l.has(i) {
		return l.items[i]
	}
	return &py.Marker{Hint: otherwise}
}

var loopMethods = map[string]*py.Func{
	"cycle": py.Def("item *", func(c *py.Call) py.Value {
		choices := append([]py.Value{c.Arg("item")}, c.More.Positional...)
		return choices[c.Self.(*loop).index%len(choices)]
	}),
	"changed": py.Def("*", func(c *py.Call) py.Value {
		l, seen := c.Self.(*loop), py.NewTuple(c.More.Positional...)
		changed := !py.Equal(l.lastSeen, seen)
		l.lastSeen = seen
		return changed
	}),
}

// Call runs a recursive loop again, over other items.
func (l *loop) Call(_ py.Runtime, args py.Args) py.Value {
	return l.frame.nested(l.frame.at, func() py.Value {
		if !l.statement.Recursive || len(args.Positional) != 1 {
			py.Fail("loop() takes one list, in a loop that is marked recursive")
		}
		var out output
		l.frame.loop(l.statement, args.Positional[0], l.depth+1, l.scope, &out)
		return out.value()
	})
}
