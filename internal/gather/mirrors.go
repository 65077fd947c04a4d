package gather

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"kk.dev/kk/internal/blob"
	"kk.dev/kk/internal/download"
)

// upstream, given as a mirror, stands for the original site.
const upstream = "upstream"

var errNotMirrored = errors.New("only mirrors were tried")

// fileMirror holds each site's files under its host name. With no root, it is the site itself.
type fileMirror struct{ root *url.URL }

func parseFileMirrors(texts []string) ([]fileMirror, error) {
	if len(texts) == 0 {
		return []fileMirror{{}}, nil
	}
	mirrors, problems := make([]fileMirror, len(texts)), make([]error, len(texts))
	for i, text := range texts {
		var err error
		if mirrors[i], err = parseFileMirror(text); err != nil {
			problems[i] = fmt.Errorf("--file-mirror: %w", err)
		}
	}
	return mirrors, errors.Join(problems...)
}

func parseFileMirror(text string) (m fileMirror, err error) {
	switch {
	case text == upstream:
		return m, nil
	case strings.Contains(text, "://"):
		m.root, err = download.Parse(text)
	default:
		m.root = &url.URL{Scheme: "file"}
		m.root.Path, err = filepath.Abs(text)
	}
	if err != nil || m.root.Scheme != "file" {
		return m, err
	}
	if info, err := os.Stat(m.root.Path); err != nil || !info.IsDir() {
		if strings.Contains(text, "@") { // perhaps a URL with a password, and no scheme
			return m, errors.New("it is neither a folder nor a URL that starts with https://, http:// or file://")
		}
		return m, fmt.Errorf("%s is not a folder", m.root.Path)
	}
	return m, nil
}

// request leaves out the original's login and query, which are not the mirror's to see.
func (m fileMirror) request(original *url.URL) download.Request {
	if m.root == nil || original.Scheme == "file" {
		return download.Request{URL: original}
	}
	u := *m.root
	u.Path, u.RawPath = path.Join("/", u.Path, path.Join("/", original.Host, original.Path)), ""
	return download.Request{URL: &u}
}

// fromMirrors tries the file mirrors in order.
func fromMirrors[T any](c *collector, try func(fileMirror) (T, error)) (T, error) {
	result, err := firstOf(c.fileMirrors, try)
	if download.Refused(err) {
		err = fmt.Errorf("%w; put the login in ~/.netrc", err)
	}
	if err != nil && !slices.Contains(c.fileMirrors, fileMirror{}) {
		err = marked{err, errNotMirrored}
	}
	return result, err
}

func (c *collector) download(ctx context.Context, u *url.URL, want blob.Digest, bar *download.Bar) (blob.Digest, error) {
	return fromMirrors(c, func(m fileMirror) (blob.Digest, error) { return c.client.Store(ctx, m.request(u), want, bar) })
}
