package web

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"kk.dev/kk/internal/value"
)

func TestFindDigest(t *testing.T) {
	for list, want := range map[string]string{
		"aa\n": "aa", "aa  other\r\nbb  ./file\r\n": "bb", "aa *file": "aa", "SHA256 (other) = aa\nSHA256 (file) = bb": "bb", "aa  file.sig": "",
	} {
		require.Equal(t, want, findDigest(list, "file"), list)
	}
}

func TestAServerCannotChooseTheFolder(t *testing.T) {
	for _, c := range []struct{ url, disposition, want string }{
		{"http://a/b/c%20d?e=f", "", "c d"},
		{"http://a/b/", "", "index.html"},
		{"http://a/b/%2e%2e", "", "index.html"},
		{"http://a/b", `attachment; filename="/etc/passwd"`, "passwd"},
		{"http://a/b", `attachment; filename=".."`, "b"},
	} {
		request, err := http.NewRequest(http.MethodGet, c.url, nil)
		require.NoError(t, err)
		require.Equal(t, c.want, fileName(&http.Response{Request: request, Header: http.Header{"Content-Disposition": {c.disposition}}}))
	}
}

func TestAServerCannotSetAResultsOwnKeys(t *testing.T) {
	request, err := http.NewRequest(http.MethodGet, "http://a/", nil)
	require.NoError(t, err)
	data := value.NewMap("url", "http://a/")
	header := http.Header{"Skipped": {"1"}, "Ansible-Facts": {"1"}, "Url": {"1"}, "Status": {"1"}, "X-A": {"1", "2"}}
	describeResponse(data, "http://a/", &http.Response{StatusCode: http.StatusOK, Request: request, Header: header}, nil)
	require.Equal(t, "{'url': 'http://a/', 'status': 200, 'x_a': '1, 2', 'cookies': {}, 'cookies_string': ''}", value.Repr(data))
}

func TestEncodeForm(t *testing.T) {
	got, err := encodeForm(value.NewMap("a b", "c&d", "e", value.List{int64(1), nil, "2"}))
	require.NoError(t, err)
	require.Equal(t, "a+b=c%26d&e=1&e=2", got)
	_, err = encodeForm(value.List{"a"})
	require.Error(t, err)
}

func TestParseHeadTakesTheLastResponse(t *testing.T) {
	response, err := parseHead("  HTTP/1.1 302 Found\n  Location: /a\nHTTP/2 404 \r\netag: a:b\r\nwget: server returned error\n")
	require.NoError(t, err)
	defer response.Body.Close()
	require.Equal(t, http.Header{"Etag": {"a:b"}}, response.Header)
	require.Equal(t, "HTTP Error 404: Not Found", statusText(response))
}

func TestAMalformedURLIsNotQuoted(t *testing.T) {
	for _, url := range []string{"http://ann:secret@a b/", "ftp://ann:secret@a/"} {
		_, err := parseURL(url)
		require.Error(t, err)
		require.NotContains(t, err.Error(), "secret")
	}
}
