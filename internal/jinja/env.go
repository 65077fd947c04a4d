// Package jinja runs Jinja templates as ansible-core 2.20 does: variables are
// rendered when they are used, a lone expression keeps its type, and a rendered
// string is never a template again.
package jinja

import (
	"strings"

	"kk.dev/kk/internal/jinja/py"
	"kk.dev/kk/internal/jinja/syntax"
	"kk.dev/kk/internal/value"
)

// Env is what a template can see and do. It is cheap, and is for one goroutine.
// Its variables may change between calls. Every error from its methods is a *value.Error.
type Env struct {
	// Vars gives raw values, which are rendered in this Env, element by element, as they are used.
	Vars value.Mapping
	// Lookup runs a lookup plugin on plain terms. The name has no ansible.builtin. prefix.
	Lookup func(name string, terms value.List, options *value.Map) (value.List, error)
	// Impure, if set, wraps whatever would give another result if it ran again, so that the plain result can be journalled.
	Impure func(compute func() (value.Value, error)) (value.Value, error)
	// Load finds a template for include, import and extends. The error for a missing one is fs.ErrNotExist.
	Load func(name string) (text, path string, err error)
	Warn func(string)

	// session is set during a call, so that a lookup that calls back shares its limits.
	// A copy of the Env that is made during a call must not outlive it.
	session *session
}

// Omit is what Resolve and Eval give for a value that is to be left out.
var Omit = py.Omit

// Resolve renders all of a raw value into a plain one, which is raw itself if that is plain.
// Omitted items and keys are dropped. As in Ansible, keys are not rendered: a Template key becomes its text.
func (e *Env) Resolve(raw value.Value) (value.Value, error) {
	if value.IsPlain(raw) {
		return raw, nil
	}
	return e.call(positionOf(raw), func(r *renderer) py.Value { return py.Wrap(raw, r) })
}

func positionOf(raw value.Value) value.Pos {
	switch raw := raw.(type) {
	case value.Template:
		return raw.Pos
	case *value.Map:
		if raw != nil {
			return raw.Pos
		}
	}
	return value.Pos{}
}

// Eval gives the plain value of an expression, written without {{ }}.
func (e *Env) Eval(expression string, pos value.Pos) (value.Value, error) {
	return e.call(pos, func(r *renderer) py.Value { return r.expression(expression, pos, false) })
}

// Condition evaluates one item of a `when`: a boolean, or an author's expression, as a string or a Template.
func (e *Env) Condition(raw value.Value, pos value.Pos) (bool, error) {
	switch raw := raw.(type) {
	case bool:
		return raw, nil
	case string, value.Template:
	default:
		return false, value.Errorf(pos, "a condition must be an expression or a boolean, not %s", describe(raw))
	}
	text := strings.TrimSpace(value.String(raw))
	if text == "" {
		return false, value.Errorf(pos, "the condition is empty")
	}
	result, err := e.call(pos, func(r *renderer) py.Value {
		if isWholeTemplate(text) {
			return r.Render(value.Template{Text: text, Pos: pos})
		}
		return r.expression(text, pos, true)
	})
	truth, isBool := result.(bool)
	if err != nil || isBool {
		return truth, err
	}
	advice := "compare it, or add | bool, | length > 0 or `is truthy`"
	if _, isText := result.(string); isText && isWholeTemplate(text) {
		advice = "leave out the {{ }}; text from a variable is never evaluated, since it may have come from a host"
	}
	return false, value.Errorf(pos, "the condition %s gave %s. Conditionals must have a boolean result: %s", value.Repr(text), describe(result), advice)
}

func isWholeTemplate(text string) bool {
	return len(text) >= 4 && text[0] == '{' && strings.IndexByte("{%#", text[1]) >= 0 &&
		text[len(text)-1] == '}' && strings.IndexByte("}%#", text[len(text)-2]) >= 0
}

// describe names a value's type. It leaves out the value, which may be secret.
func describe(v value.Value) string {
	switch v.(type) {
	case nil:
		return "none"
	case string:
		return "a string"
	case int64, float64:
		return "a number"
	case value.List:
		return "a list"
	case *value.Map:
		return "a dictionary"
	}
	if v == Omit {
		return "omit"
	}
	return py.TypeName(v)
}

// Options are Jinja's settings for one file. Empty delimiters mean the usual ones.
type Options struct {
	TrimBlocks, LstripBlocks   bool
	NewlineSequence            string
	VariableStart, VariableEnd string
	BlockStart, BlockEnd       string
	CommentStart, CommentEnd   string
}

// RenderFile renders a template file. The raw values in extra, which may be nil, hide variables of the same name.
func (e *Env) RenderFile(text, path string, options Options, extra *value.Map) (string, error) {
	result, err := e.EvalFile(text, path, options, extra)
	if result == nil {
		return "", err
	}
	if result == Omit {
		return "", value.Errorf(value.Pos{File: path}, "a file cannot be omit")
	}
	return value.String(result), nil
}

// EvalFile is RenderFile for the template lookup, where a file that is a lone expression keeps its type.
func (e *Env) EvalFile(text, path string, options Options, extra *value.Map) (value.Value, error) {
	env, pos := e, value.Pos{File: path, Line: 1}
	if extra.Len() > 0 {
		env = new(*e)
		env.Vars = overlay{extra, e.Vars}
	}
	// A lookup in the file calls back on e, not on the copy.
	defer e.leave(e.enter())
	env.session = e.session
	return env.call(pos, func(r *renderer) py.Value {
		return r.template(text, pos, syntax.Options{
			TrimBlocks: options.TrimBlocks, LstripBlocks: options.LstripBlocks, NewlineSequence: options.NewlineSequence,
			VariableStart: options.VariableStart, VariableEnd: options.VariableEnd,
			BlockStart: options.BlockStart, BlockEnd: options.BlockEnd,
			CommentStart: options.CommentStart, CommentEnd: options.CommentEnd,
		})
	})
}

// overlay puts some variables in front of the others.
type overlay struct {
	front *value.Map
	back  value.Mapping
}

func (o overlay) Keys() []string {
	keys := o.front.Names()
	if o.back != nil {
		for _, key := range o.back.Keys() {
			if !o.front.Has(key) {
				keys = append(keys, key)
			}
		}
	}
	return keys
}

func (o overlay) Lookup(key string) (value.Value, bool, error) {
	if v, ok := o.front.Get(key); ok || o.back == nil {
		return v, ok, nil
	}
	return o.back.Lookup(key)
}

// Bind returns env's variables as a raw value: a dictionary whose items are rendered in env, wherever it is used.
func Bind(env *Env) value.Value { return binding{env} }

type binding struct{ env *Env }

// Resolve renders every variable. It makes a binding a value.Deferred; templates do not use it.
func (b binding) Resolve() (value.Value, error) { return b.env.Resolve(b) }
