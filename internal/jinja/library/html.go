package library

import (
	"html"
	"strings"

	"kk.dev/kk/internal/jinja/py"
	"kk.dev/kk/internal/pyregexp"
)

func htmlFilters() table {
	return table{
		"escape e forceescape": onStr("", func(_ *py.Call, s string) py.Value { return html.EscapeString(s) }),
		"striptags": onStr("", func(_ *py.Call, s string) py.Value {
			text, _, err := py.Must(pyregexp.Compile(`<!--.*?-->|<.*?>`, pyregexp.DotAll)).Sub(s, "", 0)
			return html.UnescapeString(strings.Join(strings.Fields(py.Must(text, err)), " "))
		}),
		"xmlattr": py.Def("autospace?", xmlAttributes),
		"urlize":  onStr("trim_url_limit? nofollow? target? rel?", urlize),
	}
}

func xmlAttributes(c *py.Call) py.Value {
	var out py.Builder
	for key, item := range py.AsDict(c.Self).All() {
		if item == nil || py.IsUndefined(item) {
			continue
		}
		if strings.ContainsAny(py.Text(key), " \t\n\r\f\v/>=") {
			py.Fail("%s cannot name an attribute", py.Repr(key))
		}
		out.Add(" " + html.EscapeString(py.Text(key)) + `="` + html.EscapeString(py.Str(item)) + `"`)
	}
	if py.Truthy(c.Or("autospace", true)) {
		return out.String()
	}
	return strings.TrimPrefix(out.String(), " ")
}

// linkPattern finds a web address (group 1) or a mail address in escaped text, without the punctuation around it.
const linkPattern = `(?:(?<![^\s(])|(?<=&lt;))(?:((?:https?://|www\.)\S+?|[\w.-]+\.(?:com|net|int|edu|gov|org|info|mil)(?:[/?#]\S*?)?)` +
	`|[\w.+-]+@\w[\w.-]*\.\w+)(?=(?:[).,]|&gt;)*(?:\s|$))`

func urlize(c *py.Call, s string) py.Value {
	rel := append(strings.Fields(c.Text("rel", "")), "noopener")
	if c.Flag("nofollow") {
		rel = append(rel, "nofollow")
	}
	words := py.Sorted(distinct(py.Strings(rel).Items()), identity, false)
	attributes := ` rel="` + html.EscapeString(py.JoinItems(words, " ", py.Text)) + `"`
	if target := c.Text("target", ""); target != "" {
		attributes += ` target="` + html.EscapeString(target) + `"`
	}
	var out py.Builder
	s, copied := html.EscapeString(s), 0
	for _, match := range py.Must(py.Must(pyregexp.Compile(linkPattern, pyregexp.IgnoreCase)).FindAll(s)) {
		start, end := match.Span()
		out.Add(s[copied:start])
		copied = end
		label, isWeb := match.Group(1)
		if !isWeb {
			out.Add(`<a href="mailto:` + match.Text() + `">` + match.Text() + "</a>")
			continue
		}
		address := label
		if !strings.HasPrefix(address, "http://") && !strings.HasPrefix(address, "https://") {
			address = "https://" + address
		}
		if limit := c.Int("trim_url_limit", len(label)); py.Len(label) > limit {
			label = py.Text(py.Slice(label, nil, int64(limit), nil)) + "..."
		}
		out.Add(`<a href="` + address + `"` + attributes + ">" + label + "</a>")
	}
	out.Add(s[copied:])
	return out.String()
}
