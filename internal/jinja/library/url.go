package library

import (
	"cmp"
	"net/url"
	"strconv"
	"strings"

	"kk.dev/kk/internal/jinja/py"
)

func urlFilters() table {
	return table{
		"urlencode": py.Def("", encodeURL),
		"urldecode": onText("", func(_ *py.Call, s string) py.Value { return decodeURL(s) }),
		"urlsplit": onText("query? alias?", func(c *py.Call, s string) py.Value {
			if c.Flag("query") {
				return member(splitURL(s).parts(), c.Arg("query"))
			}
			return splitURL(s).parts()
		}),
	}
}

func urlTests() table {
	test := func(signature string, holds func(splitAddress) bool) *py.Func {
		return py.Def(signature, func(c *py.Call) py.Value {
			text, isText := c.Self.(string)
			u := splitURL(text)
			return isText && holds(u) && (signature == "" || !c.Flag("schemes") || py.Contains(c.Arg("schemes"), u.scheme))
		})
	}
	return table{
		"uri": test("schemes?", func(splitAddress) bool { return true }),
		"url": test("schemes?", func(u splitAddress) bool { return u.netloc != "" || u.scheme == "file" }),
		"urn": test("", func(u splitAddress) bool { return u.scheme == "urn" }),
	}
}

func encodeURL(c *py.Call) py.Value {
	pairs, isList := asList(c.Self)
	if d, ok := c.Self.(*py.Dict); ok {
		pairs = py.NewList(d.Pairs())
	} else if !isList {
		py.CheckText(len(py.Str(c.Self)), 3)
		return strings.NewReplacer("+", "%20", "%2F", "/").Replace(url.QueryEscape(py.Str(c.Self)))
	}
	return py.JoinItems(pairs.Items(), "&", func(pair py.Value) string {
		if py.Len(pair) != 2 {
			py.Fail("expected text, a dictionary, or a list of pairs")
		}
		return py.JoinItems(py.Items(pair), "=", func(part py.Value) string { return url.QueryEscape(py.Str(part)) })
	})
}

// decodeURL keeps a % that starts no escape, where net/url would refuse it.
func decodeURL(s string) string {
	var out strings.Builder
	for i, part := range strings.Split(strings.ReplaceAll(s, "+", " "), "%") {
		if code, err := strconv.ParseUint(part[:min(2, len(part))], 16, 8); i > 0 && err == nil && len(part) >= 2 {
			out.WriteByte(byte(code))
			part = part[2:]
		} else if i > 0 {
			out.WriteByte('%')
		}
		out.WriteString(part)
	}
	return strings.ToValidUTF8(out.String(), "\ufffd")
}

// splitAddress is a URL cut up as Python does it, with nothing decoded or refused.
type splitAddress struct{ scheme, netloc, path, query, fragment string }

func splitURL(s string) (u splitAddress) {
	s = strings.NewReplacer("\t", "", "\r", "", "\n", "").Replace(strings.TrimLeft(s, " "))
	if scheme, rest, ok := strings.Cut(s, ":"); ok && scheme != "" && scheme[0] > '9' && strings.Trim(scheme, alphanumeric+"+-.") == "" {
		u.scheme, s = strings.ToLower(scheme), rest
	}
	s, u.fragment, _ = strings.Cut(s, "#")
	u.path, u.query, _ = strings.Cut(s, "?")
	if rest, ok := strings.CutPrefix(u.path, "//"); ok {
		u.netloc, _, _ = strings.Cut(rest, "/")
		u.path = rest[len(u.netloc):]
	}
	return u
}

func (u splitAddress) parts() *py.Dict {
	var username, password, hostname, port py.Value
	at := strings.LastIndexByte(u.netloc, '@')
	if at >= 0 {
		name, secret, hasSecret := strings.Cut(u.netloc[:at], ":")
		if username = name; hasSecret {
			password = secret
		}
	}
	host, number, _ := strings.Cut(u.netloc[at+1:], ":")
	if bracketed, ok := strings.CutPrefix(u.netloc[at+1:], "["); ok {
		host, number, _ = strings.Cut(bracketed, "]")
		number = strings.TrimPrefix(number, ":")
	}
	if host != "" {
		hostname = strings.ToLower(host)
	}
	if n, err := strconv.ParseUint(cmp.Or(number, "0"), 10, 16); err != nil {
		py.Fail("the port is not a number from 0 to 65535")
	} else if number != "" {
		port = int64(n)
	}
	return py.NewDict("fragment", u.fragment, "hostname", hostname, "netloc", u.netloc, "password", password,
		"path", u.path, "port", port, "query", u.query, "scheme", u.scheme, "username", username)
}
