package yamlfile

import (
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// The YAML library refuses three things that Ansible's reads: a ? in unquoted text between brackets (a URL),
// the escape \/, and %YAML 1.2. Text that it refuses is tried again with these noncharacters in their place.
const (
	questionStandIn = "\ufdd0"
	slashStandIn    = "\ufdd1"
)

// withStandIns returns text itself if nothing needs a stand-in, or if it already has one.
func withStandIns(text string) string {
	if strings.ContainsAny(text, questionStandIn+slashStandIn) {
		return text
	}
	text = regexp.MustCompile(`(?m)\A((?:(?:#.*)?\n)*%YAML 1\.)2`).ReplaceAllString(text, "${1}1")
	var out strings.Builder
	// startsToken is whether a ? here could be YAML's mark for a key.
	startsToken := true
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '?' && !startsToken:
			out.WriteString(questionStandIn)
		case strings.HasPrefix(text[i:], `\\`):
			out.WriteString(`\\`)
			i++
		case strings.HasPrefix(text[i:], `\/`):
			out.WriteString(slashStandIn)
			i++
		default:
			out.WriteByte(c)
		}
		if c := text[i]; c != ' ' && c != '\t' {
			startsToken = strings.IndexByte("\n[{,", c) >= 0 || (startsToken && strings.IndexByte("-:?", c) >= 0)
		}
	}
	return out.String()
}

func removeStandIns(n *yaml.Node) {
	slash := `\/`
	if n.Style&yaml.DoubleQuotedStyle != 0 {
		slash = "/"
	}
	n.Value = strings.ReplaceAll(strings.ReplaceAll(n.Value, questionStandIn, "?"), slashStandIn, slash)
	for _, child := range n.Content {
		removeStandIns(child)
	}
}
