package command

import (
	"path"
	"slices"

	"kk.dev/kk/internal/host"
	"kk.dev/kk/internal/module"
)

var bourneShells = []string{"sh", "ash", "dash", "bash", "ksh", "mksh", "zsh"}

// passLine returns the word to put after `shell -c`, and what must run before it. Every user can
// read a process's arguments, so a private line goes by way of the environment, which they cannot.
func passLine(t *module.Task, shell, line string) (before, word string) {
	if !t.Private || !slices.Contains(bourneShells, path.Base(shell)) {
		return "", host.Quote(line)
	}
	return "export kk_line=" + host.Quote(line) + "\n", host.Quote(`eval "unset kk_line; $kk_line"`)
}
