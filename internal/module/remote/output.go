package remote

import (
	"strings"
	"unicode/utf8"

	"kk.dev/kk/internal/value"
)

// Lines splits text as Python's splitlines does, without the line ends.
func Lines(text string) []string {
	lines := []string{}
	for text != "" {
		end := strings.IndexAny(text, "\n\r\v\f\x1c\x1d\x1e\u0085\u2028\u2029")
		if end < 0 {
			return append(lines, text)
		}
		_, width := utf8.DecodeRuneInString(text[end:])
		if strings.HasPrefix(text[end:], "\r\n") {
			width = 2
		}
		lines, text = append(lines, text[:end]), text[end+width:]
	}
	return lines
}

// Output returns the keys that `register` sees after a program has run.
func Output(code int, stdout, stderr string) *value.Map {
	return value.NewMap("rc", code, "stdout", stdout, "stderr", stderr, "stdout_lines", Lines(stdout), "stderr_lines", Lines(stderr))
}
