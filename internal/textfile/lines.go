package textfile

import (
	"iter"
	"strings"
	"unicode/utf8"
)

// Lines breaks text wherever Python's splitlines does, which playbooks rely on.
func Lines(text string, keepEnds bool) iter.Seq[string] {
	return func(yield func(string) bool) {
		for rest := text; rest != ""; {
			end := strings.IndexAny(rest, "\n\r\v\f\x1c\x1d\x1e\u0085\u2028\u2029")
			if end < 0 {
				end = len(rest)
			}
			_, width := utf8.DecodeRuneInString(rest[end:])
			if strings.HasPrefix(rest[end:], "\r\n") {
				width = 2
			}
			line := rest[:end]
			if keepEnds {
				line = rest[:end+width]
			}
			if rest = rest[end+width:]; !yield(line) {
				return
			}
		}
	}
}
