package syntax

import (
	"slices"
	"strings"
)

// arithmetic lists the binary operators that bind tighter than comparisons, loosest first.
var arithmetic = [][]string{{"+", "-"}, {"~"}, {"*", "/", "//", "%"}, {"**"}}

var comparisons = []string{"==", "!=", "<", "<=", ">", ">=", "in"}

// tuple reads one item, or several with commas between them and no parentheses.
func (p *parser) tuple(item func() Expr) Expr {
	first := item()
	if !p.peek().is(",") {
		return first
	}
	items := []Expr{first}
	for p.take(",") && p.peek().kind != tokenEnd && !p.peek().is(")") && !p.peek().is("in") {
		items = append(items, item())
	}
	return &Sequence{Items: items, Tuple: true}
}

func (p *parser) expression() Expr {
	defer p.restoreDepth(p.depth)
	p.deeper()
	result := p.or()
	for p.take("if") {
		p.deeper()
		choice := &Choice{Then: result, If: p.or()}
		if p.take("else") {
			choice.Else = p.expression()
		}
		result = choice
	}
	return result
}

func (p *parser) chain(operators []string, operand func() Expr) Expr {
	defer p.restoreDepth(p.depth)
	left := operand()
	for op := p.takeOneOf(operators); op != ""; op = p.takeOneOf(operators) {
		p.deeper()
		left = &Binary{Op: op, Left: left, Right: operand()}
	}
	return left
}

func (p *parser) or() Expr { return p.chain([]string{"or"}, p.and) }

func (p *parser) and() Expr { return p.chain([]string{"and"}, p.not) }

func (p *parser) not() Expr {
	if !p.take("not") {
		return p.compare()
	}
	defer p.restoreDepth(p.depth)
	p.deeper()
	return &Unary{Op: "not", Of: p.not()}
}

func (p *parser) compare() Expr {
	c := Compare{First: p.arithmetic(0)}
	for {
		op := p.takeOneOf(comparisons)
		if op == "" && p.take("not", "in") {
			op = "not in"
		}
		switch {
		case op != "":
			c.Ops, c.Others = append(c.Ops, op), append(c.Others, p.arithmetic(0))
		case c.Ops == nil:
			return c.First
		default:
			return &c
		}
	}
}

func (p *parser) arithmetic(level int) Expr {
	if level == len(arithmetic) {
		return p.applications(p.signed())
	}
	return p.chain(arithmetic[level], func() Expr { return p.arithmetic(level + 1) })
}

func (p *parser) signed() Expr {
	defer p.restoreDepth(p.depth)
	if op := p.takeOneOf(arithmetic[0]); op != "" {
		p.deeper()
		return &Unary{Op: op, Of: p.signed()}
	}
	return p.postfix(p.primary())
}

func (p *parser) primary() Expr {
	switch t := p.peek(); {
	case t.kind == tokenName:
		return p.variable(p.next())
	case t.kind == tokenNumber:
		return &Const{Value: p.next().value}
	case t.kind == tokenString:
		var text strings.Builder
		for p.peek().kind == tokenString {
			text.WriteString(p.next().value.(string))
		}
		return &Const{Value: text.String()}
	case p.take("(", ")"):
		return &Sequence{Tuple: true}
	case p.take("("):
		inner := p.tuple(p.expression)
		p.expect(")")
		return inner
	case p.take("["):
		list := &Sequence{}
		p.commaSeparated("]", func() { list.Items = append(list.Items, p.expression()) })
		return list
	case p.take("{"):
		dict := &Dict{}
		p.commaSeparated("}", func() {
			dict.Keys = append(dict.Keys, p.expression())
			p.expect(":")
			dict.Values = append(dict.Values, p.expression())
		})
		return dict
	}
	p.unexpected("an expression")
	return nil
}

func (p *parser) variable(t token) Expr {
	switch t.text {
	case "true", "True":
		return &Const{Value: true}
	case "false", "False":
		return &Const{Value: false}
	case "none", "None":
		return &Const{}
	}
	if p.macro != nil {
		p.macro.Varargs = p.macro.Varargs || t.text == "varargs"
		p.macro.Kwargs = p.macro.Kwargs || t.text == "kwargs"
	}
	return &Name{Name: t.text, Line: t.line}
}

func (p *parser) postfix(of Expr) Expr {
	defer p.restoreDepth(p.depth)
	for ; ; p.deeper() {
		switch line := p.peek().line; {
		case p.peek().is(".") && p.ahead(1).kind == tokenNumber:
			p.next()
			of = &Index{Of: of, Key: &Const{Value: p.next().value}, Line: line}
		case p.peek().is(".") && p.ahead(1).kind == tokenName:
			p.next()
			of = &Attr{Of: of, Name: p.name(), Line: line}
		case p.take("["):
			of = p.subscript(of, line)
			p.expect("]")
		case p.take("("):
			of = p.call(of, line)
		default:
			return of
		}
	}
}

func (p *parser) subscript(of Expr, line int) Expr {
	part := func() Expr {
		if p.peek().is(":") || p.peek().is("]") {
			return nil
		}
		return p.expression()
	}
	start := part()
	if start != nil && !p.peek().is(":") {
		return &Index{Of: of, Key: start, Line: line}
	}
	p.expect(":")
	slice := &Slice{Of: of, Start: start, Stop: part()}
	if p.take(":") {
		slice.Step = part()
	}
	return slice
}

func (p *parser) call(function Expr, line int) Expr {
	call := &Call{Func: function, Args: p.args(), Line: line}
	if name, ok := function.(*Name); ok && IsLookup(name.Name) {
		p.useArgument(UseLookup, call.Args, 0, line)
	}
	return call
}

// IsLookup reports whether a global function runs the lookup that its first argument names.
func IsLookup(function string) bool {
	return function == "lookup" || function == "query" || function == "q"
}

// args reads what follows an opening parenthesis.
func (p *parser) args() Args {
	var args Args
	p.commaSeparated(")", func() {
		switch t := p.peek(); {
		case args.Star == nil && p.take("*"):
			args.Star = p.expression()
		case args.StarStar == nil && p.take("**"):
			args.StarStar = p.expression()
		case t.kind == tokenName && p.ahead(1).is("="):
			if slices.ContainsFunc(args.Keywords, func(k Keyword) bool { return k.Name == t.text }) {
				fail(t.line, "the argument %s is given twice", t)
			}
			p.at += 2
			args.Keywords = append(args.Keywords, Keyword{t.text, p.expression()})
		case args.Keywords != nil || args.Star != nil || args.StarStar != nil:
			fail(t.line, "an argument without a name cannot follow one with a name")
		default:
			args.Positional = append(args.Positional, p.expression())
		}
	})
	return args
}

// applications reads the filters, tests and calls that follow an operand.
func (p *parser) applications(input Expr) Expr {
	defer p.restoreDepth(p.depth)
	for ; ; p.deeper() {
		switch line := p.peek().line; {
		case p.take("|"):
			input = p.filter(input)
		case p.take("is", "not"):
			input = &Unary{Op: "not", Of: p.test(input)}
		case p.take("is"):
			input = p.test(input)
		case p.take("("):
			input = p.call(input, line)
		default:
			return input
		}
	}
}

// plugin reads the name of a filter or test, and any arguments in parentheses.
func (p *parser) plugin(kind UseKind, input Expr) (apply *Apply, parentheses bool) {
	apply = &Apply{Kind: kind, Input: input, Line: p.peek().line}
	parts := []string{p.name()}
	for p.take(".") {
		parts = append(parts, p.name())
	}
	apply.Name = strings.Join(parts, ".")
	p.template.Uses = append(p.template.Uses, Use{kind, apply.Name, apply.Line})
	if parentheses = p.take("("); parentheses {
		apply.Args = p.args()
	}
	return apply, parentheses
}

func (p *parser) filter(input Expr) *Apply {
	apply, _ := p.plugin(UseFilter, input)
	switch ShortName(apply.Name) {
	case "map":
		p.useArgument(UseFilter, apply.Args, 0, apply.Line)
	case "select", "reject":
		p.useArgument(UseTest, apply.Args, 0, apply.Line)
	case "selectattr", "rejectattr":
		p.useArgument(UseTest, apply.Args, 1, apply.Line)
	}
	return apply
}

// ShortName strips the prefixes by which a plugin of ansible-core may also be named.
func ShortName(name string) string {
	return strings.TrimPrefix(strings.TrimPrefix(name, "ansible.builtin."), "ansible.legacy.")
}

func (p *parser) test(input Expr) Expr {
	apply, parentheses := p.plugin(UseTest, input)
	t := p.peek()
	isOperand := t.kind == tokenString || t.kind == tokenNumber || t.is("[") || t.is("{") ||
		t.kind == tokenName && !t.is("else") && !t.is("or") && !t.is("and")
	if isOperand && !parentheses {
		apply.Args.Positional = []Expr{p.postfix(p.primary())}
	}
	return apply
}

// useArgument records the plugin that an argument names, if it is a literal.
func (p *parser) useArgument(kind UseKind, args Args, position, line int) {
	if position >= len(args.Positional) {
		return
	}
	if literal, ok := args.Positional[position].(*Const); ok {
		if name, ok := literal.Value.(string); ok {
			p.template.Uses = append(p.template.Uses, Use{kind, name, line})
		}
	}
}
