package pyregexp

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"kk.dev/kk/internal/value"
)

const (
	decimalDigits = "0123456789"
	maxNesting    = 500
)

// translation rewrites a Python pattern in the engine's .NET dialect. Every
// group loses its name, because .NET would number the named ones last.
type translation struct {
	rest   string
	out    []byte
	flags  Flags
	names  map[string]int
	groups int
	open   []openGroup
	// atom is where the last repeatable item starts in out, or -1.
	atom int
}

type openGroup struct {
	start int
	flags Flags
}

func translate(pattern string, flags Flags) (*translation, error) {
	t := &translation{rest: pattern, flags: flags, names: map[string]int{}, atom: -1}
	for t.rest != "" {
		if err := t.item(); err != nil {
			return nil, err
		}
	}
	if len(t.open) > 0 {
		return nil, errors.New("a ( is never closed")
	}
	return t, nil
}

func (t *translation) take(prefix string) (found bool) {
	t.rest, found = strings.CutPrefix(t.rest, prefix)
	return found
}

func (t *translation) until(end string) (text string, found bool) {
	text, t.rest, found = strings.Cut(t.rest, end)
	return text, found
}

func (t *translation) next() rune {
	_, size := utf8.DecodeRuneInString(t.rest)
	char := value.Runes(t.rest[:size])[0]
	t.rest = t.rest[size:]
	return char
}

func (t *translation) write(s string) { t.out = append(t.out, s...) }

func (t *translation) item() error {
	if quantifier := t.quantifier(); quantifier != "" {
		return t.repeat(quantifier)
	}
	start := len(t.out)
	switch char := t.next(); {
	case t.flags&Verbose != 0 && unicode.IsSpace(char):
	case t.flags&Verbose != 0 && char == '#':
		t.until("\n")
	case char == '(':
		return t.openGroup()
	case char == ')':
		if len(t.open) == 0 {
			return errors.New("a ) closes nothing")
		}
		last := t.open[len(t.open)-1]
		t.open, t.atom, t.flags = t.open[:len(t.open)-1], last.start, last.flags
		t.write(")")
	case char == '|' || char == '^' || char == '$':
		t.atom = -1
		t.write(string(char))
	case char == '[':
		t.atom = start
		return t.class()
	case char == '\\':
		t.atom = start
		return t.escape(false)
	case char == '.':
		t.atom = start
		t.write(".")
	default:
		t.atom = start
		t.literal(char)
	}
	return nil
}

func (t *translation) literal(char rune) {
	if isLetter(char) || char > 0xffff {
		t.write(string(char))
	} else {
		t.out = fmt.Appendf(t.out, `\u%04x`, char)
	}
}

// quantifier takes *, +, ? or {m,n} if one comes next.
func (t *translation) quantifier() string {
	for _, sign := range []string{"*", "+", "?"} {
		if t.take(sign) {
			return sign
		}
	}
	if t.rest[0] != '{' {
		return ""
	}
	end := 1 + leading(t.rest[1:], decimalDigits+",", len(t.rest))
	bounds := t.rest[1:end]
	if bounds == "" || strings.Count(bounds, ",") > 1 || !strings.HasPrefix(t.rest[end:], "}") {
		return ""
	}
	t.rest = t.rest[end+1:]
	if bounds[0] == ',' {
		bounds = "0" + bounds
	}
	return "{" + bounds + "}"
}

func (t *translation) repeat(quantifier string) error {
	if t.atom < 0 {
		return fmt.Errorf("%s has nothing to repeat", quantifier)
	}
	t.write(quantifier)
	if t.take("?") {
		t.write("?")
	} else if t.take("+") {
		t.out = append(slices.Insert(t.out, t.atom, []byte("(?>")...), ')')
	}
	t.atom = -1
	return nil
}

func (t *translation) push(opening string) error {
	if len(t.open) >= maxNesting {
		return fmt.Errorf("groups are nested more than %d deep", maxNesting)
	}
	t.open, t.atom = append(t.open, openGroup{len(t.out), t.flags}), -1
	t.write(opening)
	return nil
}

func (t *translation) openGroup() error {
	for _, kind := range []string{"?:", "?=", "?!", "?<=", "?<!", "?>"} {
		if t.take(kind) {
			return t.push("(" + kind)
		}
	}
	switch {
	case t.take("?#"):
		t.until(")")
		return nil
	case t.take("?P="):
		name, _ := t.until(")")
		t.atom = len(t.out)
		return t.reference(`\k<%d>`, name)
	case t.take("?("):
		name, _ := t.until(")")
		return errors.Join(t.push("(?"), t.reference("(%d)", name))
	case t.take("?P<"):
		name, closed := t.until(">")
		if _, taken := t.names[name]; taken || !closed || name == "" {
			return fmt.Errorf("%q cannot name a group", name)
		}
		t.names[name] = t.groups + 1
	case t.take("?"):
		return t.inlineFlags()
	}
	t.groups++
	return t.push("(")
}

func (t *translation) reference(format, name string) error {
	group, known := t.names[name]
	if n, err := strconv.Atoi(name); err == nil {
		group, known = n, n > 0 && n <= t.groups
	}
	if !known {
		return fmt.Errorf("there is no group %s", name)
	}
	t.out = fmt.Appendf(t.out, format, group)
	return nil
}

func (t *translation) inlineFlags() error {
	letters := t.rest[:leading(t.rest, "aimsux-", len(t.rest))]
	t.rest = t.rest[len(letters):]
	flags, clearing, forEngine := t.flags, false, ""
	for _, letter := range letters {
		flag := map[rune]Flags{'a': ASCII, 'i': IgnoreCase, 'm': Multiline, 's': DotAll, 'x': Verbose}[letter]
		if clearing = clearing || letter == '-'; clearing {
			flags &^= flag
		} else {
			flags |= flag
		}
		if strings.ContainsRune("ims-", letter) {
			forEngine += string(letter)
		}
	}
	var err error
	switch {
	case letters != "" && t.take(":"):
		err = t.push("(?" + strings.TrimSuffix(forEngine, "-") + ":")
	case letters == "" || !t.take(")"):
		err = errors.New("unknown kind of group after (?; a named group is written (?P<name>...)")
	case len(t.out) > 0:
		err = fmt.Errorf("(?%s) must be at the start", letters)
	}
	t.flags = flags
	return err
}

func (t *translation) class() error {
	t.write("[")
	if t.take("^") {
		t.write("^")
	}
	for first := true; first || !t.take("]"); first = false {
		if err := t.classMember(); err != nil {
			return err
		}
		if !strings.HasPrefix(t.rest, "-]") && t.take("-") {
			t.write("-")
			if err := t.classMember(); err != nil {
				return err
			}
		}
	}
	t.write("]")
	return nil
}

func (t *translation) classMember() error {
	switch {
	case t.rest == "":
		return errors.New("a [ is never closed")
	case t.take(`\`):
		return t.escape(true)
	}
	t.literal(t.next())
	return nil
}

func (t *translation) escape(inClass bool) error {
	if t.rest == "" {
		return errors.New("it ends with a backslash")
	}
	if char, size := octal(t.rest); size > 0 {
		t.rest = t.rest[size:]
		t.literal(char)
		return nil
	}
	if size := leading(t.rest, decimalDigits, 2); size > 0 && !inClass {
		number := t.rest[:size]
		t.rest = t.rest[size:]
		return t.reference(`\k<%d>`, number)
	}
	switch char := t.next(); {
	case t.flags&ASCII != 0 && strings.ContainsRune("dDsSwW", char):
		members := map[rune]string{'d': "0-9", 'D': `\x00-/:-` + "\U0010ffff", 's': `\t-\r `, 'S': `\x00-\x08\x0e-\x1f!-` + "\U0010ffff",
			'w': "0-9A-Z_a-z", 'W': `\x00-/:-@\x5b-\x5e\x60\x7b-` + "\U0010ffff"}[char]
		if !inClass {
			members = "[" + members + "]"
		}
		t.write(members)
	case strings.ContainsRune("abfnrtvdDsSwW", char) || !inClass && strings.ContainsRune("ABz", char):
		t.write(`\` + string(char))
	case char == 'Z' && !inClass:
		t.write(`\z`)
	case strings.ContainsRune("xuU", char):
		size := map[rune]int{'x': 2, 'u': 4, 'U': 8}[char]
		code, err := strconv.ParseUint(t.rest[:min(size, len(t.rest))], 16, 21)
		if err != nil || len(t.rest) < size {
			return fmt.Errorf(`\%c needs %d hexadecimal digits`, char, size)
		}
		t.rest = t.rest[size:]
		t.literal(rune(code))
	case isLetter(char):
		return fmt.Errorf(`\%c is not an escape`, char)
	case inClass && char >= '1' && char <= '7':
		t.literal(char - '0')
	default:
		t.literal(char)
	}
	return nil
}

// octal reads a character code: a zero and up to two more digits, or exactly three digits.
func octal(s string) (char rune, size int) {
	size = leading(s, "01234567", 3)
	if size == 0 || size < 3 && s[0] != '0' {
		return 0, 0
	}
	code, _ := strconv.ParseUint(s[:size], 8, 16)
	return rune(code), size
}

// leading counts the bytes of set that s starts with, up to limit.
func leading(s, set string, limit int) int { return min(limit, len(s)-len(strings.TrimLeft(s, set))) }

func isLetter(char rune) bool { return char >= 'a' && char <= 'z' || char >= 'A' && char <= 'Z' }
