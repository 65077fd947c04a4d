package library

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strings"
	"sync"

	"kk.dev/kk/internal/jinja/py"
)

func versionTests() table {
	return table{"version version_compare": onStr("version operator? strict? version_type?", compareVersions)}
}

// versionKeys turn each kind of version into a list that sorts as it does.
var versionKeys = map[string]func(string) py.Value{
	"loose": looseVersion, "strict": strictVersion, "semver": semanticVersion, "semantic": semanticVersion, "pep440": pep440Version,
}

func compareVersions(c *py.Call, s string) py.Value {
	if c.Arg("strict") != nil && c.Arg("version_type") != nil {
		py.Fail("give strict or version_type, not both")
	}
	if !py.Truthy(c.Self) || !c.Flag("version") {
		py.Fail("a version cannot be empty")
	}
	key := versionKeys[oneOf(c, "version_type", "loose", "strict", "semver", "semantic", "pep440")]
	if c.Flag("strict") {
		key = strictVersion
	}
	operator := oneOf(c, "operator", "eq", "==", "=", "ne", "!=", "<>", "lt", "<", "le", "<=", "gt", ">", "ge", ">=")
	operator = cmp.Or(map[string]string{"eq": "==", "=": "==", "ne": "!=", "<>": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}[operator], operator)
	other := py.Str(c.Arg("version"))
	a, b := key(s), key(other)
	order, comparable := py.Try(func() py.Value { return int64(py.Order(a, b)) }).(int64)
	if !comparable {
		py.Fail("%s and %s cannot be compared: one has a number where the other has text", py.Repr(s), py.Repr(other))
	}
	return py.Compare(operator, order, int64(0))
}

func lazyPattern(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

const semanticParts = `(?:0|[1-9]\d*|\d*[a-zA-Z-][\da-zA-Z-]*)`

var (
	loosePart       = lazyPattern(`\d+|[a-z]+|[^\da-z.]+`)
	strictPattern   = lazyPattern(`^(\d+)\.(\d+)(?:\.(\d+))?(?:([ab])(\d+))?$`)
	semanticPattern = lazyPattern(`^(0|[1-9]\d*)\.(0|[1-9]\d*)\.(0|[1-9]\d*)(?:-(` + semanticParts + `(?:\.` + semanticParts + `)*))?(?:\+[\da-zA-Z.-]+)?$`)
	pep440Pattern   = lazyPattern(`^\s*v?(?:(\d+)!)?(\d+(?:\.\d+)*)(?:[-_.]?(alpha|a|beta|b|preview|pre|c|rc)[-_.]?(\d*))?` +
		`(-\d+|[-_.]?(?:post|rev|r)[-_.]?\d*)?([-_.]?dev[-_.]?\d*)?(?:\+([a-z\d]+(?:[-_.][a-z\d]+)*))?\s*$`)
)

func versionParts(pattern *regexp.Regexp, s, kind string) []string {
	parts := pattern.FindStringSubmatch(s)
	if parts == nil {
		py.Fail("%s is not a %s version", py.Repr(s), kind)
	}
	return parts[1:]
}

// finalNumber returns the number that s ends with, or 0.
func finalNumber(s string) py.Value {
	n, ok := py.ParseInt("0"+s[len(strings.TrimRight(s, "0123456789")):], 10)
	if !ok {
		py.Fail("a number in the version is too long")
	}
	return n
}

func numberOrWord(s string) py.Value {
	if strings.Trim(s, "0123456789") == "" {
		return finalNumber(s)
	}
	return s
}

func looseVersion(s string) py.Value {
	var key []py.Value
	for _, part := range loosePart().FindAllString(s, -1) {
		key = append(key, numberOrWord(part))
	}
	return py.NewList(key)
}

func strictVersion(s string) py.Value {
	p := versionParts(strictPattern(), s, "strict")
	return py.NewTuple(finalNumber(p[0]), finalNumber(p[1]), finalNumber(p[2]), p[3] == "", p[3], finalNumber(p[4]))
}

// identifiers makes a key of dotted parts, in which numbers and words can be compared with each other.
func identifiers(s, separators string, wordsFirst bool) py.Value {
	var key []py.Value
	for _, part := range strings.FieldsFunc(s, func(r rune) bool { return strings.ContainsRune(separators, r) }) {
		key = append(key, py.NewTuple((numberOrWord(part) == part) != wordsFirst, numberOrWord(part)))
	}
	return py.NewList(key)
}

func semanticVersion(s string) py.Value {
	p := versionParts(semanticPattern(), s, "semantic")
	return py.NewTuple(finalNumber(p[0]), finalNumber(p[1]), finalNumber(p[2]), p[3] == "", identifiers(p[3], ".", false))
}

func pep440Version(s string) py.Value {
	p := versionParts(pep440Pattern(), strings.ToLower(s), "PEP 440")
	epoch, release, stage, stageNumber, post, dev, local := p[0], py.Iterate(looseVersion(p[1])), p[2], p[3], p[4], p[5], p[6]
	for len(release) > 0 && release[len(release)-1] == int64(0) {
		release = release[:len(release)-1]
	}
	rank := slices.Index([]string{"a", "b", "c", ""}, strings.NewReplacer("alpha", "a", "beta", "b", "preview", "c", "pre", "c", "rc", "c").Replace(stage))
	if stage == "" && post == "" && dev != "" {
		rank = -1
	}
	orElse := func(part string, absent float64) py.Value {
		if part == "" {
			return absent
		}
		return finalNumber(part)
	}
	return py.NewTuple(finalNumber(epoch), py.NewList(release), int64(rank), finalNumber(stageNumber),
		orElse(post, -1), orElse(dev, math.Inf(1)), identifiers(local, "-_.", true))
}
