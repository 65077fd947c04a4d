package pyregexp

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

const maxResult = 1 << 30

// Sub is re.subn: it replaces the first count matches, or all if count is 0, and says how many it replaced.
// The replacement may hold \1, \g<1>, \g<name> and escapes such as \n.
func (re *Regexp) Sub(s, replacement string, count int) (string, int, error) {
	pieces, err := re.parseReplacement(replacement)
	if err != nil || count < 0 {
		return s, 0, err
	}
	matches, err := re.find(re.anywhere, s, count)
	if len(matches) == 0 {
		return s, 0, err
	}
	var out strings.Builder
	copied := 0
	for _, m := range matches {
		start, end := m.Span()
		out.WriteString(s[copied:start])
		if err := m.write(&out, pieces); err != nil {
			return s, 0, err
		}
		copied = end
	}
	out.WriteString(s[copied:])
	return out.String(), len(matches), nil
}

// Expand is Match.expand: the replacement, with this match's groups filled in.
func (m *Match) Expand(replacement string) (string, error) {
	pieces, err := m.re.parseReplacement(replacement)
	if err != nil {
		return "", err
	}
	var out strings.Builder
	err = m.write(&out, pieces)
	return out.String(), err
}

// piece is literal text followed by a group, or by none if group is negative.
type piece struct {
	text  string
	group int
}

func (m *Match) write(out *strings.Builder, pieces []piece) error {
	for _, p := range pieces {
		group, _ := m.Group(p.group)
		if out.Len()+len(p.text)+len(group) > maxResult {
			return fmt.Errorf("the replaced text would be larger than %d MiB", maxResult>>20)
		}
		out.WriteString(p.text)
		out.WriteString(group)
	}
	return nil
}

func (re *Regexp) parseReplacement(replacement string) ([]piece, error) {
	var pieces []piece
	for rest := replacement; ; {
		text, escape, found := strings.Cut(rest, `\`)
		pieces = append(pieces, piece{text, -1})
		if !found {
			return pieces, nil
		}
		p, size, err := re.parseEscape(escape)
		if err == nil && p.group > re.groups {
			err = fmt.Errorf(`the pattern has no group %d (write \g<1>0 for group 1 followed by 0)`, p.group)
		}
		if err != nil {
			return nil, fmt.Errorf("invalid replacement: %w", err)
		}
		pieces, rest = append(pieces, p), escape[size:]
	}
}

// parseEscape reads what follows a backslash, and says how many bytes that took.
func (re *Regexp) parseEscape(s string) (piece, int, error) {
	if s == "" {
		return piece{}, 0, errors.New("it ends with a backslash")
	}
	if i := strings.IndexByte(`abfnrtv\`, s[0]); i >= 0 {
		return piece{"\a\b\f\n\r\t\v\\"[i : i+1], -1}, 1, nil
	}
	if char, size := octal(s); size > 0 {
		return piece{string(char), -1}, size, nil
	}
	if size := leading(s, decimalDigits, 2); size > 0 {
		group, err := strconv.Atoi(s[:size])
		return piece{"", group}, size, err
	}
	if rest, ok := strings.CutPrefix(s, "g<"); ok {
		name, _, closed := strings.Cut(rest, ">")
		group, known := re.group(name)
		if !closed || !known {
			return piece{}, 0, fmt.Errorf("the pattern has no group %q", name)
		}
		return piece{"", group}, len("g<>") + len(name), nil
	}
	if isLetter(rune(s[0])) {
		return piece{}, 0, fmt.Errorf(`\%c is not an escape; write \\ for a backslash`, s[0])
	}
	return piece{`\`, -1}, 0, nil
}

func (re *Regexp) group(nameOrNumber string) (int, bool) {
	if n, err := strconv.ParseUint(nameOrNumber, 10, 16); err == nil {
		return int(n), true
	}
	return re.GroupIndex(nameOrNumber)
}

// Escape is re.escape.
func Escape(s string) string {
	var out strings.Builder
	for i := range len(s) {
		if strings.IndexByte("()[]{}?*+-|^$\\.&~# \t\n\r\v\f", s[i]) >= 0 {
			out.WriteByte('\\')
		}
		out.WriteByte(s[i])
	}
	return out.String()
}
