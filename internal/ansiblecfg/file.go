package ansiblecfg

import (
	"os"
	"strings"

	"kk.dev/kk/internal/textfile"
	"kk.dev/kk/internal/value"
)

type entry struct {
	section, key, text string
	pos                value.Pos
}

func (e entry) name() string { return e.section + "." + e.key }

func readFile(path string) ([]entry, error) {
	if path == "" {
		return nil, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := textfile.ReadAll(file)
	text := ""
	if err == nil {
		text, err = textfile.Decode(data)
	}
	if err != nil {
		return nil, &value.Error{Pos: value.Pos{File: path}, Err: err}
	}
	return parse(text, path)
}

// parse reads the INI of Python's configparser: = or : after a key, and deeper indentation to continue a value.
func parse(text, path string) (entries []entry, err error) {
	pos, section := value.Pos{File: path}, ""
	firstLines := map[string]int{}
	// keyIndent is that of the key whose value may be continued, or -1.
	keyIndent := -1
	for raw := range strings.Lines(text) {
		pos.Line++
		line := withoutComment(raw)
		indent := len(raw) - len(strings.TrimLeft(raw, " \t"))
		switch delimiter := strings.IndexAny(line, "=:"); {
		case line == "":
		case keyIndent >= 0 && indent > keyIndent:
			last := &entries[len(entries)-1]
			last.text = strings.TrimSpace(last.text + "\n" + line)
		case line[0] == '[' && strings.Index(line, "]") > 1:
			section, keyIndent = line[1:strings.Index(line, "]")], -1
		case delimiter <= 0:
			return nil, value.Errorf(pos, "a line must be [SECTION] or KEY = VALUE")
		case section == "":
			return nil, value.Errorf(pos, "a setting must come under a section, such as [defaults]")
		default:
			e := entry{section, strings.ToLower(strings.TrimSpace(line[:delimiter])), strings.TrimSpace(line[delimiter+1:]), pos}
			if first, repeated := firstLines[e.name()]; repeated {
				return nil, value.Errorf(pos, "%s is also set on line %d", e.key, first)
			}
			firstLines[e.name()], keyIndent = pos.Line, indent
			entries = append(entries, e)
		}
	}
	return entries, nil
}

// withoutComment knows that only ; can start a comment after a value.
func withoutComment(line string) string {
	if line = strings.TrimSpace(line); line == "" || line[0] == '#' || line[0] == ';' {
		return ""
	}
	line, _, _ = strings.Cut(line, " ;")
	line, _, _ = strings.Cut(line, "\t;")
	return strings.TrimSpace(line)
}

func unquote(text string) string {
	if last := len(text) - 1; last > 0 && (text[0] == '"' || text[0] == '\'') && text[last] == text[0] {
		return text[1:last]
	}
	return text
}
