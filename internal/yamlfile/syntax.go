package yamlfile

import (
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

const hintTemplate = `a value that starts with {{ must be in quotes, as in "{{ name }}"`

// checkCharacters finds what the YAML library refuses without saying where.
func (b *builder) checkCharacters(text string) error {
	line := 1
	for i, r := range text {
		switch {
		case r == '\n':
			line++
		case r >= ' ' && r < 0x7f, r == '\t', r == '\r', r == 0x85:
		case r < 0xa0, r == 0xfffe, r == 0xffff:
			return b.errorf(line, `YAML does not allow the control character %U; write it as \u%04x between double quotes`, r, r)
		case r == utf8.RuneError && !strings.HasPrefix(text[i:], string(utf8.RuneError)):
			return b.errorf(line, "the byte 0x%02x is not UTF-8; save the file as UTF-8", text[i])
		}
	}
	return nil
}

func (b *builder) syntaxError(text string, decoder *yaml.Decoder, err error) error {
	parts := regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`).FindStringSubmatch(err.Error())
	problem := parts[2]
	lines := strings.Split(strings.TrimSuffix(text, "\n"), "\n")
	line, _ := strconv.Atoi(parts[1])
	switch anchor, unknown := strings.CutPrefix(problem, "unknown anchor '"); {
	case strings.Contains(problem, "exceeded max depth"):
		return b.reach(maxDepth+1, max(line, 1))
	case unknown:
		anchor, _, _ = strings.Cut(anchor, "'")
		line = mark(decoder, "event", "start_mark")
		return b.errorf(line, "no anchor &%s comes before this alias; put quotes around text that starts with *", anchor)
	case strings.Contains(problem, "end of stream"), strings.Contains(problem, "expected ':'"), strings.Contains(problem, "expected ','"):
		// These are noticed long after the quote, key or bracket that is at fault.
		line = max(mark(decoder, "parser", "context_mark"), 1)
	default:
		line = max(mark(decoder, "parser", "problem_mark"), line, 1)
	}
	line = min(line, len(lines))
	// A // comment, or a key with no plain space after its colon, reads as the start of some text,
	// and the fault shows on the line after it.
	if line > 1 && strings.Contains(problem, "mapping values") && regexp.MustCompile(`^\s*(//|(- )?\w+:\S)`).MatchString(lines[line-2]) {
		line--
	}
	// The line itself is not shown: it may hold a password.
	return b.errorf(line, "invalid YAML: %s%s", problem, hint(problem, lines[line-1]))
}

// mark returns the line of one of the parser's positions, or 0. The library keeps them to itself, and its
// message names the start of the enclosing block, which in a playbook can be hundreds of lines too early.
func mark(decoder *yaml.Decoder, owner, name string) int {
	v := reflect.ValueOf(decoder)
	for _, field := range []string{"parser", owner, name, "line"} {
		if v = reflect.Indirect(v); v.Kind() != reflect.Struct {
			return 0
		}
		v = v.FieldByName(field)
	}
	if !v.CanInt() {
		return 0
	}
	return int(v.Int()) + 1
}

func hint(problem, line string) string {
	matches := func(pattern string) bool { return regexp.MustCompile(pattern).MatchString(line) }
	const valueStart = `^\s*(- +)*([^\s"'][^:]*: +)?`
	switch {
	case matches(`^[ -]*\t`), strings.Contains(problem, "tab character"):
		return "; indent with spaces, not tabs"
	case matches(`^[^#]*\x{a0}`):
		return "; the line has a no-break space (U+00A0) where a plain space may be meant"
	case matches("^```"):
		return "; remove the ``` lines, which came with the text from a web page"
	case matches(`^\s*(//|/\*)`):
		return "; a comment starts with #"
	case matches(`^(<{7}|={7}|>{7})`):
		return "; the file has an unfinished merge"
	case matches(valueStart + `\{[{%]`):
		return "; " + hintTemplate
	case strings.Contains(problem, "escape"), strings.Contains(problem, "hexdecimal"):
		return `; between double quotes write \\ for a backslash, or use single quotes`
	case strings.Contains(problem, "end of stream"):
		return "; a quote that opens on this line is never closed"
	case strings.Contains(problem, "expected ','"):
		return "; a bracket that opens on this line is not closed, or an item needs a comma or quotes"
	case strings.Contains(problem, "expected ':'"), matches(`^\s*(- )?\w+:\S`):
		return `; a key needs ": " after it, with the space`
	case strings.Contains(problem, "mapping values") && matches(`: .*:( |$)`):
		return `; put quotes around a value that contains ": "`
	case matches(valueStart + `("[^"]*"|'[^']*')\s*[^\s:#]`):
		return "; a value that starts with a quote must end with it, so put other quotes around the whole value"
	case matches(valueStart + "[@`%*&]"):
		return "; put quotes around a value that starts with @, `, %, * or &"
	}
	return "; check the indentation of this line and the one above"
}
