package pyyaml

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"kk.dev/kk/internal/value"
)

// otherType matches the text that YAML 1.1 would read as something other than a string.
var otherType = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:` + strings.Join([]string{
		`~|null|Null|NULL|<<|=|`,
		`yes|Yes|YES|no|No|NO|true|True|TRUE|false|False|FALSE|on|On|ON|off|Off|OFF`,
		`[-+]?(?:0b[01_]+|0[0-7_]*|0x[\da-fA-F_]+|[1-9][\d_]*(?::[0-5]?\d)*)`,
		`(?:[-+]?\d[\d_]*\.[\d_]*|\.\d[\d_]*)(?:[eE][-+]\d+)?|[-+]?\d[\d_]*(?::[0-5]?\d)+\.[\d_]*|[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)`,
		`\d{4}-\d\d-\d\d|\d{4}-\d\d?-\d\d?(?:[Tt]|[ \t]+)\d\d?:\d\d:\d\d(?:\.\d*)?(?:[ \t]*(?:Z|[-+]\d\d?(?::\d\d)?))?`,
	}, "|") + `)$`)
})

func isBreak(r rune) bool { return r == '\n' || r == '\r' || r == 0x85 || r == 0x2028 || r == 0x2029 }

func needsEscape(r rune) bool {
	printable := r == '\n' || r >= ' ' && r <= '~' || r >= 0xa0 && r < 0xd800 || r >= 0xe000 && r <= 0xfffd
	return !printable || r == 0xfeff || r != '\n' && isBreak(r)
}

func scalarText(v value.Value) string {
	switch v := v.(type) {
	case Timestamp:
		return string(v)
	case nil:
		return "null"
	case bool:
		return strconv.FormatBool(v)
	case float64:
		text := value.Repr(v)
		if !strings.Contains(text, ".") {
			return strings.NewReplacer("e", ".0e", "inf", ".inf", "nan", ".nan").Replace(text)
		}
	}
	return value.String(v)
}

func canBePlain(s string, inFlow bool) bool {
	padded := s + " "
	switch {
	case s == "", s[0] == ' ', s[len(s)-1] == ' ', strings.HasPrefix(s, "---"), strings.HasPrefix(s, "..."):
		return false
	case strings.ContainsRune("#,[]{}&*!|>'\"%@`", rune(s[0])), padded[:2] == "- ", padded[:2] == "? ":
		return false
	case strings.Contains(padded, ": "), strings.Contains(s, " #"), strings.Contains(s, "\n"):
		return false
	}
	return !inFlow || !strings.ContainsAny(s, ",?[]{}:")
}

// styleFor returns the first style that can hold s, from the wanted one on. Plain is 0.
func styleFor(s string, wanted byte, at place) byte {
	switch {
	case strings.ContainsFunc(s, needsEscape), strings.Contains(s, " \n"):
		return '"'
	case wanted == '|' && (s == "" || strings.HasSuffix(s, " ") || at.inFlow || at.isKey):
		return '"'
	case wanted == '|' || wanted == '"', wanted == 0 && canBePlain(s, at.inFlow):
		return wanted
	case strings.Contains(s, "\n "):
		return '"'
	}
	return '\''
}

func (e *emitter) scalar(v value.Value, at place) {
	text, wanted := scalarText(v), e.Style
	_, isString := v.(string)
	if isString && wanted == 0 && otherType().MatchString(text) {
		wanted = '\''
	}
	style, margin := styleFor(text, wanted, at), max(at.margin, 0)+e.Indent
	if !isString && style != 0 {
		e.sign("!", true)
	}
	switch style {
	case 0:
		e.sign("", true)
		e.folded([]rune(text), style, margin, !at.isKey)
	case '|':
		e.literal(text, margin)
	default:
		e.sign(string(style), true)
		e.folded(value.Runes(text), style, margin, !at.isKey)
		e.write(string(style))
	}
}

// folded writes text, moving to a new line at the first lone space past the width.
func (e *emitter) folded(text []rune, style byte, margin int, mayFold bool) {
	for i, r := range text {
		inside := i > 0 && i < len(text)-1
		switch {
		case r == ' ' && mayFold && inside && e.column > e.Width && text[i-1] != ' ' && (text[i+1] != ' ' || style == '"'):
			if e.newline(margin); text[i+1] == ' ' {
				e.write(`\`)
			}
		case style == '"':
			e.write(escaped(r))
		case r == '\n':
			// In single quotes a lone line break would be read as a space.
			if i == 0 || text[i-1] != '\n' {
				e.lineBreak()
			}
			if e.lineBreak(); i == len(text)-1 || text[i+1] != '\n' {
				e.newline(margin)
			}
		case r == '\'' && style == '\'':
			e.write("''")
		default:
			e.write(string(r))
		}
	}
}

func escaped(r rune) string {
	for i, special := range []rune("\x00\a\b\t\n\v\f\r\x1b\"\\\u0085\u2028\u2029") {
		if r == special {
			return `\` + `0abtnvfre"\NLP`[i:i+1]
		}
	}
	switch {
	case !needsEscape(r):
		return string(r)
	case r <= 0xff:
		return fmt.Sprintf(`\x%02X`, r)
	case r <= 0xffff:
		return fmt.Sprintf(`\u%04X`, r)
	}
	return fmt.Sprintf(`\U%08X`, r)
}

func (e *emitter) literal(text string, margin int) {
	e.sign("|", true)
	if text[0] == ' ' || text[0] == '\n' {
		e.write(strconv.Itoa(e.Indent))
	}
	if !strings.HasSuffix(text, "\n") {
		e.write("-")
	} else if text == "\n" || strings.HasSuffix(text, "\n\n") {
		e.write("+")
	}
	e.lineBreak()
	for line := range strings.Lines(text) {
		content, ended := strings.CutSuffix(line, "\n")
		if content != "" {
			e.newline(margin)
			e.write(content)
		}
		if ended {
			e.lineBreak()
		}
	}
}
