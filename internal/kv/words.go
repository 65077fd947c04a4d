package kv

import (
	"errors"
	"fmt"
	"strings"
)

// Words splits text as Python's shlex.split does: by a shell's quoting, with nothing expanded.
func Words(text string) ([]string, error) { return split(text, false) }

// WordsBeforeComment is Words for one line in which an unquoted #, even inside a word, starts a comment.
func WordsBeforeComment(line string) ([]string, error) { return split(line, true) }

func split(text string, comments bool) ([]string, error) {
	var (
		words   []string
		current strings.Builder
		started bool
		quote   byte
	)
	for i := 0; i < len(text) && (!comments || quote != 0 || text[i] != '#'); i++ {
		switch c := text[i]; {
		case c == '\\' && quote != '\'':
			if i++; i == len(text) {
				return nil, errors.New("nothing follows the backslash at the end")
			}
			if quote != 0 && text[i] != quote && text[i] != c {
				current.WriteByte(c)
			}
			current.WriteByte(text[i])
		case quote != 0 && c == quote:
			quote = 0
		case quote == 0 && isQuote(c):
			quote = c
		case quote == 0 && strings.IndexByte(" \t\r\n", c) >= 0:
			if started {
				words = append(words, current.String())
			}
			current.Reset()
			started = false
			continue
		default:
			current.WriteByte(c)
		}
		started = true
	}
	if quote != 0 {
		return nil, fmt.Errorf("a %c is never closed", quote)
	}
	if started {
		words = append(words, current.String())
	}
	return words, nil
}
