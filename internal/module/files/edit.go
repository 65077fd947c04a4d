package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/remote"
	"kk.dev/kk/internal/pyregexp"
	"kk.dev/kk/internal/value"
)

// Edited names a text file and says how it is written back.
type Edited struct {
	Path     string `arg:"path,dest,destfile,name" required:"true" doc:"The file. A link is followed."`
	Encoding string `arg:"encoding" default:"utf-8" doc:"The file's encoding."`
	Safeguards
	remote.Attributes

	// after is the file once edit has run.
	after *remote.Info
}

// textEdit is what one of the editing modules does to a file.
type textEdit struct {
	// change returns the new text and a message about it.
	change func(text string) (edited, msg string, err error)
	// create makes a missing file. If it is false, missingMsg makes a missing file no failure.
	create     bool
	missingMsg string
	// noun is what a failure calls a missing file.
	noun string
	// createEmpty also makes a file for which change has no text.
	createEmpty bool
	// anyNewline shows change only \n, and so turns CR LF into \n in a file that it changes.
	anyNewline bool
	// once and replaceLink are as in remote.Edit.
	once, replaceLink bool
	backupKey         string
}

func (e *Edited) edit(ctx context.Context, t *module.Task, edit textEdit) (module.Result, error) {
	encoding, err := findEncoding(e.Encoding)
	if err == nil {
		err = remote.Expand(ctx, t, &e.Path)
	}
	if err != nil {
		return module.Result{}, err
	}
	result := module.Result{Data: value.NewMap()}
	written, err := remote.EditFile(ctx, t, remote.Edit{
		Path: e.Path, Attributes: e.Attributes, Validate: e.Safeguards.Validate, Backup: e.Backup,
		Parents: true, ReplaceLink: edit.replaceLink, Once: edit.once, CreateEmpty: edit.create && edit.createEmpty,
		Change: func(old remote.File) (string, error) {
			if !old.Exists() && !edit.create {
				if result.Msg = edit.missingMsg; result.Msg == "" {
					result.Failed, result.Msg = true, fmt.Sprintf("%s %s does not exist !", cmp.Or(edit.noun, "Path"), e.Path)
					result.Data.Set("rc", 257)
				}
				return "", nil
			}
			text, err := encoding.decode(old.Text)
			if err != nil {
				return "", fmt.Errorf("%s: %w", e.Path, err)
			}
			if edit.anyNewline {
				text = unifyNewlines(text)
			}
			edited, msg, err := edit.change(text)
			if result.Msg = msg; !old.Exists() && edit.createEmpty {
				result.Msg = "File created"
			}
			if err != nil || edited == text {
				return old.Text, err
			}
			return encoding.encode(edited)
		},
	})
	if err != nil {
		return module.Result{}, err
	}
	if written.AttributesChanged {
		result.Msg = strings.TrimPrefix(result.Msg+" and ownership, perms or SE linux context changed", " and ")
	}
	if written.BackupFile != "" || edit.backupKey == "backup" && !result.Failed {
		result.Data.Set(edit.backupKey, written.BackupFile)
	}
	result.Data.Set("msg", result.Msg)
	e.after = written.After
	result.Changed, result.Diffs = written.Changed, written.Diffs
	return result, nil
}

func unifyNewlines(text string) string {
	return strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\r", "\n")
}

// splitLines keeps each line's end.
func splitLines(text string) []string { return slices.Collect(strings.Lines(text)) }

// insertLines ends the line before the new ones, if the file did not.
func insertLines(lines []string, at int, added ...string) []string {
	if at > 0 && !strings.HasSuffix(lines[at-1], "\n") {
		lines[at-1] += "\n"
	}
	return slices.Insert(lines, at, added...)
}

func compile(argument, pattern string, flags pyregexp.Flags) (*pyregexp.Regexp, error) {
	re, err := pyregexp.Compile(pattern, flags)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", argument, err)
	}
	return re, nil
}

// Placement says where new text goes.
type Placement struct {
	InsertAfter  string `arg:"insertafter" doc:"A pattern: new text goes after the last line that it matches. EOF, the default, or no match means the end."`
	InsertBefore string `arg:"insertbefore" doc:"A pattern: new text goes before the last line that it matches. BOF means the start, and no match the end."`
}

// anchor returns the pattern that places new text, or nil for the start or the end.
func (p Placement) anchor() (*pyregexp.Regexp, error) {
	switch {
	case p.InsertAfter != "" && p.InsertBefore != "":
		return nil, errors.New("insertafter and insertbefore are mutually exclusive")
	case p.InsertAfter != "" && p.InsertAfter != "EOF":
		return compile("insertafter", p.InsertAfter, 0)
	case p.InsertBefore != "" && p.InsertBefore != "BOF":
		return compile("insertbefore", p.InsertBefore, 0)
	}
	return nil, nil
}

// place returns the index that new lines get.
func (p Placement) place(lines []string, anchor *pyregexp.Regexp, first bool) (int, error) {
	if p.InsertBefore == "BOF" {
		return 0, nil
	}
	if anchor == nil {
		return len(lines), nil
	}
	at, err := findLine(lines, first, searcher(anchor))
	switch {
	case at < 0:
		return len(lines), err
	case p.InsertAfter != "":
		return at + 1, err
	}
	return at, err
}

type lineTest func(line string) (bool, error)

func searcher(re *pyregexp.Regexp) lineTest {
	return func(line string) (bool, error) {
		match, err := re.Search(line)
		return match != nil, err
	}
}

// findLine returns the first or the last line that passes, or -1.
func findLine(lines []string, first bool, test lineTest) (int, error) {
	order := slices.Backward(lines)
	if first {
		order = slices.All(lines)
	}
	for i, line := range order {
		if ok, err := test(line); ok || err != nil {
			return i, err
		}
	}
	return -1, nil
}
