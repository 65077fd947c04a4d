package files

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/remote"
	"kk.dev/kk/internal/pyregexp"
)

type lineArgs struct {
	Edited
	State        string  `arg:"state" choices:"present,absent" default:"present" doc:"Whether the line should be there."`
	Line         *string `arg:"line,value" doc:"The line."`
	Regexp       *string `arg:"regexp,regex" doc:"A pattern: the last line that it matches is replaced, or all that it matches are removed."`
	SearchString *string `arg:"search_string" doc:"Like regexp, but plain text."`
	Backrefs     bool    `arg:"backrefs" doc:"Fill regexp's groups into line, and do nothing if it matches no line."`
	FirstMatch   bool    `arg:"firstmatch" doc:"Use the first line that a pattern matches, not the last."`
	Create       bool    `arg:"create" doc:"Make the file and its folders if they are missing."`
	Placement

	re, anchorRe *pyregexp.Regexp
}

func runLineInFile(ctx context.Context, t *module.Task, a *lineArgs) (module.Result, error) {
	if err := a.prepare(); err != nil {
		return module.Result{}, err
	}
	if a.Backrefs {
		return a.run(ctx, t)
	}
	return remote.KeepChanged(func(ctx context.Context, t *module.Task, a *lineArgs) (module.Result, error) {
		return a.run(ctx, t)
	})(ctx, t, a)
}

func (a *lineArgs) prepare() (err error) {
	switch present := a.State == "present"; {
	case a.SearchString != nil && (a.Regexp != nil || a.Backrefs):
		return errors.New("search_string goes with neither regexp nor backrefs")
	case present && a.Backrefs && a.Regexp == nil:
		return errors.New("regexp is required with backrefs=true")
	case present && a.Line == nil:
		return errors.New("line is required with state=present")
	case a.Line == nil && a.Regexp == nil && a.SearchString == nil:
		return errors.New("one of line, search_string, or regexp is required with state=absent")
	}
	if a.InsertAfter == "BOF" && a.InsertBefore == "" {
		a.Placement = Placement{InsertBefore: "BOF"}
	}
	if a.anchorRe, err = a.anchor(); err == nil && a.Regexp != nil {
		a.re, err = compile("regexp", *a.Regexp, 0)
	}
	return err
}

func (a *lineArgs) run(ctx context.Context, t *module.Task) (module.Result, error) {
	edit := textEdit{change: a.ensure, create: a.Create, anyNewline: true, once: a.Backrefs, backupKey: "backup", noun: "Destination"}
	found := -1
	if a.State == "absent" {
		edit.create, edit.missingMsg = false, "file not present"
		edit.change = func(text string) (edited, msg string, err error) {
			if edited, found, err = a.remove(text); found > 0 {
				msg = fmt.Sprintf("%d line(s) removed", found)
			}
			return edited, msg, err
		}
	}
	result, err := a.edit(ctx, t, edit)
	if err == nil && found >= 0 {
		result.Data.Set("found", found)
	}
	if a.Regexp != nil && *a.Regexp == "" || a.SearchString != nil && *a.SearchString == "" {
		result.Warnings = append(result.Warnings, "an empty regexp or search_string matches every line; write ^ if that is meant")
	}
	return result, err
}

func (a *lineArgs) isLine(line string) (bool, error) {
	return strings.TrimSuffix(line, "\n") == *a.Line, nil
}

// selector is the test for the lines to replace or remove.
func (a *lineArgs) selector() lineTest {
	switch {
	case a.re != nil:
		return searcher(a.re)
	case a.SearchString != nil:
		return func(line string) (bool, error) { return strings.Contains(line, *a.SearchString), nil }
	}
	return a.isLine
}

func (a *lineArgs) remove(text string) (string, int, error) {
	var kept strings.Builder
	selects, removed := a.selector(), 0
	for line := range strings.Lines(text) {
		switch selected, err := selects(line); {
		case err != nil:
			return "", 0, err
		case selected:
			removed++
		default:
			kept.WriteString(line)
		}
	}
	return kept.String(), removed, nil
}

func (a *lineArgs) ensure(text string) (edited, msg string, err error) {
	lines, wanted := splitLines(text), *a.Line
	at := -1
	if a.re != nil || a.SearchString != nil {
		at, err = findLine(lines, a.FirstMatch, a.selector())
	}
	if err == nil && at >= 0 && a.Backrefs {
		var match *pyregexp.Match
		if match, err = a.re.Search(lines[at]); err == nil {
			wanted, err = match.Expand(wanted)
		}
	}
	if err != nil {
		return "", "", err
	}
	if at < 0 {
		searched := lines
		if a.FirstMatch && a.anchorRe != nil {
			// With firstmatch, a copy of the line further down than the anchor does not count.
			if stop, _ := findLine(lines, true, searcher(a.anchorRe)); stop >= 0 {
				searched = lines[:stop+1]
			}
		}
		at, _ = findLine(searched, false, a.isLine)
	}
	if at >= 0 {
		if wanted = strings.TrimSuffix(wanted, "\n") + "\n"; lines[at] == wanted {
			return text, "", nil
		}
		lines[at] = wanted
		return strings.Join(lines, ""), "line replaced", nil
	}
	if a.Backrefs {
		return text, "", nil
	}
	if at, err = a.place(lines, a.anchorRe, a.FirstMatch); err != nil || a.InsertAfter != "" && at < len(lines) && strings.TrimSuffix(lines[at], "\n") == wanted {
		return text, "", err
	}
	return strings.Join(insertLines(lines, at, wanted+"\n"), ""), "line added", nil
}
