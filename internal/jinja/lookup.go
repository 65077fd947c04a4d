package jinja

import (
	"errors"
	"fmt"
	"slices"

	"kk.dev/kk/internal/jinja/py"
	"kk.dev/kk/internal/jinja/syntax"
	"kk.dev/kk/internal/value"
)

// lookup is the function lookup, or query if it always gives a list.
type lookup struct {
	frame    *frame
	wantList bool
}

func (lookup) TypeName() string { return "function" }

func (lookup) Attr(string) (py.Value, bool) { return nil, false }

// term evaluates an argument of a lookup.
func (f *frame) term(e syntax.Expr, s *scope) py.Value {
	switch e := e.(type) {
	case *syntax.Const:
		return f.embedded(e.Value)
	case *syntax.Sequence, *syntax.Dict:
		return f.literal(e, s, f.term)
	}
	return f.eval(e, s)
}

func (l lookup) Call(_ py.Runtime, args py.Args) py.Value {
	return l.frame.nested(l.frame.at, func() py.Value {
		if len(args.Positional) == 0 {
			py.Fail("a lookup needs the name of a plugin")
		}
		name, onError, options := syntax.ShortName(py.Text(args.Positional[0])), "strict", py.NewDict()
		for _, keyword := range args.Keywords {
			switch keyword.Name {
			case "wantlist":
				l.wantList = l.wantList || py.Truthy(keyword.Value)
			case "errors":
				onError = py.Text(keyword.Value)
			default:
				options.Set(keyword.Name, keyword.Value)
			}
		}
		if !slices.Contains([]string{"strict", "warn", "ignore"}, onError) {
			py.Fail("errors must be strict, warn or ignore, not %q", onError)
		}
		// default=undef() makes only an unset variable undefined. The false that stands in for it is no variable's value.
		unset := options.At("default")
		requireSet := name == "env" && py.IsUndefined(unset)
		if requireSet {
			options.Set("default", false)
		}
		results, err := l.frame.runLookup(name, py.NewList(args.Positional[1:]), options)
		switch {
		case requireSet && slices.Contains(results, value.Value(false)):
			return unset
		case err == nil:
			return l.shape(py.Wrap(results, l.frame.renderer).(*py.Seq))
		case IsUndefined(err) || errors.As(err, new(limitError)):
			panic(markerFor(err))
		case onError == "strict":
			py.Fail("lookup %s: %w", name, err)
		case onError == "warn":
			l.frame.Warn(fmt.Sprintf("lookup %s: %s", name, err))
		}
		if l.wantList {
			return py.NewList(nil)
		}
		return nil
	})
}

func (r *renderer) runLookup(name string, terms, options py.Value) (value.List, error) {
	if r.env.Lookup == nil {
		py.Fail("lookups cannot be used here")
	}
	if name == "first_found" {
		terms, options = withoutUndefined(terms, new(py.Walk)), withoutUndefined(options, new(py.Walk))
	}
	r.Spend(100)
	plainTerms, plainOptions := py.Plain(terms).(value.List), py.Plain(options).(*value.Map)
	defer r.lend()()
	return r.env.Lookup(name, plainTerms, plainOptions)
}

// ResolveDefined is Resolve for the terms of with_first_found: it drops the items that are undefined.
func (e *Env) ResolveDefined(raw value.Value) (value.Value, error) {
	return e.call(positionOf(raw), func(r *renderer) py.Value { return withoutUndefined(py.Wrap(raw, r), new(py.Walk)) })
}

func withoutUndefined(v py.Value, walk *py.Walk) py.Value {
	walk.Enter(0)
	defer walk.Leave()
	switch v := v.(type) {
	case *py.Seq:
		var kept []py.Value
		for _, item := range v.Items() {
			if !py.IsUndefined(item) {
				kept = append(kept, withoutUndefined(item, walk))
			}
		}
		return py.NewList(kept)
	case *py.Dict:
		kept := py.NewDict()
		for key, item := range v.All() {
			if !py.IsUndefined(item) {
				kept.Set(key, withoutUndefined(item, walk))
			}
		}
		return kept
	}
	return v
}

// shape gives lookup's result: a lone item itself, and several strings joined by commas.
func (l lookup) shape(results *py.Seq) py.Value {
	isOther := func(v py.Value) bool { return py.TypeName(v) != "str" }
	switch {
	case l.wantList || results.Len() == 0:
		return results
	case results.Len() == 1:
		return results.At(0)
	case slices.ContainsFunc(results.Items(), isOther):
		return results
	}
	return py.JoinItems(results.Items(), ",", py.Text)
}
