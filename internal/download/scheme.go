package download

import (
	"fmt"
	"net/http"
)

// FixScheme keeps go-containerregistry from falling back to HTTP, which it does for any private address, and so from
// sending a password in the clear. An empty scheme leaves it the choice.
func FixScheme(inner http.RoundTripper, host, scheme string) http.RoundTripper {
	if scheme == "" {
		return inner
	}
	return fixedScheme{inner, host, scheme}
}

type fixedScheme struct {
	inner        http.RoundTripper
	host, scheme string
}

func (t fixedScheme) RoundTrip(request *http.Request) (*http.Response, error) {
	// A registry may keep its blobs on a plain server, and they are checked by digest.
	harmless := request.Header.Get("Authorization") == "" && (request.Method == http.MethodGet || request.Method == http.MethodHead)
	if request.URL.Host == t.host {
		request = request.Clone(request.Context())
		request.URL.Scheme = t.scheme
	} else if request.URL.Scheme == "http" && t.scheme == "https" && !harmless {
		return nil, fmt.Errorf("the registry refers to %s without TLS", request.URL.Host)
	}
	return t.inner.RoundTrip(request)
}
