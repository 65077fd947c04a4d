package library

import (
	"strings"
	"unicode"

	"kk.dev/kk/internal/jinja/py"
	"kk.dev/kk/internal/value"
)

func textFilters() table {
	return table{
		"lower":      onStr("", func(_ *py.Call, s string) py.Value { return py.Lower(s) }),
		"upper":      onStr("", func(_ *py.Call, s string) py.Value { return py.Upper(s) }),
		"capitalize": onStr("", func(_ *py.Call, s string) py.Value { return py.Capitalize(s) }),
		"title":      onStr("", titleWords),
		"split":      py.StringMethod("split"),
		"trim": onStr("chars?", func(c *py.Call, s string) py.Value {
			return py.StringMethod("strip").Apply(c, s, py.Args{Positional: []py.Value{c.Arg("chars")}})
		}),
		"center": onStr("width?", func(c *py.Call, s string) py.Value { return py.Pad(s, " ", '|', c.Int("width", 80)) }),
		"replace": onStr("old new count?", func(c *py.Call, s string) py.Value {
			return py.Replace(s, py.Str(c.Arg("old")), py.Str(c.Arg("new")), c.Int("count", -1))
		}),
		"format":    onStr("* **", format),
		"indent":    onText("width? first? blank?", indent),
		"truncate":  onText("length? killwords? end? leeway?", truncate),
		"wordwrap":  onText("width? break_long_words? wrapstring? break_on_hyphens?", wordWrap),
		"wordcount": onStr("", func(_ *py.Call, s string) py.Value { return len(strings.FieldsFunc(s, isNotWord)) }),
		"quote":     py.Def("", quote),
		"comment":   onText("style? decoration? beginning? end? prefix? prefix_count? postfix? postfix_count? newline?", comment),
	}
}

func isNotWord(r rune) bool { return r != '_' && !unicode.IsLetter(r) && !unicode.IsNumber(r) }

func titleWords(_ *py.Call, s string) py.Value {
	runes, atStart := value.Runes(s), true
	for i, r := range runes {
		if runes[i] = unicode.ToLower(r); atStart {
			runes[i] = unicode.ToUpper(r)
		}
		atStart = py.IsSpace(r) || strings.ContainsRune("-({[<", r)
	}
	return value.FromRunes(runes)
}

func format(c *py.Call, s string) py.Value {
	if c.More.Keywords == nil {
		return py.Percent(s, py.NewTuple(c.More.Positional...))
	}
	if len(c.More.Positional) > 0 {
		py.Fail("give the arguments either all with names or all without")
	}
	named := py.NewDict()
	named.Update(c.More)
	return py.Percent(s, named)
}

func indent(c *py.Call, s string) py.Value {
	margin, isText := c.Arg("width").(string)
	if !isText {
		margin = py.Repeat(" ", c.Int("width", 4))
	}
	var out py.Builder
	for i, line := range py.Lines(s+"\n", false) {
		if i > 0 {
			out.Add("\n")
		}
		if i == 0 && c.Flag("first") || i > 0 && (line != "" || c.Flag("blank")) {
			out.Add(margin)
		}
		out.Add(line)
	}
	return out.String()
}

func truncate(c *py.Call, s string) py.Value {
	length, end := c.Int("length", 255), c.Text("end", "...")
	if length < py.Len(end) {
		py.Fail("the length must be at least %d, that of the ending", py.Len(end))
	}
	if py.Len(s)-max(c.Int("leeway", 5), 0) <= length {
		return s
	}
	kept := value.FromRunes(value.Runes(s)[:length-py.Len(end)])
	if space := strings.LastIndexByte(kept, ' '); space >= 0 && !c.Flag("killwords") {
		kept = kept[:space]
	}
	return kept + end
}

func quote(c *py.Call) py.Value {
	if c.Self == nil {
		return "''"
	}
	s := py.Str(c.Self)
	if s != "" && strings.Trim(s, alphanumeric+"_@%+=:,./-") == "" {
		return s
	}
	return "'" + py.Replace(s, "'", `'"'"'`, -1) + "'"
}

const alphanumeric = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"

func comment(c *py.Call, text string) py.Value {
	style := map[string]struct{ beginning, decoration, end string }{
		"plain": {"", "# ", ""}, "erlang": {"", "% ", ""}, "c": {"", "// ", ""}, "cblock": {"/*", " * ", " */"}, "xml": {"<!--", " - ", "-->"},
	}[oneOf(c, "style", "plain", "erlang", "c", "cblock", "xml")]
	newline, decoration := c.Text("newline", "\n"), c.Text("decoration", style.decoration)
	bare := strings.TrimRightFunc(decoration, py.IsSpace)
	var out py.Builder
	if beginning := c.Text("beginning", style.beginning); beginning != "" {
		out.Add(beginning + newline)
	}
	if prefix := c.Text("prefix", bare); prefix == newline {
		out.Add(py.Repeat(newline, c.Int("prefix_count", 1)))
	} else if prefix != "" {
		out.Add(py.Repeat(prefix+newline, c.Int("prefix_count", 1)))
	}
	out.Add(py.Replace(decoration+py.Replace(text, newline, newline+decoration, -1), decoration+newline, bare+newline, -1))
	out.Add(py.Repeat(newline+c.Text("postfix", bare), c.Int("postfix_count", 1)))
	if end := c.Text("end", style.end); end != "" {
		out.Add(newline + end)
	}
	return out.String()
}

func wordWrap(c *py.Call, s string) py.Value {
	w := wrapper{c.Int("width", 79), py.Truthy(c.Or("break_long_words", true)), py.Truthy(c.Or("break_on_hyphens", true))}
	if w.width < 1 {
		py.Fail("the width must be at least 1")
	}
	var lines []string
	for _, paragraph := range py.Lines(s, false) {
		lines = append(lines, w.wrap(w.chunks(value.Runes(paragraph)))...)
	}
	return py.JoinItems(py.Strings(lines).Items(), c.Text("wrapstring", "\n"), py.Text)
}

type wrapper struct {
	width                    int
	breakWords, breakHyphens bool
}

// chunks cuts text into words, the spaces between them, and the parts of hyphenated words.
func (w wrapper) chunks(text []rune) [][]rune {
	letter := func(i int) bool { return i >= 0 && i < len(text) && unicode.IsLetter(text[i]) }
	hyphen := func(i int) bool { return i >= 0 && i < len(text) && text[i] == '-' }
	var chunks [][]rune
	start := 0
	for i := 1; i <= len(text); i++ {
		afterHyphen := w.breakHyphens && hyphen(i-1) && letter(i-2) && (letter(i-3) || hyphen(i-3) && letter(i-4)) &&
			letter(i) && (letter(i+1) || hyphen(i+1) && letter(i+2))
		if i == len(text) || afterHyphen || py.IsSpace(text[i]) != py.IsSpace(text[i-1]) {
			chunks, start = append(chunks, text[start:i]), i
		}
	}
	return chunks
}

// wrap fills lines greedily. It gives one empty line for no text.
func (w wrapper) wrap(chunks [][]rune) []string {
	var lines []string
	for len(chunks) > 0 {
		if lines != nil && py.IsSpace(chunks[0][0]) {
			chunks = chunks[1:]
		}
		var line []rune
		for len(chunks) > 0 && (len(line)+len(chunks[0]) <= w.width || line == nil && !w.breakWords) {
			line, chunks = append(line, chunks[0]...), chunks[1:]
		}
		if len(chunks) > 0 && len(chunks[0]) > w.width && w.breakWords {
			head := chunks[0][:w.width-len(line)]
			for i := len(head) - 1; i > 0 && w.breakHyphens; i-- {
				if head[i] == '-' && head[0] != '-' {
					head = head[:i+1]
					break
				}
			}
			line, chunks[0] = append(line, head...), chunks[0][len(head):]
		}
		if text := strings.TrimRightFunc(value.FromRunes(line), py.IsSpace); text != "" {
			lines = append(lines, text)
		}
	}
	if lines == nil {
		return []string{""}
	}
	return lines
}
