package files

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/pyregexp"
)

type blockArgs struct {
	Edited
	State          string `arg:"state" choices:"present,absent" default:"present" doc:"Whether the block should be there."`
	Block          string `arg:"block,content" doc:"The text between the markers. If it is empty, the block is removed."`
	Marker         string `arg:"marker" default:"# {mark} ANSIBLE MANAGED BLOCK" doc:"The lines around the block; {mark} stands for marker_begin or marker_end."`
	MarkerBegin    string `arg:"marker_begin" default:"BEGIN" doc:"What {mark} is in the first marker."`
	MarkerEnd      string `arg:"marker_end" default:"END" doc:"What {mark} is in the second marker."`
	PrependNewline bool   `arg:"prepend_newline" doc:"Have a blank line before the block, unless it starts the file."`
	AppendNewline  bool   `arg:"append_newline" doc:"Have a blank line after the block, unless it ends the file."`
	Create         bool   `arg:"create" doc:"Make the file and its folders if they are missing."`
	Placement
}

func runBlockInFile(ctx context.Context, t *module.Task, a *blockArgs) (module.Result, error) {
	anchor, err := a.anchor()
	if err != nil {
		return module.Result{}, err
	}
	edit := textEdit{create: a.Create && a.State == "present", createEmpty: true, backupKey: "backup_file"}
	if a.Create {
		edit.missingMsg = "File " + a.Path + " not present"
	}
	edit.change = func(text string) (string, string, error) {
		switch edited, err := a.apply(text, anchor); {
		case err != nil || edited == text:
			return text, "", err
		case a.State == "absent" || a.Block == "":
			return edited, "Block removed", nil
		default:
			return edited, "Block inserted", nil
		}
	}
	return a.edit(ctx, t, edit)
}

func (a *blockArgs) apply(text string, anchor *pyregexp.Regexp) (string, error) {
	marker := func(mark string) string { return strings.ReplaceAll(a.Marker, "{mark}", mark) + "\n" }
	lines, begin, end := splitLines(text), marker(a.MarkerBegin), marker(a.MarkerEnd)
	last := func(wanted string) int {
		at, _ := findLine(lines, false, func(line string) (bool, error) { return line == wanted, nil })
		return at
	}
	first, second := last(begin), last(end)
	at := min(first, second)
	if at >= 0 {
		lines = slices.Delete(lines, at, max(first, second)+1)
	} else {
		var err error
		if at, err = a.placeBlock(text, lines, anchor); err != nil {
			return "", err
		}
	}
	var block []string
	if a.State == "present" {
		if a.PrependNewline && at > 0 && lines[at-1] != "\n" {
			block = append(block, "\n")
		}
		if a.Block != "" {
			block = append(block, begin, strings.TrimSuffix(a.Block, "\n")+"\n", end)
		}
		if a.AppendNewline && at < len(lines) && lines[at] != "\n" {
			block = append(block, "\n")
		}
	}
	return strings.Join(insertLines(lines, at, block...), ""), nil
}

// placeBlock lets a pattern that starts with (?m) span lines; its first match then counts.
func (a *blockArgs) placeBlock(text string, lines []string, anchor *pyregexp.Regexp) (int, error) {
	if anchor == nil || !regexp.MustCompile(`^\(\?[a-zL]*m[a-zL]*\)`).MatchString(anchor.String()) {
		return a.place(lines, anchor, false)
	}
	match, err := anchor.Search(text)
	if match == nil {
		return len(lines), err
	}
	start, end := match.Span()
	if a.InsertAfter != "" {
		return min(strings.Count(text[:end], "\n")+1, len(lines)), nil
	}
	return strings.Count(text[:start], "\n"), nil
}
