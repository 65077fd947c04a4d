package tool

import (
	"strings"

	"kk.dev/kk/internal/module"
)

// Lines splits text into lines, without their ends.
func Lines(text string) []string {
	if text == "" {
		return nil
	}
	return strings.Split(strings.TrimSuffix(text, "\n"), "\n")
}

// LastLine returns what follows the last line break.
func LastLine(text string) string { return text[strings.LastIndexByte(text, '\n')+1:] }

// Text is the inverse of Lines.
func Text(lines []string) string {
	if len(lines) == 0 {
		return ""
	}
	return strings.Join(lines, "\n") + "\n"
}

// Diff returns the change as the task wants it: nothing unless it asked for diffs.
func Diff(task *module.Task, path, before, after string) []module.Diff {
	if !task.Diff || before == after {
		return nil
	}
	return []module.Diff{{Path: path, Before: before, After: after}}
}
