package remote

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"kk.dev/kk/internal/host"
	"kk.dev/kk/internal/module"
)

// Command returns a call of one of kk's own shell functions, whose arguments all stay data.
func Command(function string, args ...string) string {
	if len(args) == 0 {
		return function
	}
	return function + " " + Argv(args...)
}

// Argv returns a command line whose words all stay data.
func Argv(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = host.Quote(word)
	}
	return strings.Join(quoted, " ")
}

// Path returns a path as one word that holds a slash and cannot be taken for an option.
func Path(path string) string {
	if path != "" && path[0] != '/' {
		path = "./" + path
	}
	return host.Quote(path)
}

// given undoes Path's prefix in a path that a script derived from original.
func given(original, reported string) string {
	if strings.HasPrefix(original, "/") {
		return reported
	}
	return strings.TrimPrefix(reported, "./")
}

// Word returns text as one word in which the host expands a leading ~ or ~user,
// $NAME and ${NAME}, and nothing else. What is not set stays as it was written.
func Word(text string) string {
	var word strings.Builder
	if rest, ok := strings.CutPrefix(text, "~"); ok {
		user, tail, hasSlash := strings.Cut(rest, "/")
		if strings.Trim(user, nameBytes+".-") == "" && (user == "" || isName(user[:1])) {
			if user == "" {
				word.WriteByte('~')
			} else {
				// BusyBox drops the rest of a word that starts with an unknown user.
				word.WriteString(`"$(printf %s ~` + user + `)"`)
			}
			if !hasSlash {
				return word.String()
			}
			word.WriteByte('/')
			text = tail
		}
	}
	start := 0
	for i := 0; i < len(text); i++ {
		if name, length := variableAt(text[i:]); name != "" {
			written := text[i : i+length]
			if written[1] == '{' {
				// Shells disagree about a brace inside ${...}, so the fallback is built around the name.
				fmt.Fprintf(&word, `%s"${%s-$(printf '$\173%s\175')}"`, host.Quote(text[start:i]), name, name)
			} else {
				fmt.Fprintf(&word, `%s"${%s-\%s}"`, host.Quote(text[start:i]), name, written)
			}
			start = i + length
			i = start - 1
		}
	}
	return word.String() + host.Quote(text[start:])
}

const nameBytes = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789"

func isName(s string) bool {
	return s != "" && (s[0] < '0' || s[0] > '9') && strings.Trim(s, nameBytes) == ""
}

// shellVariables are set by shells for themselves, and are not part of the environment.
var shellVariables = []string{
	"IFS", "PPID", "PS1", "PS2", "PS4", "OPTIND", "OPTARG", "RANDOM", "LINENO", "UID", "EUID", "SECONDS", "OSTYPE", "_",
}

// variableAt returns the variable that text starts with, and the length of its spelling.
func variableAt(text string) (name string, length int) {
	if len(text) < 2 || text[0] != '$' {
		return "", 0
	}
	if text[1] == '{' {
		if end := strings.IndexByte(text, '}'); end > 0 {
			name, length = text[2:end], end+1
		}
	} else {
		length = len(text) - len(strings.TrimLeft(text[1:], nameBytes))
		name = text[1:length]
	}
	if !isName(name) || strings.HasPrefix(name, "kk_") || slices.Contains(shellVariables, name) {
		return "", 0
	}
	return name, length
}

// Expand replaces each path by the host's expansion of it, as Word describes.
// It makes no call when there is nothing to expand.
func Expand(ctx context.Context, t *module.Task, paths ...*string) error {
	var open []*string
	script := "set --"
	for _, path := range paths {
		if err := RefuseNUL(*path); err != nil {
			return err
		}
		if word := Word(*path); word != host.Quote(*path) {
			open, script = append(open, path), script+" "+word
		}
	}
	if len(open) == 0 {
		return nil
	}
	out, err := Run(ctx, t, script+"\n"+Prelude+`for kk_p; do kk_say path "$kk_p"; done`)
	expanded := ParseReport(out).All("path")
	if err == nil && len(expanded) != len(open) {
		err = fmt.Errorf("the host expanded %d paths, not %d", len(expanded), len(open))
	}
	for i := 0; err == nil && i < len(open); i++ {
		*open[i] = expanded[i]
	}
	return err
}

// RefuseNUL reports a NUL byte, which a shell would drop without a word.
func RefuseNUL(words ...string) error {
	for _, word := range words {
		if strings.Contains(word, "\x00") {
			return fmt.Errorf("%q holds a NUL byte, which no path or command can hold", word)
		}
	}
	return nil
}
