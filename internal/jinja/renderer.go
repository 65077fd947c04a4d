package jinja

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"kk.dev/kk/internal/jinja/py"
	"kk.dev/kk/internal/jinja/syntax"
	"kk.dev/kk/internal/value"
)

// Limits on one call of an Env.
const (
	maxSteps = 15_000_000
	maxDepth = 200
)

// session is one outermost call, across every Env that it reaches.
type session struct {
	steps, depth int
	// rendering holds the variables' templates that are under way, outermost first.
	rendering []rendering
	// at is the place being evaluated.
	at value.Pos
	// Most calls need only one renderer and one frame, so those come with the session.
	firstRenderer renderer
	firstFrame    frame
}

// sessions lets a simple condition run without allocating. Nothing that a call returns refers to its session.
var sessions = sync.Pool{New: func() any { return new(session) }}

type rendering struct {
	env      *Env
	template value.Template
}

// Spend implements py.Runtime.
func (s *session) Spend(steps int) {
	if s.steps += steps; s.steps > maxSteps {
		py.Refuse("the template takes more than %d steps", maxSteps)
	}
}

// nested runs a template, macro or block. A failure inside comes back as a Marker that says where it was.
func (s *session) nested(at value.Pos, compute func() py.Value) py.Value {
	if s.depth >= maxDepth {
		py.Refuse("recursive loop: variables, macros or includes are nested more than %d deep", maxDepth)
	}
	outer := s.at
	s.depth, s.at = s.depth+1, at
	result := s.locate(py.Try(compute))
	s.depth, s.at = s.depth-1, outer
	return result
}

// locate gives a new Marker the current place.
func (s *session) locate(v py.Value) py.Value {
	if marker, ok := v.(*py.Marker); ok && marker.Pos == (value.Pos{}) {
		marker.Pos = s.at
	}
	return v
}

// enter starts a session unless one is under way. Pass its result to leave.
func (e *Env) enter() (outer *session) {
	if outer = e.session; outer == nil {
		e.session = sessions.Get().(*session)
	}
	return outer
}

func (e *Env) leave(outer *session) {
	if outer == nil {
		*e.session = session{}
		sessions.Put(e.session)
	}
	e.session = outer
}

// call is the border of the package: inside it, failures are panics and values are running ones.
func (e *Env) call(pos value.Pos, compute func(*renderer) py.Value) (result value.Value, err error) {
	outer := e.enter()
	s := e.session
	depth, rendering, at := s.depth, len(s.rendering), s.at
	defer func() {
		if raised := recover(); raised != nil {
			marker, ok := raised.(*py.Marker)
			if !ok {
				// One template must not take down a process that runs other people's too.
				marker = &py.Marker{Err: fmt.Errorf("%w: %v", errInternal, raised)}
			}
			s.locate(marker)
			err = report(marker, pos)
		}
		s.depth, s.rendering, s.at = depth, s.rendering[:rendering], at
		e.leave(outer)
	}()
	s.at = pos
	r := &s.firstRenderer
	if r.env == nil {
		*r = renderer{s, e}
	} else if r.env != e {
		r = &renderer{s, e}
	}
	return py.Plain(compute(r)), nil
}

// renderer renders raw values in one Env.
type renderer struct {
	*session
	env *Env
}

// Render implements py.Renderer.
func (r *renderer) Render(raw value.Value) py.Value {
	switch raw := raw.(type) {
	case value.Template:
		return r.variableTemplate(raw)
	case binding:
		if raw.env.Vars == nil {
			return py.NewDict()
		}
		return py.WrapMapping(raw.env.Vars, &renderer{r.session, raw.env})
	case value.Mapping:
		return py.WrapMapping(raw, r)
	}
	return r.nested(r.at, func() py.Value {
		defer r.lend()()
		return py.Wrap(must(raw.(value.Deferred).Resolve()), r)
	})
}

// lend lets a callback that uses the Env join this session, until the result is called.
func (r *renderer) lend() (restore func()) {
	outer := r.env.session
	r.env.session = r.session
	return func() { r.env.session = outer }
}

func (r *renderer) variableTemplate(t value.Template) py.Value {
	if slices.Contains(r.rendering, rendering{r.env, t}) {
		return &py.Marker{Err: fmt.Errorf("recursive loop: %s needs its own value", value.Repr(t)), Pos: t.Pos}
	}
	r.rendering = append(r.rendering, rendering{r.env, t})
	result := r.template(t.Text, t.Pos, inlineOptions)
	r.rendering = r.rendering[:len(r.rendering)-1]
	return result
}

// inlineOptions are for the templates in YAML.
var inlineOptions = syntax.Options{TrimBlocks: true, LiteralBackslashes: true}

func (r *renderer) template(text string, pos value.Pos, options syntax.Options) py.Value {
	return r.nested(pos, func() py.Value {
		p := compile(source{text: text, options: options, header: true})
		if p.verbatim {
			return text
		}
		var out output
		f := r.newFrame()
		f.runTemplate(f.open(p, pos, nil), &out)
		result := out.value()
		// Jinja drops a final newline, which Ansible puts back, with any that trim_blocks took.
		if rendered, ok := result.(string); ok {
			if lost := finalNewlines(text) - finalNewlines(rendered); lost > 0 {
				return rendered + strings.Repeat(cmp.Or(options.NewlineSequence, "\n"), lost)
			}
		}
		return result
	})
}

func finalNewlines(s string) int { return len(s) - len(strings.TrimRight(s, "\n")) }

func (r *renderer) expression(text string, pos value.Pos, isCondition bool) py.Value {
	p := compile(source{text: text, expression: true})
	f := r.newFrame()
	top := f.open(p, pos, nil)
	f.rendersLiterals = isCondition
	return f.eval(p.Body[0].(*syntax.Output).Value, top)
}

// Impure implements py.Runtime.
func (r *renderer) Impure(compute func() (py.Value, error)) py.Value {
	if r.env.Impure == nil {
		return py.Wrap(must(compute()), nil)
	}
	return py.Wrap(must(r.env.Impure(compute)), nil)
}

// Warn implements py.Runtime.
func (r *renderer) Warn(message string) {
	if r.env.Warn != nil {
		r.env.Warn((&value.Error{Pos: r.at, Err: errors.New(message)}).Error())
	}
}
