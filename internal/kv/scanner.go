package kv

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

type scanner struct {
	text     string
	at       int
	authored bool
	// unclosed is set once a search for a block's end has run off the text. Another would too, at the same cost.
	unclosed bool
}

type word struct {
	text string
	// equals is the offset of the = that ends a key, or 0.
	equals int
}

func isQuote(c byte) bool { return c == '"' || c == '\'' }

// isSpace leaves out the tab, which does not end a word in Ansible.
func isSpace(c byte) bool { return c == ' ' || c == '\n' }

// gap passes the space before the next word, and returns it without continuations.
func (s *scanner) gap() string {
	var gap []byte
	for s.at < len(s.text) {
		c, after := s.text[s.at], s.text[s.at+1:]
		switch {
		case isSpace(c):
			gap = append(gap, c)
		case c == '\\' && (after == "" || isSpace(after[0])):
			gap = bytes.TrimSuffix(gap, []byte(" "))
			if next := strings.TrimLeft(after, " "); strings.HasPrefix(next, "\n") {
				s.at = len(s.text) - len(next)
			}
		case len(gap) == 0 && s.at > 0:
			return " "
		default:
			return string(gap)
		}
		s.at++
	}
	return string(gap)
}

func (s *scanner) word() (word, error) {
	start, equals := s.at, 0
	var quote byte
	for ; s.at < len(s.text) && (quote != 0 || !isSpace(s.text[s.at])); s.at++ {
		switch c := s.text[s.at]; {
		case c == '{':
			if err := s.skipBlock(); err != nil {
				return word{}, err
			}
		case s.at > start && s.text[s.at-1] == '\\':
		case c == quote:
			quote = 0
		case quote != 0:
		case isQuote(c):
			quote = c
		case c == '=' && equals == 0:
			equals = s.at - start
		}
	}
	if quote != 0 {
		return word{}, fmt.Errorf("the arguments have a %c that is never closed; close it, or give them as a mapping (a command goes under cmd:)", quote)
	}
	return word{s.text[start:s.at], equals}, nil
}

// skipBlock moves to the last byte of the Jinja block that starts here, if one does.
func (s *scanner) skipBlock() error {
	if s.at+1 == len(s.text) || !strings.ContainsRune("{%#", rune(s.text[s.at+1])) || (s.unclosed && !s.authored) {
		return nil
	}
	opener, body := s.text[s.at:s.at+2], s.text[s.at+2:]
	closer := strings.Replace(opener[1:], "{", "}", 1) + "}"
	end := -1
	if opener != "{#" && !s.unclosed {
		end = expressionEnd(body, closer)
		s.unclosed = end < 0
	}
	if end < 0 {
		end = strings.Index(body, closer)
	}
	switch {
	case end >= 0:
		s.at += len(opener) + end + 1
	case s.authored:
		return fmt.Errorf("the arguments have a %s with no %s; to keep it as text, write {{ '%[1]s' }}", opener, closer)
	default:
		s.unclosed = true
	}
	return nil
}

// expressionEnd finds closer outside strings and braces, or gives -1.
func expressionEnd(body, closer string) int {
	var quote byte
	braces := 0
	for i := 0; i < len(body); i++ {
		switch c := body[i]; {
		case c == '\\':
			i++
		case quote != 0:
			if c == quote {
				quote = 0
			}
		case isQuote(c):
			quote = c
		case braces == 0 && strings.HasPrefix(body[i:], closer):
			return i
		case c == '{':
			braces++
		case c == '}' && braces > 0:
			braces--
		}
	}
	return -1
}

// decodeEscapes reads Python's escapes, but not the octal ones, so that a regular expression keeps its \1.
func decodeEscapes(text string) (string, error) {
	var out strings.Builder
	for {
		before, after, found := strings.Cut(text, `\`)
		out.WriteString(before)
		if !found {
			return out.String(), nil
		}
		if strings.HasPrefix(after, "N{") {
			return "", errors.New(`\N{name} is not supported in key=value arguments; write the character, or \u and its number`)
		}
		r, size := escape(after)
		out.WriteRune(r)
		text = after[size:]
	}
}

// escape returns the character that the text after a backslash stands for, and how much of it that took.
func escape(text string) (rune, int) {
	if text == "" {
		return '\\', 0
	}
	if i := strings.IndexByte(`\'"abfnrtv`, text[0]); i >= 0 {
		return rune("\\'\"\a\b\f\n\r\t\v"[i]), 1
	}
	if i := strings.IndexByte("xuU", text[0]); i >= 0 && len(text) > 2<<i {
		size := 1 + 2<<i
		if code, err := strconv.ParseUint(text[1:size], 16, 32); err == nil && code <= utf8.MaxRune {
			return rune(code), size
		}
	}
	return '\\', 0
}
