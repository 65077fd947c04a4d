package inventory

import (
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"kk.dev/kk/internal/value"
)

// Python refuses deeper literals and longer numbers too, so these stay text.
const (
	maxLiteralDepth = 200
	maxNumberLength = 4300
)

var numberSyntax = sync.OnceValue(func() *regexp.Regexp {
	const digits = `\d(?:_?\d)*`
	const float = `(?:` + digits + `\.(?:` + digits + `)?|\.` + digits + `)(?:e[-+]?` + digits + `)?|` + digits + `e[-+]?` + digits
	const integer = `0x(?:_?[\da-f])+|0o(?:_?[0-7])+|0b(?:_?[01])+|0(?:_?0)*|[1-9](?:_?\d)*`
	return regexp.MustCompile(`(?i)^([-+]?)[ \t]*(?:(` + float + `)|(` + integer + `))`)
})

// parseLiteral reads an INI value: a Python literal if the whole of it is one, and otherwise text.
func parseLiteral(text string, pos value.Pos) value.Value {
	p := &literalParser{rest: text, pos: pos}
	if v, ok := p.tuple(""); ok {
		return v
	}
	return value.Authored(text, pos)
}

type literalParser struct {
	rest  string
	pos   value.Pos
	depth int
}

// take passes token if it is next. The empty token is the end of the text, or a comment.
func (p *literalParser) take(token string) (ok bool) {
	p.rest = strings.TrimLeft(p.rest, " \t")
	if token == "" {
		return p.rest == "" || p.rest[0] == '#'
	}
	p.rest, ok = strings.CutPrefix(p.rest, token)
	return ok
}

// items calls item for each of the things between commas, up to end, and reports whether there was a comma.
func (p *literalParser) items(end string, item func() bool) (comma, ok bool) {
	p.depth++
	defer func() { p.depth-- }()
	for !p.take(end) {
		if p.depth > maxLiteralDepth || !item() {
			return false, false
		}
		if !p.take(",") {
			return comma, p.take(end)
		}
		comma = true
	}
	return comma, true
}

func (p *literalParser) list(end string) (list value.List, comma, ok bool) {
	list = value.List{}
	comma, ok = p.items(end, func() bool {
		item, ok := p.value()
		list = append(list, item)
		return ok
	})
	return list, comma, ok
}

// tuple gives a list, or the value itself if it stands alone with no comma.
func (p *literalParser) tuple(end string) (value.Value, bool) {
	list, comma, ok := p.list(end)
	if ok && len(list) == 1 && !comma {
		return list[0], true
	}
	return list, ok && (len(list) > 0 || end != "")
}

func (p *literalParser) value() (value.Value, bool) {
	switch {
	case p.take("True"):
		return true, true
	case p.take("False"):
		return false, true
	case p.take("None"):
		return nil, true
	case p.take("("):
		return p.tuple(")")
	case p.take("["):
		list, _, ok := p.list("]")
		return list, ok
	case p.take("{"):
		return p.braces()
	}
	if text, ok := p.quoted(); ok {
		for more := ""; ok; more, ok = p.quoted() {
			text += more
		}
		return value.Authored(text, p.pos), true
	}
	return p.number()
}

// braces reads a dict, or a set as a list.
func (p *literalParser) braces() (value.Value, bool) {
	dict, set := &value.Map{Pos: p.pos}, &value.Map{}
	_, ok := p.items("}", func() bool {
		key, ok := p.value()
		switch key.(type) {
		case value.List, *value.Map:
			return false
		}
		if !p.take(":") {
			set.Set(key, nil)
			return ok && dict.Len() == 0
		}
		item, valid := p.value()
		dict.Set(key, item)
		return ok && valid && set.Len() == 0
	})
	if set.Len() == 0 {
		return dict, ok
	}
	var members value.List
	for member := range set.All() {
		members = append(members, member)
	}
	return members, ok
}

func (p *literalParser) number() (value.Value, bool) {
	if p.rest == "" || !strings.Contains("+-.0123456789", p.rest[:1]) {
		return nil, false
	}
	parts := numberSyntax().FindStringSubmatch(p.rest)
	if parts == nil || len(parts[0]) > maxNumberLength {
		return nil, false
	}
	p.rest = p.rest[len(parts[0]):]
	if parts[2] != "" {
		// The syntax is valid, and a number out of range is infinite.
		f, _ := strconv.ParseFloat(parts[1]+strings.ReplaceAll(parts[2], "_", ""), 64)
		return f, true
	}
	n, ok := new(big.Int).SetString(parts[1]+parts[3], 0)
	if ok && n.IsInt64() {
		return n.Int64(), true
	}
	return n.String(), ok
}

func (p *literalParser) quoted() (string, bool) {
	rest := strings.TrimLeft(p.rest, " \t")
	start := strings.IndexAny(rest[:min(len(rest), 3)], `'"`)
	if start < 0 {
		return "", false
	}
	prefix, quote := strings.ToLower(rest[:start]), rest[start:start+1]
	if prefix != "u" && prefix != "rb" && !strings.Contains("br", prefix) {
		return "", false
	}
	if triple := strings.Repeat(quote, 3); strings.HasPrefix(rest[start:], triple) {
		quote = triple
	}
	var out strings.Builder
	for rest = rest[start+len(quote):]; !strings.HasPrefix(rest, quote); {
		text, size := rest[:min(len(rest), 1)], 1
		switch {
		case rest == "", rest == `\`:
			return "", false
		case rest[0] == '\\' && strings.Contains(prefix, "r"):
			text, size = rest[:2], 2
		case rest[0] == '\\':
			if text, size = unescape(rest); size == 0 {
				return "", false
			}
		}
		out.WriteString(text)
		rest = rest[size:]
	}
	p.rest = rest[len(quote):]
	return out.String(), true
}

// unescape reads the escape that text starts with. The size is 0 if Python would refuse it.
func unescape(text string) (decoded string, size int) {
	octal := text[1:min(len(text), 4)]
	if octal = octal[:len(octal)-len(strings.TrimLeft(octal, "01234567"))]; octal != "" {
		code, _ := strconv.ParseInt(octal, 8, 32)
		return string(rune(code)), 1 + len(octal)
	}
	r, _, tail, err := strconv.UnquoteChar(text, text[1])
	switch {
	case err == nil && utf8.ValidRune(r):
		return string(r), len(text) - len(tail)
	case strings.Contains("xuU", text[1:2]):
		return "", 0
	}
	return text[:2], 2
}
