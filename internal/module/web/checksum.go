package web

import (
	"context"
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/hex"
	"fmt"
	"hash"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"

	"kk.dev/kk/internal/module/tool"
)

var algorithms = map[string]func() hash.Hash{
	"md5": md5.New, "sha1": sha1.New, "sha224": sha256.New224, "sha256": sha256.New, "sha384": sha512.New384, "sha512": sha512.New,
}

// checksum is a digest that a download must have. The zero checksum accepts any.
type checksum struct{ algorithm, digest string }

// resolveChecksum reads ALGORITHM:DIGEST, or ALGORITHM:URL of a list that has the digest.
func resolveChecksum(ctx context.Context, c *client, text string) (checksum, error) {
	if text == "" {
		return checksum{}, nil
	}
	algorithm, digest, _ := strings.Cut(strings.TrimSpace(text), ":")
	newHash := algorithms[algorithm]
	if newHash == nil {
		return checksum{}, fmt.Errorf("checksum must be ALGORITHM:DIGEST or ALGORITHM:URL, with one of %s",
			strings.Join(slices.Sorted(maps.Keys(algorithms)), ", "))
	}
	if strings.Contains(digest, "://") {
		list, err := c.text(ctx, digest)
		if err != nil {
			return checksum{}, err
		}
		name := urlFileName(c.URL)
		if digest = findDigest(list, name); digest == "" {
			return checksum{}, fmt.Errorf("the list of checksums has none for %s", name)
		}
	}
	digest = strings.ToLower(strings.Join(strings.Fields(digest), ""))
	if raw, err := hex.DecodeString(digest); err != nil || len(raw) != newHash().Size() {
		return checksum{}, fmt.Errorf("%q is not a digest of %s, which has %d hexadecimal digits", digest, algorithm, 2*newHash().Size())
	}
	return checksum{algorithm, digest}, nil
}

// findDigest reads a lone digest, or a list in the format of sha256sum with or without --tag.
func findDigest(list, name string) string {
	if words := strings.Fields(list); len(words) == 1 {
		return words[0]
	}
	for _, line := range tool.Lines(list) {
		digest, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		if tagged, sum, ok := strings.Cut(file, ") = "); ok && strings.HasPrefix(tagged, "(") {
			file, digest = tagged[1:], sum
		}
		if strings.TrimPrefix(strings.TrimLeft(file, " *"), "./") == name {
			return digest
		}
	}
	return ""
}

func urlFileName(address string) string {
	if parsed, err := url.Parse(address); err == nil && !strings.HasSuffix(parsed.Path, "/") {
		if name := path.Base(parsed.Path); tool.FileName("url", name) == nil {
			return name
		}
	}
	return "index.html"
}
