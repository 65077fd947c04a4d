// Package jmespath runs JMESPath queries on template values.
//
// go-jmespath works on Go maps and float64s, so "*", keys() and values() would
// give a new order on every run, and every integer would become a float.
package jmespath

import (
	"slices"
	"strconv"
	"strings"

	"kk.dev/kk/internal/jinja/py"
	"kk.dev/kk/internal/value"
)

const maxParts = 1000

// Search runs a query. It fails as package py does.
func Search(rt py.Runtime, text string, data py.Value) py.Value {
	p := &parser{rt: rt, text: text, rest: text}
	q := p.expression(0)
	if p.next() != "" {
		p.fail("the end")
	}
	return q(data)
}

// query is a compiled expression.
type query func(py.Value) py.Value

func current(v py.Value) py.Value { return py.Defined(v) }

type parser struct {
	rt         py.Runtime
	text, rest string
	parts      int
}

// How tightly each operator holds what is on its left.
const (
	bindPipe    = 1
	bindCompare = 5
	bindFlatten = 9
	bindStar    = 20
	bindFilter  = 21
	bindDot     = 40
	bindNot     = 45
	bindBracket = 55
)

var binding = map[string]int{
	"|": bindPipe, "||": 2, "&&": 3, "==": bindCompare, "!=": bindCompare, "<": bindCompare, "<=": bindCompare,
	">": bindCompare, ">=": bindCompare, "[]": bindFlatten, "[?": bindFilter, ".": bindDot, "[": bindBracket,
}

func (p *parser) fail(wanted string) {
	py.Fail("expected %s at character %d of the query %s", wanted, len(p.text)-len(p.rest)+1, value.Repr(p.text))
}

// next returns the operator or the character that comes next, without taking it.
func (p *parser) next() string {
	p.rest = strings.TrimLeft(p.rest, " \t\r\n")
	if pair := p.rest[:min(2, len(p.rest))]; binding[pair] > 0 {
		return pair
	}
	return p.rest[:min(1, len(p.rest))]
}

func (p *parser) take(token string) bool {
	found := p.next() == token
	if found {
		p.rest = p.rest[len(token):]
	}
	return found
}

func (p *parser) expect(token string) {
	if !p.take(token) {
		p.fail(strconv.Quote(token))
	}
}

// run takes the longest run of characters from a set.
func (p *parser) run(set string) string {
	p.next()
	rest := strings.TrimLeft(p.rest, set)
	taken := p.rest[:len(p.rest)-len(rest)]
	p.rest = rest
	return taken
}

// quoted takes what is between two delimiters, and undoes the escaping of those.
func (p *parser) quoted(delimiter string) string {
	for i := 1; i < len(p.rest); i++ {
		switch p.rest[i] {
		case '\\':
			i++
		case delimiter[0]:
			text := p.rest[1:i]
			p.rest = p.rest[i+1:]
			if delimiter == `"` {
				return py.Text(py.Must(value.FromJSON([]byte(`"` + text + `"`))))
			}
			return strings.ReplaceAll(text, `\`+delimiter, delimiter)
		}
	}
	p.fail("a closing " + delimiter)
	return ""
}

func (p *parser) name() string {
	if p.next() == `"` {
		return p.quoted(`"`)
	}
	if p.rest == "" || p.rest[0] < 'A' {
		p.fail("a name")
	}
	name := p.run("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_")
	if name == "" {
		p.fail("a name")
	}
	return name
}

func (p *parser) count() {
	if p.parts++; p.parts > maxParts {
		py.Fail("the query has more than %d parts", maxParts)
	}
}

func (p *parser) expression(above int) query {
	p.count()
	left := p.operand()
	for op := p.next(); binding[op] > above; op = p.next() {
		p.count()
		p.take(op)
		left = p.operator(op, left)
	}
	return func(v py.Value) py.Value {
		p.rt.Spend(1)
		return left(v)
	}
}

func constant(v py.Value) query { return func(py.Value) py.Value { return v } }

func (p *parser) operand() query {
	switch next := p.next(); {
	case next == "'":
		return constant(p.quoted("'"))
	case next == "`":
		text := p.quoted("`")
		literal, err := value.FromJSON([]byte(text))
		if err != nil {
			literal = strings.TrimLeft(text, " ") // The old spelling of a string, which playbooks still use.
		}
		return constant(py.Wrap(literal, nil))
	case p.take("@"):
		return current
	case p.take("*"):
		return project(dictValues, p.afterProjection(bindStar))
	case p.take("!"):
		inner := p.expression(bindNot)
		return func(v py.Value) py.Value { return !truthy(inner(v)) }
	case p.take("&"):
		return constant(&reference{p.expression(0)})
	case p.take("("):
		defer p.expect(")")
		return p.expression(0)
	case p.take("{"):
		return p.multiDict()
	case p.take("[]"), p.take("[?"):
		return p.operator(next, current)
	case p.take("["):
		if next := p.next(); next != "" && strings.Contains("-0123456789:", next) || strings.HasPrefix(p.rest, "*]") {
			return p.operator("[", current)
		}
		return p.multiList()
	}
	name := p.name()
	if p.take("(") {
		return call(p.rt, name, p.list(")"))
	}
	return func(v py.Value) py.Value {
		if d, ok := v.(*py.Dict); ok {
			return py.Defined(d.At(name))
		}
		return nil
	}
}

func (p *parser) operator(op string, left query) query {
	switch op {
	case ".":
		if p.take("*") {
			return project(then(left, dictValues), p.afterProjection(bindDot))
		}
		return then(left, p.afterDot(bindDot))
	case "|":
		return then(left, p.expression(bindPipe))
	case "[]":
		return project(then(left, flatten), p.afterProjection(bindFlatten))
	case "[?":
		test := p.expression(0)
		p.expect("]")
		return project(then(left, onList(func(items []py.Value) py.Value {
			return py.NewList(slices.DeleteFunc(slices.Clone(items), func(item py.Value) bool { return !truthy(test(item)) }))
		})), p.afterProjection(bindFilter))
	case "[":
		return p.bracket(left)
	}
	right := p.expression(binding[op])
	return func(v py.Value) py.Value {
		a := left(v)
		if binding[op] == bindCompare {
			return compare(op, a, right(v))
		} else if truthy(a) == (op == "||") {
			return a
		}
		return right(v)
	}
}

// bracket reads [*], [1] or [1:2:3].
func (p *parser) bracket(left query) query {
	if p.take("*") {
		p.expect("]")
		return project(left, p.afterProjection(bindStar))
	}
	var bounds [3]py.Value
	colons := 0
	for ; ; colons++ {
		if digits := p.run("-0123456789"); digits != "" {
			bounds[colons] = py.Must(strconv.ParseInt(digits, 10, 64))
		}
		if colons == 2 || !p.take(":") {
			break
		}
	}
	if colons == 0 && bounds[0] == nil {
		p.fail("a number")
	}
	p.expect("]")
	if colons == 0 {
		return then(left, onList(func(items []py.Value) py.Value {
			item, _ := py.Item(py.NewList(items), bounds[0])
			return item
		}))
	}
	return project(then(left, onList(func(items []py.Value) py.Value {
		return py.Slice(py.NewList(items), bounds[0], bounds[1], bounds[2])
	})), p.afterProjection(bindStar))
}

// afterProjection reads what a projection applies to each item.
func (p *parser) afterProjection(above int) query {
	switch {
	case binding[p.next()] <= bindFlatten:
		return current
	case p.take("."):
		return p.afterDot(above)
	}
	return p.expression(above)
}

func (p *parser) afterDot(above int) query {
	if p.take("[") {
		return p.multiList()
	} else if p.take("{") {
		return p.multiDict()
	}
	return p.expression(above)
}

func (p *parser) list(closer string) []query {
	var items []query
	for !p.take(closer) {
		if items != nil {
			p.expect(",")
		}
		items = append(items, p.expression(0))
	}
	return items
}

func (p *parser) multiList() query {
	items := p.list("]")
	return func(v py.Value) py.Value {
		if v == nil {
			return nil
		}
		return py.NewList(each(items, v))
	}
}

func (p *parser) multiDict() query {
	var pairs []query
	for more := true; more; more = p.take(",") {
		pairs = append(pairs, constant(p.name()))
		p.expect(":")
		pairs = append(pairs, p.expression(0))
	}
	p.expect("}")
	return func(v py.Value) py.Value {
		if v == nil {
			return nil
		}
		return py.NewDict(each(pairs, v)...)
	}
}
