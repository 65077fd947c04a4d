// Package kv splits the key=value form of a task's arguments, and shell-like words.
package kv

import (
	"strings"

	"kk.dev/kk/internal/value"
)

// Parse takes the key=value words out of an author's text, which starts at pos. Quotes and Jinja blocks hold
// a word together. Values lose their quotes, have backslash escapes decoded, and may be Templates.
//
// isKey says which names are keys; nil accepts all. The other words are returned in rest as they were
// written, with their spacing, except that a lone backslash joins two lines.
func Parse(text string, pos value.Pos, isKey func(name string) bool) (pairs *value.Map, rest string, err error) {
	return parse(&scanner{text: text, authored: true}, pos, isKey)
}

// ParseData is Parse for text that is not an author's, and so is never a Template.
func ParseData(text string, pos value.Pos, isKey func(name string) bool) (pairs *value.Map, rest string, err error) {
	return parse(&scanner{text: text}, pos, isKey)
}

func parse(s *scanner, pos value.Pos, isKey func(string) bool) (*value.Map, string, error) {
	pairs := &value.Map{Pos: pos}
	var rest strings.Builder
	// owed is the space that goes before the next word of rest.
	owed := false
	indent := s.gap()
	for s.at < len(s.text) {
		start := s.at
		w, err := s.word()
		if err != nil {
			return nil, "", &value.Error{Pos: pos, Err: err}
		}
		gap := s.gap()
		if w.equals > 0 && (isKey == nil || isKey(w.key())) {
			text, err := decodeEscapes(w.text[w.equals+1:])
			if err != nil {
				return nil, "", &value.Error{Pos: pos, Err: err}
			}
			pairs.SetAt(s.value(w.key(), pos), s.value(unquote(strings.TrimSpace(text)), pos), pos.Line)
		} else {
			if owed {
				rest.WriteByte(' ')
			}
			if s.at < len(s.text) {
				gap, owed = strings.CutSuffix(gap, " ")
			}
			rest.WriteString(indent + w.freeForm() + gap)
		}
		indent = ""
		if pos.Line > 0 {
			pos.Line += strings.Count(s.text[start:s.at], "\n")
		}
	}
	return pairs, rest.String(), nil
}

func (s *scanner) value(text string, pos value.Pos) value.Value {
	if s.authored {
		return value.Authored(text, pos)
	}
	return text
}

func (w word) key() string { return strings.TrimSpace(w.text[:w.equals]) }

// freeForm lets `chdir\=x` stand for a word that would otherwise be taken as a pair.
func (w word) freeForm() string {
	if strings.Count(w.text, "=") == strings.Count(w.text, `\=`) {
		return strings.ReplaceAll(w.text, `\=`, "=")
	}
	return w.text
}

func unquote(text string) string {
	if last := len(text) - 1; last > 0 && isQuote(text[0]) && text[last] == text[0] && text[last-1] != '\\' {
		return text[1:last]
	}
	return text
}
