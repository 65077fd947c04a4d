package files

import (
	"context"
	"fmt"
	"strings"

	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/pyregexp"
)

type replaceArgs struct {
	Edited
	Regexp  string `arg:"regexp" required:"true" doc:"The pattern. ^ and $ match at each line."`
	Replace string `arg:"replace" doc:"What each match becomes; \\1 and \\g<name> are its groups."`
	After   string `arg:"after" doc:"A pattern: only the text after its first match is changed."`
	Before  string `arg:"before" doc:"A pattern: only the text before its last match, or its first one behind after, is changed."`
}

func runReplace(ctx context.Context, t *module.Task, a *replaceArgs) (module.Result, error) {
	re, err := compile("regexp", a.Regexp, pyregexp.Multiline)
	if err != nil {
		return module.Result{}, err
	}
	result, err := a.edit(ctx, t, textEdit{anyNewline: true, once: true, backupKey: "backup_file",
		change: func(text string) (string, string, error) {
			start, end, err := a.bounds(text)
			if err != nil || start < 0 {
				return text, "Pattern for before/after params did not match the given file: " + a.section(), err
			}
			replaced, count, err := re.Sub(text[start:end], a.Replace, 0)
			if err != nil || replaced == text[start:end] {
				return text, "", err
			}
			return text[:start] + replaced + text[end:], fmt.Sprintf("%d replacements made", count), nil
		}})
	if err == nil && !result.Failed {
		result.Data.Set("rc", 0)
	}
	return result, err
}

// section is the pattern for the part of the file that may change.
func (a *replaceArgs) section() string {
	if a.After != "" && a.Before != "" {
		return a.After + "(?P<subsection>.*?)" + a.Before
	}
	return a.After + "(?P<subsection>.*)" + a.Before
}

// bounds returns the part of text between after and before; start is -1 if they do not match.
func (a *replaceArgs) bounds(text string) (start, end int, err error) {
	if a.After+a.Before == "" {
		return 0, len(text), nil
	}
	re, err := compile("after or before", strings.TrimSuffix(a.section(), a.Before)+"(?P<kk_before>"+a.Before+")", pyregexp.DotAll)
	if err != nil {
		return -1, 0, err
	}
	match, err := re.Search(text)
	if match == nil {
		return -1, 0, err
	}
	length := func(group string) int {
		i, _ := re.GroupIndex(group)
		matched, _ := match.Group(i)
		return len(matched)
	}
	_, end = match.Span()
	end -= length("kk_before")
	return end - length("subsection"), end, nil
}
