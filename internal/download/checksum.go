package download

import (
	"fmt"
	"path"
	"strings"

	"kk.dev/kk/internal/blob"
)

// Checksum finds a file's digest in a checksum file: a bare digest, or sha256sum's lines, signed in clear or not.
func Checksum(text []byte, name string) (blob.Digest, error) {
	if digest := blob.Digest("sha256:" + strings.ToLower(strings.TrimSpace(string(text)))); digest.Check() == nil {
		return digest, nil
	}
	for line := range strings.Lines(string(text)) {
		fields := strings.Fields(line)
		if len(fields) != 2 || path.Base(strings.TrimPrefix(fields[1], "*")) != name {
			continue
		}
		if digest := blob.Digest("sha256:" + strings.ToLower(fields[0])); digest.Check() == nil {
			return digest, nil
		}
	}
	return "", fmt.Errorf("it holds no SHA-256 checksum of %s", name)
}
