package syntax

import (
	"slices"
	"strings"

	"kk.dev/kk/internal/suggest"
)

var tags = []string{"if", "for", "set", "with", "filter", "macro", "call", "include", "import", "from", "extends", "block", "print", "raw"}

// body reads statements until one of the tags that may end opener's body, and says which it met.
func (p *parser) body(opener token, enders ...string) ([]Stmt, string) {
	defer p.restoreDepth(p.depth)
	p.deeper()
	if len(enders) > 0 {
		p.take(":")
		p.endTag()
	}
	var body []Stmt
	for {
		switch t := p.next(); t.kind {
		case tokenText:
			body = append(body, &Text{stmt{t.line}, t.text})
			continue
		case tokenOutput:
			body = append(body, &Output{stmt{t.line}, p.tuple(p.expression)})
		case tokenStatement:
			if ender := p.takeOneOf(enders); ender != "" {
				return body, ender
			}
			body = append(body, p.statement(opener, enders))
		default:
			if len(enders) > 0 {
				fail(opener.line, "%s has no %s", opener, enders[0])
			}
			return body, ""
		}
		p.endTag()
	}
}

func (p *parser) bodyOf(opener token) []Stmt {
	body, _ := p.body(opener, "end"+opener.text)
	return body
}

func (p *parser) statement(opener token, enders []string) Stmt {
	tag := p.peek()
	at := stmt{tag.line}
	switch name := p.name(); name {
	case "if":
		return p.ifStatement(tag, at)
	case "for":
		return p.forStatement(tag)
	case "set":
		return p.set(tag)
	case "with":
		return p.with(tag)
	case "filter":
		return &Capture{stmt: at, Filter: p.filters(p.filter(nil)), Body: p.bodyOf(tag)}
	case "macro":
		return p.macroRest(tag, p.name(), func() {})
	case "call":
		return p.callBlock(tag)
	case "include":
		return &Include{at, p.expression(), p.take("ignore", "missing"), p.context(true)}
	case "import":
		s := &Import{stmt: at, Name: p.expression()}
		p.expect("as")
		s.As, s.WithContext = p.name(), p.context(false)
		return s
	case "from":
		return p.fromImport(at)
	case "extends":
		return &Extends{at, p.expression()}
	case "block":
		return p.block(tag)
	case "print":
		return &Output{at, p.expression()}
	case "autoescape":
		// Ansible's native output never escapes, whatever this says.
		p.expression()
		return &With{stmt: at, Body: p.bodyOf(tag)}
	case "do":
		fail(tag.line, "there is no do tag: write {%% set _ = ... %%}")
	case "break", "continue":
		fail(tag.line, "there is no %s tag: choose the items with {%% for x in xs if ... %%}", name)
	default:
		if !strings.HasPrefix(name, "end") && name != "else" && name != "elif" {
			fail(tag.line, "unknown tag %s%s", tag, suggest.Hint(name, slices.Concat(tags, enders)))
		}
		if len(enders) > 0 {
			fail(tag.line, "unexpected %s: the %s on line %d of the template needs %s", tag, opener, opener.line, enders[0])
		}
		fail(tag.line, "unexpected %s: nothing is open", tag)
	}
	return nil
}

func (p *parser) ifStatement(tag token, at stmt) Stmt {
	defer p.restoreDepth(p.depth)
	p.deeper()
	s := &If{stmt: at, Test: p.tuple(p.or)}
	var ender string
	switch s.Then, ender = p.body(tag, "endif", "elif", "else"); ender {
	case "elif":
		s.Else = []Stmt{p.ifStatement(tag, stmt{p.peek().line})}
	case "else":
		s.Else = p.bodyOf(tag)
	}
	return s
}

func (p *parser) forStatement(tag token) Stmt {
	s := &For{stmt: stmt{tag.line}, Target: p.tuple(p.target)}
	p.expect("in")
	s.Over = p.tuple(p.or)
	if p.take("if") {
		s.Test = p.expression()
	}
	s.Recursive = p.take("recursive")
	var ender string
	if s.Body, ender = p.body(tag, "endfor", "else"); ender == "else" {
		s.Else = p.bodyOf(tag)
	}
	return s
}

func (p *parser) target() Expr {
	line := p.peek().line
	target := p.primary()
	if !assignable(target) {
		fail(line, "only names can be assigned to")
	}
	return target
}

func assignable(target Expr) bool {
	if tuple, ok := target.(*Sequence); ok && tuple.Tuple {
		return !slices.ContainsFunc(tuple.Items, func(item Expr) bool { return !assignable(item) })
	}
	_, ok := target.(*Name)
	return ok
}

func (p *parser) set(tag token) Stmt {
	target := p.tuple(func() Expr {
		target := p.target()
		if p.take(".") {
			return &Attr{Of: target, Name: p.name(), Line: tag.line}
		}
		return target
	})
	if p.take("=") {
		return &Set{stmt{tag.line}, target, p.tuple(p.expression)}
	}
	if p.peek().is("[") {
		fail(tag.line, "an item cannot be assigned to: write {%% set _ = d.update({key: value}) %%}")
	}
	return &Capture{stmt{tag.line}, target, p.filters(nil), p.bodyOf(tag)}
}

// filters reads any more filters of a set or filter block.
func (p *parser) filters(last *Apply) *Apply {
	defer p.restoreDepth(p.depth)
	for ; p.take("|"); p.deeper() {
		if last == nil {
			last = p.filter(nil)
		} else {
			last = p.filter(last)
		}
	}
	return last
}

func (p *parser) with(tag token) Stmt {
	s := &With{stmt: stmt{tag.line}}
	for more := p.peek().kind != tokenEnd; more; more = p.take(",") {
		s.Targets = append(s.Targets, p.tuple(p.target))
		p.expect("=")
		s.Values = append(s.Values, p.expression())
	}
	s.Body = p.bodyOf(tag)
	return s
}

// macroRest reads a macro's parameters, then whatever between reads, then its body.
func (p *parser) macroRest(tag token, name string, between func()) *Macro {
	m := &Macro{stmt: stmt{tag.line}, Name: name}
	if tag.is("macro") || p.peek().is("(") {
		p.expect("(")
		p.commaSeparated(")", func() {
			param := Keyword{Name: p.name()}
			if p.take("=") {
				param.Value = p.expression()
			} else if len(m.Params) > 0 && m.Params[len(m.Params)-1].Value != nil {
				fail(tag.line, "the parameter %q needs a default, since the one before it has one", param.Name)
			}
			m.Params = append(m.Params, param)
		})
	}
	between()
	outer := p.macro
	p.macro = m
	m.Body = p.bodyOf(tag)
	p.macro = outer
	return m
}

func (p *parser) callBlock(tag token) Stmt {
	s := &CallBlock{stmt: stmt{tag.line}}
	s.Caller = p.macroRest(tag, "caller", func() {
		var ok bool
		if s.Call, ok = p.expression().(*Call); !ok {
			fail(tag.line, "call needs a macro and its arguments, as in {%% call name() %%}")
		}
	})
	return s
}

func (p *parser) context(usual bool) bool {
	return p.take("with", "context") || !p.take("without", "context") && usual
}

func (p *parser) fromImport(at stmt) Stmt {
	s := &Import{stmt: at, Name: p.expression()}
	p.expect("import")
	for more := true; more && !p.ahead(1).is("context"); more = p.take(",") {
		name := p.name()
		alias := Alias{name, name}
		if p.take("as") {
			alias.As = p.name()
		}
		s.Names = append(s.Names, alias)
	}
	s.WithContext = p.context(false)
	return s
}

func (p *parser) block(tag token) Stmt {
	s := &Block{stmt{tag.line}, p.name(), p.take("scoped"), p.take("required"), p.bodyOf(tag)}
	p.take(s.Name)
	if p.template.Blocks[s.Name] != nil {
		fail(tag.line, "the block %q is defined twice", s.Name)
	}
	if p.template.Blocks == nil {
		p.template.Blocks = map[string]*Block{}
	}
	p.template.Blocks[s.Name] = s
	return s
}
