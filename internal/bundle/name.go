package bundle

import (
	"errors"
	"regexp"
	"sync"

	"kk.dev/kk/internal/blob"
)

// reference is an image's full name, in parts. It has a tag, a digest or both.
type reference struct {
	registry, repository, tag string
	digest                    blob.Digest
}

const pathPattern = `[a-z0-9]+(?:(?:\.|__?|-+)[a-z0-9]+)*(?:/[a-z0-9]+(?:(?:\.|__?|-+)[a-z0-9]+)*)*`

var nameForm = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^((?:[a-zA-Z0-9][a-zA-Z0-9.-]*|\[[0-9a-fA-F:]+\])(?::[0-9]+)?)/(` + pathPattern + `)` +
		`(?::(\w[\w.-]{0,127}))?(?:@(sha256:[0-9a-f]{64}))?$`)
})

func parseName(name string) (reference, error) {
	parts := nameForm().FindStringSubmatch(name)
	if parts == nil || parts[3] == "" && parts[4] == "" {
		return reference{}, errors.New("that is not a full name, such as docker.io/library/busybox:1.35")
	}
	return reference{parts[1], parts[2], parts[3], blob.Digest(parts[4])}, nil
}
