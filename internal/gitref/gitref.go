// Package gitref reads the revision that a user names, so that it means the same on a laptop, where the git
// program fetches it with the user's own logins, and in a manager's pod, which has only a library.
package gitref

import (
	"fmt"
	"slices"
	"strings"

	"kk.dev/kk/internal/suggest"
)

// shortestID is git's own limit on abbreviations.
const shortestID = 4

// IsID reports whether a revision could be a commit's id, or the start of one.
func IsID(revision string) bool {
	return len(revision) >= shortestID && strings.Trim(revision, "0123456789abcdefABCDEF") == ""
}

// Find returns the one of a repository's refs that a revision names, in git's order of precedence, or "" for the start
// of an id. It lets nothing else through, so a revision is never an option or a refspec.
func Find(revision string, refs []string) (string, error) {
	for _, prefix := range []string{"", "refs/", "refs/tags/", "refs/heads/"} {
		if slices.Contains(refs, prefix+revision) {
			return prefix + revision, nil
		}
	}
	if IsID(revision) {
		return "", nil
	}
	names := make([]string, len(refs))
	for i, ref := range refs {
		names[i] = strings.TrimPrefix(strings.TrimPrefix(ref, "refs/heads/"), "refs/tags/")
	}
	return "", fmt.Errorf("it has no such branch or tag%s", suggest.Hint(revision, names))
}
