package remote

import (
	"slices"
	"time"

	"kk.dev/kk/internal/textfile"
	"kk.dev/kk/internal/value"
)

// Lines splits a program's output as `stdout_lines` has it.
func Lines(text string) []string { return slices.AppendSeq([]string{}, textfile.Lines(text, false)) }

// Output returns the keys that `register` sees after a program has run.
func Output(code int, stdout, stderr string) *value.Map {
	return value.NewMap("rc", code, "stdout", stdout, "stderr", stderr, "stdout_lines", Lines(stdout), "stderr_lines", Lines(stderr))
}

// Elapsed is the key `elapsed`, in whole seconds.
func Elapsed(start time.Time) int { return int(time.Since(start) / time.Second) }
