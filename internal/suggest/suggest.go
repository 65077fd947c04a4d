// Package suggest finds the valid name that a mistyped one most likely meant.
package suggest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the candidate closest to name, or "" if none is close.
func Nearest(name string, candidates []string) string {
	best, bestDistance := "", max(2, len(name)/3)+1
	for _, candidate := range slices.Sorted(slices.Values(candidates)) {
		if d := distance(strings.ToLower(name), strings.ToLower(candidate)); d < bestDistance && d < len(name) {
			best, bestDistance = candidate, d
		}
	}
	return best
}

// Hint returns `; did you mean "x"?` to end a message with, or "".
func Hint(name string, candidates []string) string {
	if nearest := Nearest(name, candidates); nearest != "" {
		return fmt.Sprintf("; did you mean %q?", nearest)
	}
	return ""
}

// distance counts two swapped neighbours, the commonest slip, as one edit.
func distance(a, b string) int {
	d := levenshtein.ComputeDistance(a, b)
	for i := 0; d == 2 && i+1 < len(a); i++ {
		if a[:i]+a[i+1:i+2]+a[i:i+1]+a[i+2:] == b {
			return 1
		}
	}
	return d
}
