package files

import (
	"slices"

	"kk.dev/kk/internal/value"
)

// globMatch is Python's fnmatch: * also matches a slash, and a backslash is plain.
func globMatch(pattern, name string) bool {
	p, n := value.Runes(pattern), value.Runes(name)
	// Only the last star ever needs another try, which keeps the work quadratic at worst.
	pi, ni, star, resume := 0, 0, -1, 0
	for ni < len(n) {
		if pi < len(p) && p[pi] == '*' {
			pi++
			star, resume = pi, ni
		} else if width, ok := matchOne(p[pi:], n[ni]); ok {
			pi, ni = pi+width, ni+1
		} else if star >= 0 {
			resume++
			pi, ni = star, resume
		} else {
			return false
		}
	}
	return !slices.ContainsFunc(p[pi:], func(r rune) bool { return r != '*' })
}

// matchOne matches c against the start of a pattern, and says how much of the pattern that is.
func matchOne(p []rune, c rune) (width int, ok bool) {
	if len(p) == 0 {
		return 0, false
	}
	start := 1
	if len(p) > 1 && p[1] == '!' {
		start = 2
	}
	if p[0] != '[' || len(p) <= start || !slices.Contains(p[start+1:], ']') {
		return 1, p[0] == '?' || p[0] == c
	}
	end := start + 1 + slices.Index(p[start+1:], ']')
	for set := p[start:end]; len(set) > 0; set = set[1:] {
		low := set[0]
		if len(set) > 2 && set[1] == '-' {
			set = set[2:]
		}
		ok = ok || low <= c && c <= set[0]
	}
	return end + 1, ok == (start == 1)
}
