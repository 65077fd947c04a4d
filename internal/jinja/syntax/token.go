package syntax

import (
	"math/big"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"kk.dev/kk/internal/value"
)

type tokenKind int

const (
	tokenEOF tokenKind = iota
	tokenText
	tokenOutput    // {{
	tokenStatement // {%
	tokenEnd       // }} or %}
	tokenName
	tokenOperator
	tokenString
	tokenNumber
)

type token struct {
	kind  tokenKind
	text  string
	value value.Value
	line  int
}

func (t token) String() string {
	if t.text == "" {
		return "the end"
	}
	if t.kind == tokenString {
		return "a string"
	}
	return strconv.Quote(t.text)
}

const (
	decimal         = "0123456789"
	maxNumberLength = 4000
)

const goTemplateAdvice = "this looks like a Go template, and these are Jinja templates: write {{ name }}, not {{ .name }}; " +
	"to pass Go template text on to another program, put it between {% raw %} and {% endraw %}"

// token emits the next token inside a tag.
func (l *lexer) token(literalBackslashes bool) token {
	rest := l.rest()
	first, _ := utf8.DecodeRuneInString(rest)
	t := token{line: l.line}
	switch {
	case first == '_' || unicode.IsLetter(first):
		after := strings.TrimLeftFunc(rest, func(r rune) bool { return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) })
		t.kind, t.text = tokenName, rest[:len(rest)-len(after)]
	case first >= '0' && first <= '9':
		t.kind = tokenNumber
		t.text, t.value = l.number(rest)
	case first == '\'' || first == '"':
		t.kind, t.text = tokenString, l.quoted(rest)
		text := strings.ReplaceAll(t.text[1:len(t.text)-1], "\n", l.NewlineSequence)
		if !literalBackslashes {
			text = l.unescape(text)
		}
		t.value = text
	default:
		t.kind, t.text = tokenOperator, l.operator(rest, first)
	}
	l.advance(len(t.text))
	l.tokens = append(l.tokens, t)
	return t
}

func (l *lexer) operator(rest string, first rune) string {
	for _, pair := range [...]string{"//", "**", "==", "!=", ">=", "<="} {
		if strings.HasPrefix(rest, pair) {
			return pair
		}
	}
	switch {
	case strings.HasPrefix(rest, "&&"), strings.HasPrefix(rest, "||"), first == '!':
		fail(l.line, `write "and", "or" and "not" for &&, || and !`)
	case first == '.' && l.followsGoFunction():
		fail(l.line, "%s", goTemplateAdvice)
	case first == '$':
		fail(l.line, `unexpected "$"; %s`, goTemplateAdvice)
	case !strings.ContainsRune("+-/*%~[](){}><=.:|,", first):
		fail(l.line, "unexpected %q", string(first))
	}
	return rest[:1]
}

// followsGoFunction reports whether the tag so far is like "{{ range ", which Jinja would join to the ".items" after it.
func (l *lexer) followsGoFunction() bool {
	n := len(l.tokens)
	return n >= 2 && l.tokens[n-2].kind == tokenOutput && l.source[l.at-1] == ' ' &&
		slices.Contains([]string{"range", "if", "with", "index", "len", "json", "toYaml", "toJson"}, l.tokens[n-1].text)
}

// digits returns the end of the run of digits that starts at s[at], with single underscores between them.
func digits(s string, at int, set string) int {
	is := func(i int) bool { return i < len(s) && strings.IndexByte(set, s[i]) >= 0 }
	for start := at; is(at) || at > start && is(at+1) && s[at] == '_'; {
		at++
	}
	return at
}

func (l *lexer) number(s string) (string, value.Value) {
	end := digits(s, 0, decimal)
	whole := end
	if len(s) > 2 && s[0] == '0' && strings.ContainsRune("xXoObB", rune(s[1])) {
		end = digits(s, 2, decimal+"abcdefABCDEF")
		whole = end
	} else if l.at == 0 || l.source[l.at-1] != '.' { // In xs.0.1 the numbers are indexes.
		if strings.HasPrefix(s[end:], ".") && digits(s, end+1, decimal) > end+1 {
			end = digits(s, end+1, decimal)
		}
		for _, marker := range [...]string{"e", "E", "e+", "E+", "e-", "E-"} {
			if at := end + len(marker); strings.HasPrefix(s[end:], marker) && digits(s, at, decimal) > at {
				end = digits(s, at, decimal)
				break
			}
		}
	}
	text := strings.ReplaceAll(s[:end], "_", "")
	switch {
	case end > maxNumberLength:
		fail(l.line, "a number has more than %d digits", maxNumberLength)
	case end > whole:
		f, _ := strconv.ParseFloat(text, 64) // Out of range gives infinity, as in Python.
		return s[:end], f
	case text[0] == '0' && strings.Trim(text, "0") != "" && strings.Trim(text, decimal) == "":
		fail(l.line, "a number cannot start with 0: write '%s' for text, or 0o%s for octal", text, text[1:])
	}
	n, ok := new(big.Int).SetString(text, 0)
	if !ok {
		fail(l.line, "%s is not a number", text)
	}
	if n.IsInt64() {
		return s[:end], n.Int64()
	}
	return s[:end], n
}

func (l *lexer) quoted(s string) string {
	for i := 1; i < len(s); i++ {
		switch s[i] {
		case '\\':
			i++
		case s[0]:
			return s[:i+1]
		}
	}
	fail(l.line, "a string has no closing %s", s[:1])
	return ""
}

// unescape applies Python's escapes. One that it does not know keeps its backslash.
func (l *lexer) unescape(s string) string {
	var out strings.Builder
	for {
		text, rest, found := strings.Cut(s, `\`)
		out.WriteString(text)
		if !found || rest == "" {
			return out.String()
		}
		size := 1
		if i := strings.IndexByte(`abfnrtv\'"`, rest[0]); i >= 0 {
			out.WriteByte("\a\b\f\n\r\t\v\\'\""[i])
		} else if i := strings.IndexByte("xuU", rest[0]); i >= 0 {
			size += 2 << i
			code, err := strconv.ParseUint(rest[1:min(size, len(rest))], 16, 21)
			if err != nil || size > len(rest) {
				fail(l.line, `\%c needs %d hexadecimal digits; write \\ for a backslash`, rest[0], size-1)
			}
			out.WriteRune(rune(code))
		} else if size = min(3, len(rest)-len(strings.TrimLeft(rest, "01234567"))); size > 0 {
			code, _ := strconv.ParseUint(rest[:size], 8, 16)
			out.WriteRune(rune(code))
		} else if rest[0] == '\n' {
			size = 1
		} else {
			out.WriteByte('\\')
		}
		s = rest[size:]
	}
}
