package ui

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/width"
)

// Safe spells out whatever a terminal would obey rather than show: escapes, control and bidi
// characters, and bytes that are not UTF-8. Line feeds and tabs stay.
func Safe(text string) string { return escape(text, "\n\t", spell) }

// SafeLine is Safe for text that must stay on one line, such as a name or a table's cell.
func SafeLine(text string) string { return escape(text, "", spell) }

// SafeJSON escapes what encoding/json lets through. The meaning stays, as such characters can only be in strings.
func SafeJSON(text string) string {
	return escape(text, "\n", func(r rune, _ byte) string { return fmt.Sprintf(`\u%04x`, r) })
}

func spell(r rune, first byte) string {
	if i := strings.IndexRune("\n\r\t", r); i >= 0 {
		return `\` + "nrt"[i:i+1]
	}
	if r < utf8.RuneSelf || r == utf8.RuneError {
		return fmt.Sprintf(`\x%02x`, first)
	}
	return fmt.Sprintf(`\u%04x`, r)
}

func escape(text, kept string, replace func(r rune, first byte) string) string {
	var out strings.Builder
	copied := 0
	for i := 0; i < len(text); {
		r, size := utf8.DecodeRuneInString(text[i:])
		if (isObeyed(r) && !strings.ContainsRune(kept, r)) || (r == utf8.RuneError && size == 1) {
			out.WriteString(text[copied:i])
			out.WriteString(replace(r, text[i]))
			copied = i + size
		}
		i += size
	}
	if copied == 0 {
		return text
	}
	return out.String() + text[copied:]
}

func isObeyed(r rune) bool {
	if r < 0xa0 {
		return r < ' ' || r >= 0x7f
	}
	return r == '\u2028' || r == '\u2029' || unicode.Is(unicode.Bidi_Control, r)
}

func runeColumns(r rune) int {
	if r < 0x300 {
		return 1
	}
	if unicode.In(r, unicode.Mn, unicode.Me, unicode.Cf) {
		return 0
	}
	if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
		return 2
	}
	return 1
}

// columns is the room that safe text takes on a terminal.
func columns(text string) (n int) {
	for _, r := range text {
		n += runeColumns(r)
	}
	return n
}

// clip cuts safe text to at most limit columns.
func clip(text string, limit int) string {
	used, cut := 0, 0
	for i, r := range text {
		if used < limit {
			cut = i
		}
		if used += runeColumns(r); used > limit {
			if limit < 1 {
				return ""
			}
			return text[:cut] + "…"
		}
	}
	return text
}

func pad(text string, least int) string {
	return text + strings.Repeat(" ", max(0, least-columns(text)))
}

// color is the parameter of an SGR sequence.
type color string

const (
	uncolored color = ""
	bold      color = "1"
	dim       color = "2"
	red       color = "31"
	green     color = "32"
	yellow    color = "33"
	magenta   color = "35"
	cyan      color = "36"
)

// palette is whether colour is on.
type palette bool

func (p palette) paint(c color, text string) string {
	if !p || c == uncolored || text == "" {
		return text
	}
	return "\x1b[" + string(c) + "m" + text + "\x1b[0m"
}
