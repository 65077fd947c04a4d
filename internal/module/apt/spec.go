package apt

import (
	"cmp"
	"fmt"
	"path"
	"strings"

	"kk.dev/kk/internal/module/tool"
)

const wildcards = "*?["

// spec is an item of the name argument. Its operator is "", "=" or ">=".
type spec struct{ name, operator, version string }

func parseSpecs(names []string) (specs []spec, err error) {
	for i := range names {
		names[i] = strings.TrimSpace(names[i])
		text := names[i]
		if err := tool.Word("name", text); err != nil {
			return nil, err
		}
		s := spec{name: text}
		if name, version, ok := strings.Cut(text, "="); ok {
			s = spec{strings.TrimSuffix(name, ">"), "=", version}
			if s.name != name {
				s.operator = ">="
			}
		}
		const nameBytes = "abcdefghijklmnopqrstuvwxyz0123456789+-._:]!" + wildcards
		if s.name == "" || strings.Trim(strings.ToLower(s.name), nameBytes) != "" || s.operator != "" && (s.version == "" || strings.Contains(s.version, "=")) {
			return nil, fmt.Errorf("invalid package spec: %q is not NAME, NAME=VERSION or NAME>=VERSION; a file or URL belongs in deb", text)
		}
		specs = append(specs, s)
	}
	return specs, nil
}

func hasWildcard(text string) bool { return strings.ContainsAny(text, wildcards) }

func matches(pattern, text string) bool {
	matched, _ := path.Match(strings.ReplaceAll(pattern, "[!", "[^"), text)
	return matched
}

func (s spec) accepts(version string) bool {
	switch s.operator {
	case "=":
		return matches(s.version, version)
	case ">=":
		return compareVersions(version, s.version) >= 0
	}
	return true
}

// compareVersions orders versions as Debian's policy does.
func compareVersions(a, b string) int {
	split := func(version string) (epoch, upstream, revision string) {
		if before, after, ok := strings.Cut(version, ":"); ok {
			epoch, version = before, after
		}
		if i := strings.LastIndexByte(version, '-'); i >= 0 {
			return epoch, version[:i], version[i+1:]
		}
		return epoch, version, ""
	}
	epochA, upstreamA, revisionA := split(a)
	epochB, upstreamB, revisionB := split(b)
	return cmp.Or(comparePart(epochA, epochB), comparePart(upstreamA, upstreamB), comparePart(revisionA, revisionB))
}

// comparePart takes turns between text and numbers.
func comparePart(a, b string) int {
	const digits = "0123456789"
	for a != "" || b != "" {
		for weight(a) != 0 || weight(b) != 0 {
			if order := cmp.Compare(weight(a), weight(b)); order != 0 {
				return order
			}
			a, b = a[1:], b[1:]
		}
		restA, restB := strings.TrimLeft(a, digits), strings.TrimLeft(b, digits)
		numberA, numberB := strings.TrimLeft(a[:len(a)-len(restA)], "0"), strings.TrimLeft(b[:len(b)-len(restB)], "0")
		if order := cmp.Or(cmp.Compare(len(numberA), len(numberB)), strings.Compare(numberA, numberB)); order != 0 {
			return order
		}
		a, b = restA, restB
	}
	return 0
}

// weight ranks the first character: a tilde, then the text's end, then letters, then the rest.
func weight(text string) int {
	switch {
	case text == "" || text[0] >= '0' && text[0] <= '9':
		return 0
	case text[0] == '~':
		return -1
	case text[0]|0x20 >= 'a' && text[0]|0x20 <= 'z':
		return int(text[0])
	}
	return int(text[0]) + 256
}
