package download

import (
	"errors"
	"fmt"
	"io/fs"
	"net/url"

	"kk.dev/kk/internal/blob"
)

// Parse reads a URL of the scheme http, https or file. Its errors do not quote the text, which may hold a password.
func Parse(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	switch {
	case err != nil:
		return nil, errors.New("this is not a valid URL; write special characters in a password as %XX")
	case u.Scheme == "file":
		if u.Host != "" && u.Host != "localhost" || u.Path == "" {
			return nil, errors.New("a file URL takes an absolute path, as in file:///srv/mirror")
		}
	case u.Scheme != "http" && u.Scheme != "https" || u.Host == "":
		return nil, errors.New("a URL must start with https://, http:// or file://, and name a host")
	}
	return u, nil
}

// Public spells a URL for messages and records. The login goes. A query may be a token, so a short
// fingerprint takes its place, which still tells ?ref=1 from ?ref=2.
func Public(u *url.URL) string {
	public := url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path, RawPath: u.RawPath}
	if u.RawQuery != "" {
		public.RawQuery = "query-" + blob.Of([]byte(u.RawQuery)).Hex()[:8]
	}
	return public.String()
}

// about says which URL an error is about.
func about(u *url.URL, err error) error {
	if err == nil {
		return nil
	}
	if path, ok := errors.AsType[*fs.PathError](err); ok && u.Scheme == "file" && path.Path == u.Path {
		err = path.Err
	}
	return fmt.Errorf("%s: %w", Public(u), err)
}

// withoutURLs drops net/http's wrappers, which quote user names and the signed URLs of redirects.
func withoutURLs(err error) error {
	for {
		wrapper, ok := errors.AsType[*url.Error](err)
		if !ok {
			return err
		}
		err = wrapper.Err
	}
}
