package web

import (
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"slices"
	"strings"
	"time"

	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/netrc"
	"kk.dev/kk/internal/value"
)

const maxRedirects = 10

// client makes requests for one task. The network steers it, so it is used only inside the journal's steps.
type client struct {
	*options
	task *module.Task
	// timeout is how long a connection may be silent.
	timeout time.Duration
	// follow is the follow_redirects argument.
	follow             string
	caPath, unixSocket string

	settings *hostSettings
	// viaTool is set once sshd has refused to forward.
	viaTool bool
	cookies []*http.Cookie
}

// request is what to send. Its header lies above the options' headers' defaults and below the user's own.
type request struct {
	method, url string
	header      http.Header
	body        *spool
}

// do sends a request, answers a challenge for credentials and follows redirects. The caller closes the body.
func (c *client) do(ctx context.Context, r request) (*http.Response, error) {
	target, err := parseURL(r.url)
	if err != nil {
		return nil, err
	}
	if target.Scheme == "file" {
		return c.openFile(ctx, target)
	}
	if c.settings == nil {
		if c.settings, err = readSettings(ctx, c); err != nil {
			return nil, err
		}
	}
	header := c.header(r.header)
	credentials := c.credentials(target, header)
	jar, _ := cookiejar.New(nil)
	for hops := 0; hops <= maxRedirects; hops++ {
		response, err := c.send(ctx, r.method, target, header, jar.Cookies(target), r.body)
		if err != nil {
			return nil, err
		}
		c.cookies = append(c.cookies, response.Cookies()...)
		jar.SetCookies(target, response.Cookies())
		next, _ := response.Location()
		switch challenge := strings.ToLower(strings.Join(response.Header.Values("WWW-Authenticate"), ",")); {
		case response.StatusCode == http.StatusUnauthorized && credentials != nil && strings.Contains(challenge, "basic"):
			setBasicAuth(header, credentials)
			credentials = nil
		case response.StatusCode == http.StatusUnauthorized && credentials != nil && strings.Contains(challenge, "digest"):
			response.Body.Close()
			return nil, errors.New("the server wants Digest authentication, which kk lacks")
		case next == nil || !c.follows(r.method, response.StatusCode):
			return c.decode(response)
		case next.Scheme != "http" && next.Scheme != "https":
			response.Body.Close()
			return nil, fmt.Errorf("refusing a redirect to %s", next.Redacted())
		default:
			if next.Host != target.Host || next.Scheme != target.Scheme && next.Scheme == "http" {
				credentials = nil
				header.Del("Authorization")
				header.Del("Cookie")
				header.Del("Host")
			}
			c.redirect(&r, header, response.StatusCode)
			target = next
		}
		response.Body.Close()
	}
	return nil, fmt.Errorf("more than %d redirects", maxRedirects)
}

func parseURL(text string) (*url.URL, error) {
	target, err := url.Parse(strings.TrimSpace(text))
	if err != nil {
		// The outer error quotes the URL, password and all.
		return nil, fmt.Errorf("the URL is malformed: %w", errors.Unwrap(err))
	}
	if !slices.Contains([]string{"http", "https", "file"}, target.Scheme) {
		return nil, fmt.Errorf("%q is not an http, https or file URL", target.Redacted())
	}
	target.RawQuery = strings.ReplaceAll(target.RawQuery, " ", "%20")
	return target, nil
}

func (c *client) header(base http.Header) http.Header {
	header := http.Header{"User-Agent": {c.Agent}, "Accept-Encoding": {"identity"}}
	if c.Force {
		header.Set("Cache-Control", "no-cache")
	}
	for name, values := range base {
		header[name] = values
	}
	for name, v := range c.Headers.All() {
		header.Set(value.String(name), value.String(v))
	}
	return header
}

// credentials sets those that are sent unasked, and returns those that wait for a challenge.
func (c *client) credentials(target *url.URL, header http.Header) *url.Userinfo {
	given := target.User
	target.User = nil
	if c.Username != "" {
		given = url.UserPassword(c.Username, c.Password)
	}
	if given != nil && !c.ForceBasicAuth {
		return given
	}
	if given == nil && header.Get("Authorization") == "" {
		given = netrc.Login(c.settings.netrc, target.Hostname())
	}
	if given != nil {
		setBasicAuth(header, given)
	}
	return nil
}

func setBasicAuth(header http.Header, user *url.Userinfo) {
	password, _ := user.Password()
	(&http.Request{Header: header}).SetBasicAuth(user.Username(), password)
}

func (c *client) follows(method string, status int) bool {
	if status < 301 || status > 303 && status != http.StatusTemporaryRedirect && status != http.StatusPermanentRedirect {
		return false
	}
	reads := method == http.MethodGet || method == http.MethodHead
	switch c.follow {
	case "none", "no":
		return false
	case "safe":
		return reads
	case "urllib2":
		return reads || method == http.MethodPost && status <= 303
	}
	return true
}

// redirect turns a request into the one that follows a redirect.
func (c *client) redirect(r *request, header http.Header, status int) {
	for _, name := range c.Unredirected {
		header.Del(name)
	}
	if status > 303 {
		return
	}
	r.body = nil
	header.Del("Content-Type")
	if r.method != http.MethodHead && (status != http.StatusMovedPermanently || r.method == http.MethodPost) {
		r.method = http.MethodGet
	}
}

func (c *client) send(ctx context.Context, method string, target *url.URL, header http.Header, cookies []*http.Cookie, body *spool) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, target.String(), nil)
	if err != nil {
		return nil, err
	}
	req.Header, req.Host = header.Clone(), cmp.Or(header.Get("Host"), req.Host)
	for _, cookie := range cookies {
		req.AddCookie(cookie)
	}
	if !c.viaTool && c.unixSocket == "" {
		response, err := c.direct(req, body)
		if !ForwardingRefused(err) {
			return response, err
		}
		c.viaTool = true
	}
	return c.throughTool(req, body)
}

func (c *client) decode(response *http.Response) (*http.Response, error) {
	if !c.Decompress || !strings.EqualFold(response.Header.Get("Content-Encoding"), "gzip") {
		return response, nil
	}
	plain, err := gzip.NewReader(response.Body)
	if errors.Is(err, io.EOF) {
		return response, nil
	} else if err != nil {
		response.Body.Close()
		return nil, fmt.Errorf("the response is not gzip, as it claims: %w", err)
	}
	response.Body = readCloser{plain, response.Body}
	return response, nil
}

type readCloser struct {
	io.Reader
	io.Closer
}

// statusText words a response's status as Ansible's results do.
func statusText(response *http.Response) string {
	if response.StatusCode < http.StatusMultipleChoices {
		return fmt.Sprintf("OK (%s bytes)", cmp.Or(response.Header.Get("Content-Length"), "unknown"))
	}
	_, reason, _ := strings.Cut(response.Status, " ")
	return fmt.Sprintf("HTTP Error %d: %s", response.StatusCode, cmp.Or(reason, http.StatusText(response.StatusCode)))
}
