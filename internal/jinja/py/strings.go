package py

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"kk.dev/kk/internal/textfile"
	"kk.dev/kk/internal/value"
)

func onString(signature string, run func(*Call, string) Value) *Func {
	return Def(signature, func(c *Call) Value { return run(c, Text(c.Self)) })
}

func mapString(change func(string) string) *Func {
	return onString("", func(_ *Call, s string) Value { return change(s) })
}

func allChars(holds func(rune) bool) *Func {
	return onString("", func(_ *Call, s string) Value { return s != "" && strings.TrimFunc(s, holds) == "" })
}

// StringMethod returns a method of str, for the filters that are no more than that.
func StringMethod(name string) *Func { return stringMethods[name] }

func defineStringMethods() map[string]*Func {
	isAlnum := func(r rune) bool { return unicode.IsLetter(r) || unicode.IsNumber(r) }
	return map[string]*Func{
		"lower": mapString(Lower), "casefold": mapString(Lower), "upper": mapString(Upper),
		"capitalize": mapString(Capitalize), "title": mapString(title), "swapcase": mapString(swapCase),

		"isdigit": allChars(unicode.IsDigit), "isdecimal": allChars(unicode.IsDigit), "isnumeric": allChars(unicode.IsNumber),
		"isalpha": allChars(unicode.IsLetter), "isalnum": allChars(isAlnum), "isspace": allChars(IsSpace),
		"islower": onString("", func(_ *Call, s string) Value { return s == Lower(s) && s != Upper(s) }),
		"isupper": onString("", func(_ *Call, s string) Value { return s == Upper(s) && s != Lower(s) }),
		"istitle": onString("", func(_ *Call, s string) Value { return s == title(s) && s != Lower(s) }),
		"isascii": onString("", func(_ *Call, s string) Value {
			return !strings.ContainsFunc(s, func(r rune) bool { return r > unicode.MaxASCII })
		}),
		"isprintable": onString("", func(_ *Call, s string) Value { return strings.TrimFunc(s, unicode.IsPrint) == "" }),
		"isidentifier": onString("", func(_ *Call, s string) Value {
			first, _ := utf8.DecodeRuneInString(s)
			return s != "" && !unicode.IsNumber(first) && strings.TrimFunc(s, func(r rune) bool { return r == '_' || isAlnum(r) }) == ""
		}),

		"strip": strip(strings.TrimFunc), "lstrip": strip(strings.TrimLeftFunc), "rstrip": strip(strings.TrimRightFunc),
		"removeprefix": onString("prefix", func(c *Call, s string) Value { return strings.TrimPrefix(s, Text(c.Arg("prefix"))) }),
		"removesuffix": onString("suffix", func(c *Call, s string) Value { return strings.TrimSuffix(s, Text(c.Arg("suffix"))) }),
		"startswith":   affix(strings.HasPrefix), "endswith": affix(strings.HasSuffix),
		"find": find(strings.Index, false), "rfind": find(strings.LastIndex, false),
		"index": find(strings.Index, true), "rindex": find(strings.LastIndex, true),
		"count": onString("sub start? end?", func(c *Call, s string) Value {
			part, _ := window(c, s)
			return strings.Count(part, Text(c.Arg("sub")))
		}),
		"replace": onString("old new count?", func(c *Call, s string) Value {
			return Replace(s, Text(c.Arg("old")), Text(c.Arg("new")), c.Int("count", -1))
		}),

		"split":      onString("sep? maxsplit?", func(c *Call, s string) Value { return Strings(split(c, s)) }),
		"rsplit":     onString("sep? maxsplit?", func(c *Call, s string) Value { return Strings(splitFromRight(c, s)) }),
		"splitlines": onString("keepends?", func(c *Call, s string) Value { return Strings(Lines(s, c.Flag("keepends"))) }),
		"partition":  partition(false), "rpartition": partition(true),
		"join": onString("items", func(c *Call, s string) Value { return JoinItems(Items(c.Arg("items")), s, Text) }),

		"ljust": justify('<'), "rjust": justify('>'), "center": justify('|'),
		"zfill": onString("width", func(c *Call, s string) Value {
			sign := min(1, len(s)-len(strings.TrimLeft(s, "+-")))
			return s[:sign] + Pad(s[sign:], "0", '>', Int(c.Arg("width"))-sign)
		}),
		"expandtabs": onString("tabsize?", func(c *Call, s string) Value { return expandTabs(s, c.Int("tabsize", 8)) }),
		"format":     onString("* **", func(c *Call, s string) Value { return formatBraces(s, c.More) }),
		"format_map": onString("mapping", func(c *Call, s string) Value {
			var args Args
			for key, item := range AsDict(c.Arg("mapping")).All() {
				args.Keywords = append(args.Keywords, Keyword{Str(key), item})
			}
			return formatBraces(s, args)
		}),
		// A string already holds bytes, so there is no separate type for them.
		"encode": onString("encoding? errors?", func(c *Call, s string) Value { return Encode(s, c.Text("encoding", "utf-8")) }),
		"decode": onString("encoding? errors?", func(c *Call, s string) Value { return Decode(s, c.Text("encoding", "utf-8")) }),
	}
}

// IsSpace is Python's str.isspace, for one character.
func IsSpace(r rune) bool { return unicode.IsSpace(r) || r >= 0x1c && r <= 0x1f }

// mapRunes is strings.Map, except that it keeps bytes that are not UTF-8.
func mapRunes(s string, change func(rune) rune) string {
	if utf8.ValidString(s) {
		return strings.Map(change, s)
	}
	runes := value.Runes(s)
	for i, r := range runes {
		runes[i] = change(r)
	}
	return value.FromRunes(runes)
}

// Lower is Python's str.lower.
func Lower(s string) string { return mapRunes(s, unicode.ToLower) }

// Upper is Python's str.upper.
func Upper(s string) string { return mapRunes(strings.ReplaceAll(s, "ß", "SS"), unicode.ToUpper) }

// Capitalize is Python's str.capitalize.
func Capitalize(s string) string {
	_, size := utf8.DecodeRuneInString(s)
	return mapRunes(s[:size], unicode.ToTitle) + Lower(s[size:])
}

func title(s string) string {
	runes, inWord := value.Runes(s), false
	for i, r := range runes {
		if runes[i] = unicode.ToTitle(r); inWord {
			runes[i] = unicode.ToLower(r)
		}
		inWord = unicode.IsUpper(r) || unicode.IsLower(r)
	}
	return value.FromRunes(runes)
}

func swapCase(s string) string {
	return mapRunes(s, func(r rune) rune {
		if unicode.IsUpper(r) {
			return unicode.ToLower(r)
		}
		return unicode.ToUpper(r)
	})
}

func strip(trim func(string, func(rune) bool) string) *Func {
	return onString("chars?", func(c *Call, s string) Value {
		if c.Arg("chars") == nil {
			return trim(s, IsSpace)
		}
		chars := Text(c.Arg("chars"))
		return trim(s, func(r rune) bool { return strings.ContainsRune(chars, r) })
	})
}

// window returns the part of s between a call's start and end, and the number of characters before it.
func window(c *Call, s string) (string, int) {
	if c.Arg("start") == nil && c.Arg("end") == nil {
		return s, 0
	}
	return Text(Slice(s, c.Arg("start"), c.Arg("end"), nil)), bound(c.Arg("start"), 0, 0, Len(s))
}

func affix(has func(s, affix string) bool) *Func {
	return onString("affix start? end?", func(c *Call, s string) Value {
		part, _ := window(c, s)
		choices := []Value{c.Arg("affix")}
		if tuple, ok := choices[0].(*Seq); ok && tuple.Kind == KindTuple {
			choices = tuple.Items()
		}
		return slices.ContainsFunc(choices, func(choice Value) bool { return has(part, Text(choice)) })
	})
}

func find(index func(s, sub string) int, required bool) *Func {
	return onString("sub start? end?", func(c *Call, s string) Value {
		part, skipped := window(c, s)
		if i := index(part, Text(c.Arg("sub"))); i >= 0 {
			return skipped + Len(part[:i])
		}
		if required {
			Fail("%s is not in the string", Repr(c.Arg("sub")))
		}
		return -1
	})
}

// Replace is Python's str.replace.
func Replace(s, old, with string, count int) string {
	if len(with) > len(old) {
		CheckText(strings.Count(s, old), len(with)-len(old))
	}
	return strings.Replace(s, old, with, count)
}

func separator(c *Call) string {
	sep := Text(c.Arg("sep"))
	if sep == "" {
		Fail("the separator cannot be empty")
	}
	return sep
}

func split(c *Call, s string) []string {
	limit := c.Int("maxsplit", -1)
	if limit < 0 || limit > MaxItems {
		limit = MaxItems
	}
	if c.Arg("sep") != nil {
		return strings.SplitN(s, separator(c), min(limit, strings.Count(s, separator(c)))+1)
	}
	var words []string
	for s = strings.TrimLeftFunc(s, IsSpace); s != ""; s = strings.TrimLeftFunc(s, IsSpace) {
		end := strings.IndexFunc(s, IsSpace)
		if end < 0 || len(words) == limit {
			end = len(s)
		}
		words, s = append(words, s[:end]), s[end:]
	}
	return words
}

func splitFromRight(c *Call, s string) []string {
	limit := c.Int("maxsplit", -1)
	var words []string
	if c.Arg("sep") != nil {
		sep := separator(c)
		for i := strings.LastIndex(s, sep); i >= 0 && len(words) != limit; i = strings.LastIndex(s, sep) {
			words, s = append(words, s[i+len(sep):]), s[:i]
			CheckItems(len(words), 1)
		}
		words = append(words, s)
	} else {
		for s = strings.TrimRightFunc(s, IsSpace); s != ""; s = strings.TrimRightFunc(s, IsSpace) {
			start := len(strings.TrimRightFunc(s, func(r rune) bool { return !IsSpace(r) }))
			if len(words) == limit {
				start = 0
			}
			words, s = append(words, s[start:]), s[:start]
			CheckItems(len(words), 1)
		}
	}
	slices.Reverse(words)
	return words
}

// Lines is Python's str.splitlines.
func Lines(s string, keepEnds bool) (lines []string) {
	for line := range textfile.Lines(s, keepEnds) {
		lines = append(lines, line)
		CheckItems(len(lines), 1)
	}
	return lines
}

func partition(fromRight bool) *Func {
	return onString("sep", func(c *Call, s string) Value {
		sep := separator(c)
		i := strings.Index(s, sep)
		switch {
		case i < 0 && fromRight:
			return NewTuple("", "", s)
		case i < 0:
			return NewTuple(s, "", "")
		case fromRight:
			i = strings.LastIndex(s, sep)
		}
		return NewTuple(s[:i], sep, s[i+len(sep):])
	})
}

// JoinItems joins the text of each item.
func JoinItems(items []Value, sep string, text func(Value) string) string {
	var out Builder
	for i, item := range items {
		if i > 0 {
			out.Add(sep)
		}
		out.Add(text(item))
	}
	return out.String()
}

// Builder builds text within MaxText.
type Builder struct{ text strings.Builder }

// Add appends s.
func (b *Builder) Add(s string) {
	CheckText(b.text.Len()+len(s), 1)
	b.text.WriteString(s)
}

func (b *Builder) String() string { return b.text.String() }

func justify(align byte) *Func {
	return onString("width fillchar?", func(c *Call, s string) Value {
		fill := c.Text("fillchar", " ")
		if Len(fill) != 1 {
			Fail("the fill must be one character")
		}
		return Pad(s, fill, align, Int(c.Arg("width")))
	})
}

// Pad widens s. Align is <, > or ^ as in a format, or | for str.center, which places an odd space differently.
func Pad(s, fill string, align byte, width int) string {
	if width <= Len(s) {
		return s
	}
	space, left := width-Len(s), 0
	switch align {
	case '>':
		left = space
	case '^':
		left = space / 2
	case '|':
		left = space/2 + space&width&1
	}
	return Repeat(fill, left) + s + Repeat(fill, space-left)
}

func expandTabs(s string, size int) string {
	var out Builder
	column := 0
	for _, char := range Iterate(s) {
		text := Text(char)
		if text == "\t" {
			text = Repeat(" ", size-column%max(size, 1))
		}
		if column += Len(text); text == "\n" || text == "\r" {
			column = 0
		}
		out.Add(text)
	}
	return out.String()
}
