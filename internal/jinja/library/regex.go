package library

import (
	"strconv"
	"strings"

	"kk.dev/kk/internal/jinja/py"
	"kk.dev/kk/internal/pyregexp"
)

func regexFilters() table {
	return table{
		"regex_replace": onStr("pattern? replacement? ignorecase? multiline? count? mandatory_count?", regexReplace),
		"regex_findall": onStr("regex multiline? ignorecase?", regexFindAll),
		"regex_search":  onStr("regex * **", regexSearch),
		"regex_escape": onStr("re_type?", func(c *py.Call, s string) py.Value {
			if oneOf(c, "re_type", "python", "posix_basic") == "python" {
				return pyregexp.Escape(s)
			}
			return strings.NewReplacer(`\`, `\\`, "]", `\]`, "[", `\[`, ".", `\.`, "^", `\^`, "$", `\$`, "*", `\*`).Replace(s)
		}),
	}
}

func regexTests() table {
	test := func(c *py.Call, s, kind string) py.Value {
		re := compileArgument(c, "pattern")
		find := re.Search
		switch kind {
		case "match":
			find = re.Match
		case "fullmatch":
			find = re.FullMatch
		}
		return py.Must(find(s)) != nil
	}
	const signature = "pattern? ignorecase? multiline?"
	return table{
		"match":  onStr(signature, func(c *py.Call, s string) py.Value { return test(c, s, "match") }),
		"search": onStr(signature, func(c *py.Call, s string) py.Value { return test(c, s, "search") }),
		"regex": onStr(signature+" match_type?", func(c *py.Call, s string) py.Value {
			return test(c, s, oneOf(c, "match_type", "search", "match", "fullmatch"))
		}),
	}
}

func compileArgument(c *py.Call, name string) *pyregexp.Regexp {
	return compilePattern(c, py.Text(c.Or(name, "")), c.Flag("ignorecase"), c.Flag("multiline"))
}

func compilePattern(c *py.Call, pattern string, ignoreCase, multiline bool) *pyregexp.Regexp {
	c.Spend(10)
	var flags pyregexp.Flags
	if ignoreCase {
		flags |= pyregexp.IgnoreCase
	}
	if multiline {
		flags |= pyregexp.Multiline
	}
	return py.Must(pyregexp.Compile(pattern, flags))
}

func regexReplace(c *py.Call, s string) py.Value {
	result, count, err := compileArgument(c, "pattern").Sub(s, py.Text(c.Or("replacement", "")), c.Int("count", 0))
	py.CheckText(len(py.Must(result, err)), 1)
	if wanted := c.Int("mandatory_count", 0); wanted != 0 && wanted != count {
		py.Fail("%s should match %d times, but matches %d times", py.Repr(c.Arg("pattern")), wanted, count)
	}
	return result
}

func regexFindAll(c *py.Call, s string) py.Value {
	re := compileArgument(c, "regex")
	var found []py.Value
	for _, match := range py.Must(re.FindAll(s)) {
		if re.Groups() <= 1 {
			text, _ := match.Group(re.Groups())
			found = append(found, text)
			continue
		}
		groups := make([]py.Value, re.Groups())
		for i := range groups {
			groups[i], _ = match.Group(i + 1)
		}
		found = append(found, py.NewTuple(groups...))
	}
	return py.NewList(found)
}

func regexSearch(c *py.Call, s string) py.Value {
	flags := map[string]bool{}
	for _, keyword := range c.More.Keywords {
		if keyword.Name != "ignorecase" && keyword.Name != "multiline" {
			py.Fail("has no argument %q; it takes ignorecase and multiline", keyword.Name)
		}
		flags[keyword.Name] = py.Truthy(keyword.Value)
	}
	re := compilePattern(c, py.Text(c.Arg("regex")), flags["ignorecase"], flags["multiline"])
	match := py.Must(re.Search(s))
	if match == nil {
		return nil
	}
	if len(c.More.Positional) == 0 {
		return match.Text()
	}
	return py.NewList(transform(c.More.Positional, func(reference py.Value) py.Value {
		if text, matched := match.Group(groupNumber(re, py.Text(reference))); matched {
			return text
		}
		return nil
	}))
}

func groupNumber(re *pyregexp.Regexp, reference string) int {
	if n, err := strconv.Atoi(strings.TrimPrefix(reference, `\`)); err == nil && reference[0] == '\\' && n >= 0 && n <= re.Groups() {
		return n
	}
	name, isNamed := strings.CutPrefix(strings.TrimSuffix(reference, ">"), `\g<`)
	n, known := re.GroupIndex(name)
	if !isNamed || !known {
		py.Fail(`%s is not a group of the pattern, such as \1 or \g<name>`, py.Repr(reference))
	}
	return n
}
