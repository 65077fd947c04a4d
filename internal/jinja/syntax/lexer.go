package syntax

import (
	"cmp"
	"fmt"
	"strings"
	"unicode"
)

// Options are the settings that change how a template is read. Empty delimiters mean the usual ones.
type Options struct {
	TrimBlocks, LstripBlocks   bool
	NewlineSequence            string
	VariableStart, VariableEnd string
	BlockStart, BlockEnd       string
	CommentStart, CommentEnd   string
	KeepTrailingNewline        bool
	// LiteralBackslashes turns escapes off in the strings of {{ }}, where YAML has had its turn at them.
	LiteralBackslashes bool
}

func (o Options) withDefaults() Options {
	o.NewlineSequence = cmp.Or(o.NewlineSequence, "\n")
	o.VariableStart, o.VariableEnd = cmp.Or(o.VariableStart, "{{"), cmp.Or(o.VariableEnd, "}}")
	o.BlockStart, o.BlockEnd = cmp.Or(o.BlockStart, "{%"), cmp.Or(o.BlockEnd, "%}")
	o.CommentStart, o.CommentEnd = cmp.Or(o.CommentStart, "{#"), cmp.Or(o.CommentEnd, "#}")
	return o
}

// Error is a mistake in a template's syntax.
type Error struct {
	Line    int
	Message string
}

func (e *Error) Error() string { return "template syntax: " + e.Message }

// fail unwinds to Parse or ParseExpression.
func fail(line int, format string, args ...any) {
	panic(&Error{line, fmt.Sprintf(format, args...)})
}

// lexer cuts a template into text and tags.
type lexer struct {
	Options
	source string
	at     int
	line   int
	tokens []token
}

func newLexer(source string, options Options) *lexer {
	if strings.Contains(source, "\r") {
		source = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(source)
	}
	if !options.KeepTrailingNewline {
		source = strings.TrimSuffix(source, "\n")
	}
	return &lexer{Options: options.withDefaults(), source: source, line: 1}
}

func (l *lexer) rest() string { return l.source[l.at:] }

func (l *lexer) advance(n int) {
	l.line += strings.Count(l.source[l.at:l.at+n], "\n")
	l.at += n
}

func (l *lexer) take(prefix string) bool {
	found := strings.HasPrefix(l.rest(), prefix)
	if found {
		l.advance(len(prefix))
	}
	return found
}

func trimSpace(s string) string { return strings.TrimLeftFunc(s, unicode.IsSpace) }

func (l *lexer) skipSpace() { l.advance(len(l.rest()) - len(trimSpace(l.rest()))) }

func (l *lexer) emit(kind tokenKind, text string) {
	l.tokens = append(l.tokens, token{kind: kind, text: text, line: l.line})
}

func (l *lexer) template() {
	if l.BlockStart == l.VariableStart || l.BlockStart == l.CommentStart || l.VariableStart == l.CommentStart {
		fail(1, "blocks, variables and comments must start with different delimiters")
	}
	for l.at < len(l.source) {
		offset, opener := l.nextTag()
		l.text(offset, opener)
		switch line := l.line; opener {
		case l.CommentStart:
			l.comment()
		case l.VariableStart:
			l.emit(tokenOutput, opener)
			l.tag(l.VariableEnd, l.LiteralBackslashes)
		case l.BlockStart:
			if after, ok := strings.CutPrefix(trimSpace(l.rest()), "raw"); ok && l.closesBlock(after) {
				l.raw(line)
				continue
			}
			l.emit(tokenStatement, opener)
			l.tag(l.BlockEnd, false)
		}
	}
}

// nextTag finds the next opening delimiter, preferring the longest. At the end it gives "".
func (l *lexer) nextTag() (offset int, opener string) {
	rest := l.rest()
	openers := [...]string{l.VariableStart, l.BlockStart, l.CommentStart}
	for ; offset < len(rest); offset++ {
		for _, candidate := range openers {
			if rest[offset] == candidate[0] && len(candidate) > len(opener) && strings.HasPrefix(rest[offset:], candidate) {
				opener = candidate
			}
		}
		if opener != "" {
			break
		}
	}
	return offset, opener
}

// text emits the next size bytes, trimmed as the tag after them asks, and moves past that tag's opener.
func (l *lexer) text(size int, opener string) {
	start, line := l.at, l.line
	text := l.rest()[:size]
	l.advance(size + len(opener))
	switch {
	case l.take("-"):
		text = strings.TrimRightFunc(text, unicode.IsSpace)
	case l.take("+"):
	case l.LstripBlocks && opener != "" && opener != l.VariableStart:
		indent := strings.LastIndexByte(text, '\n') + 1
		startsLine := indent > 0 || start == 0 || l.source[start-1] == '\n'
		if startsLine && trimSpace(text[indent:]) == "" {
			text = text[:indent]
		}
	}
	if text != "" {
		text = strings.ReplaceAll(text, "\n", l.NewlineSequence)
		l.tokens = append(l.tokens, token{kind: tokenText, text: text, line: line})
	}
}

// close moves past a closing delimiter, if one is next, and the whitespace that it swallows.
func (l *lexer) close(closer string, trims bool) bool {
	rest := l.rest()
	switch {
	case rest == "":
		return false
	case rest[0] == '-' && l.take("-"+closer):
		l.skipSpace()
	case rest[0] == '+' && closer != l.VariableEnd && l.take("+"+closer):
	case !l.take(closer):
		return false
	case trims:
		l.take("\n")
	}
	return true
}

func (l *lexer) closesBlock(s string) bool {
	s = trimSpace(s)
	return strings.HasPrefix(s, l.BlockEnd) || strings.HasPrefix(s, "-"+l.BlockEnd) || strings.HasPrefix(s, "+"+l.BlockEnd)
}

func (l *lexer) comment() {
	end := strings.Index(l.rest(), l.CommentEnd)
	if end < 0 {
		fail(l.line, "the comment that %s opens is never closed; if it is meant as text, as in the shell's ${#x}, put it between {%% raw %%} and {%% endraw %%}", l.CommentStart)
	}
	if end > 0 && strings.ContainsRune("+-", rune(l.rest()[end-1])) {
		end--
	}
	l.advance(end)
	l.close(l.CommentEnd, l.TrimBlocks)
}

func (l *lexer) raw(line int) {
	l.keywordTag("raw", false)
	for offset := 0; ; offset++ {
		next := strings.Index(l.rest()[offset:], l.BlockStart)
		if next < 0 {
			fail(line, "raw has no endraw")
		}
		offset += next
		inside := l.rest()[offset+len(l.BlockStart):]
		if strings.HasPrefix(inside, "-") || strings.HasPrefix(inside, "+") {
			inside = inside[1:]
		}
		if after, ok := strings.CutPrefix(trimSpace(inside), "endraw"); ok && l.closesBlock(after) {
			l.text(offset, l.BlockStart)
			l.keywordTag("endraw", l.TrimBlocks)
			return
		}
	}
}

func (l *lexer) keywordTag(keyword string, trims bool) {
	l.skipSpace()
	l.take(keyword)
	l.skipSpace()
	l.close(l.BlockEnd, trims)
}

// tag emits tokens up to closer, or to the end of the source if closer is "".
func (l *lexer) tag(closer string, literalBackslashes bool) {
	opened, brackets := l.line, 0
	for {
		l.skipSpace()
		line := l.line
		if closer == "" && l.rest() == "" || closer != "" && brackets <= 0 && l.close(closer, l.TrimBlocks && closer == l.BlockEnd) {
			l.tokens = append(l.tokens, token{kind: tokenEnd, text: closer, line: line})
			return
		}
		if l.rest() == "" {
			fail(opened, "%s is missing, or a bracket before it is not closed", closer)
		}
		switch t := l.token(literalBackslashes); {
		case t.kind != tokenOperator:
		case strings.Contains("([{", t.text):
			brackets++
		case strings.Contains(")]}", t.text):
			brackets--
		}
	}
}
