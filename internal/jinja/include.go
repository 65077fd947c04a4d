package jinja

import (
	"errors"
	"io/fs"
	"strings"

	"kk.dev/kk/internal/jinja/py"
	"kk.dev/kk/internal/jinja/syntax"
	"kk.dev/kk/internal/suggest"
	"kk.dev/kk/internal/value"
)

// load opens the first template that exists of one name or a list. Without one it fails, or returns nil if that is allowed.
func (f *frame) load(name syntax.Expr, s *scope, withContext, optional bool) *scope {
	wanted := f.eval(name, s)
	candidates := []py.Value{wanted}
	if list, ok := wanted.(*py.Seq); ok {
		candidates = list.Items()
	}
	if f.env.Load == nil {
		py.Fail("other templates cannot be loaded here")
	}
	f.Spend(1000)
	for _, candidate := range candidates {
		if py.IsUndefined(candidate) && len(candidates) > 1 {
			continue
		}
		text, path, err := f.env.Load(py.Text(candidate))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		options := s.options
		options.LiteralBackslashes = false
		top := f.open(compile(source{text: must(text, err), options: options}), value.Pos{File: path, Line: 1}, s)
		if !withContext {
			top.outer, top.isolated = nil, true
		}
		return top
	}
	if !optional {
		py.Fail("the template %s was not found", asText(wanted))
	}
	return nil
}

// runTemplate runs a template, and then the chain of those that it extends.
func (f *frame) runTemplate(top *scope, out *output) {
	top.addBlocks()
	for generation := 0; ; generation++ {
		if f.run(top.Body, top, out); top.parent == nil {
			return
		}
		if top = &top.parent.top; generation > maxDepth {
			py.Refuse("recursive loop: templates extend one another more than %d deep", maxDepth)
		}
	}
}

// runNested runs a loaded template. What fails in it fails its user.
func (f *frame) runNested(top *scope, out *output) {
	py.Defined(f.nested(top.origin, func() py.Value {
		f.runTemplate(top, out)
		return nil
	}))
}

func (f *frame) include(st *syntax.Include, s *scope, out *output) {
	if top := f.load(st.Name, s, st.WithContext, st.IgnoreMissing); top != nil {
		f.runNested(top, out)
	}
}

func (f *frame) importNames(st *syntax.Import, s *scope) {
	m := &module{top: f.load(st.Name, s, st.WithContext, false)}
	f.runNested(m.top, &m.out)
	if st.As != "" {
		s.names.set(st.As, m)
	}
	for _, alias := range st.Names {
		v, found := m.Attr(alias.Name)
		if !found {
			var exported []string
			for _, name := range m.top.names {
				exported = append(exported, name.Name)
			}
			v = &py.Marker{Hint: m.top.origin.File + " does not export '" + alias.Name + "'" + suggest.Hint(alias.Name, exported), Pos: f.at}
		}
		s.names.set(alias.As, v)
	}
}

// module is an imported template.
type module struct {
	top *scope
	out output
}

func (*module) TypeName() string { return "template" }

func (m *module) Attr(name string) (py.Value, bool) {
	v, found := m.top.names.get(name)
	return v, found && !strings.HasPrefix(name, "_")
}

func (m *module) String() string {
	if m.out.pieces == 0 {
		return ""
	}
	return asText(m.out.value())
}

// block is one definition of a block.
type block struct {
	*syntax.Block
	unit *unit
}

func (u *unit) addBlocks() {
	for name, definition := range u.Blocks {
		if u.blocks == nil {
			u.blocks = map[string][]block{}
		}
		u.blocks[name] = append(u.blocks[name], block{definition, u})
	}
}

func (f *frame) extend(st *syntax.Extends, s *scope) {
	if s.parent != nil || s != &s.top {
		py.Fail("a template can extend only one other, and only at its top level")
	}
	s.parent = f.load(st.Name, s, true, false).unit
	s.parent.blocks = s.blocks
	s.parent.addBlocks()
}

func (f *frame) placeBlock(st *syntax.Block, s *scope, out *output) {
	definitions, outer := s.blocks[st.Name], s
	if definitions[0].Required {
		py.Fail("the block %q is required, and no template fills it", st.Name)
	}
	if !st.Scoped {
		outer = &s.top
	}
	blockCall{f, definitions, outer}.run(out)
}

// blockCall is a block that is ready to run: what super and self.name give.
type blockCall struct {
	frame       *frame
	definitions []block
	outer       *scope
}

func (b blockCall) run(out *output) {
	s := &scope{unit: b.definitions[0].unit, outer: b.outer}
	if super, ok := b.Attr("super"); ok {
		s.names.set("super", super)
	} else {
		s.names.set("super", &py.Marker{Hint: "no parent template has the block '" + b.definitions[0].Name + "'"})
	}
	py.Defined(b.frame.nested(b.frame.at, func() py.Value {
		b.frame.run(b.definitions[0].Body, s, out)
		return nil
	}))
}

func (blockCall) TypeName() string { return "block" }

func (b blockCall) Attr(name string) (py.Value, bool) {
	return &blockCall{b.frame, b.definitions[1:], b.outer}, name == "super" && len(b.definitions) > 1
}

func (b blockCall) Call(py.Runtime, py.Args) py.Value {
	var out output
	b.run(&out)
	return out.value()
}

// blockSet is `self`.
type blockSet struct {
	frame *frame
	scope *scope
}

func (blockSet) TypeName() string { return "template" }

func (b blockSet) Attr(name string) (py.Value, bool) {
	definitions := b.scope.blocks[name]
	return &blockCall{b.frame, definitions, &b.scope.top}, definitions != nil
}
