package syntax

const (
	// MaxSource is the size of the largest template, in bytes.
	MaxSource = 16 << 20
	// MaxDepth bounds the height of a tree, and so the stack that walking it takes.
	MaxDepth = 1000
)

// Parse reads a template. Its error is an *Error.
func Parse(source string, options Options) (*Template, error) {
	return parse(source, options, (*lexer).template, func(p *parser) []Stmt {
		body, _ := p.body(token{})
		return body
	})
}

// ParseExpression reads a bare expression, as a template whose body is one Output.
func ParseExpression(source string) (*Template, error) {
	return parse(source, Options{}, func(l *lexer) { l.tag("", false) }, func(p *parser) []Stmt {
		output := &Output{stmt{1}, p.expression()}
		p.endTag()
		return []Stmt{output}
	})
}

func parse(source string, options Options, lex func(*lexer), read func(*parser) []Stmt) (t *Template, err error) {
	defer func() {
		switch problem := recover().(type) {
		case nil:
		case *Error:
			t, err = nil, problem
		default:
			panic(problem)
		}
	}()
	if len(source) > MaxSource {
		fail(1, "the template is larger than %d MiB", MaxSource>>20)
	}
	l := newLexer(source, options)
	lex(l)
	l.emit(tokenEOF, "")
	p := &parser{tokens: l.tokens, template: &Template{}}
	p.template.Body = read(p)
	return p.template, nil
}

type parser struct {
	tokens   []token
	at       int
	depth    int
	template *Template
	// macro is the innermost macro being read, or nil.
	macro *Macro
}

func (p *parser) peek() token { return p.ahead(0) }

func (p *parser) ahead(n int) token { return p.tokens[min(p.at+n, len(p.tokens)-1)] }

func (p *parser) next() token {
	t := p.peek()
	p.at++
	return t
}

func (t token) is(word string) bool {
	return t.text == word && (t.kind == tokenName || t.kind == tokenOperator)
}

// take moves past a run of names and operators, if all of it comes next.
func (p *parser) take(words ...string) bool {
	for i, word := range words {
		if !p.ahead(i).is(word) {
			return false
		}
	}
	p.at += len(words)
	return true
}

func (p *parser) takeOneOf(words []string) string {
	for _, word := range words {
		if p.take(word) {
			return word
		}
	}
	return ""
}

func (p *parser) expect(word string) {
	if !p.take(word) {
		p.unexpected(`"` + word + `"`)
	}
}

func (p *parser) name() string {
	if p.peek().kind != tokenName {
		p.unexpected("a name")
	}
	return p.next().text
}

func (p *parser) endTag() {
	if p.peek().is("=") {
		fail(p.peek().line, `unexpected "="; to compare, write ==`)
	}
	if p.peek().kind != tokenEnd {
		p.unexpected("the end of the expression")
	}
	p.next()
}

func (p *parser) unexpected(wanted string) {
	t := p.peek()
	switch {
	case t.is("."):
		fail(t.line, "%s", goTemplateAdvice)
	case p.at > 0 && p.tokens[p.at-1].is("{") && t.is("{"), t.is("}") && p.ahead(1).is("}") && wanted == `":"`, t.is("{") && p.ahead(1).is("{"):
		fail(t.line, "{{ }} cannot be used inside an expression or condition: write the bare name, and join text with ~")
	}
	fail(t.line, "expected %s, found %s", wanted, t)
}

// deeper counts one more level of the tree. The caller restores depth when its node is done.
func (p *parser) deeper() {
	if p.depth++; p.depth > MaxDepth {
		fail(p.peek().line, "the template is nested or chained more than %d deep", MaxDepth)
	}
}

func (p *parser) restoreDepth(depth int) { p.depth = depth }

// commaSeparated calls item for each element up to the closing bracket. A last comma is allowed.
func (p *parser) commaSeparated(closer string, item func()) {
	for !p.take(closer) {
		item()
		if !p.peek().is(closer) && !p.take(",") {
			p.unexpected(`"," or "` + closer + `"`)
		}
	}
}
