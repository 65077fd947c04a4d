package facts

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"kk.dev/kk/internal/module/remote"
	"kk.dev/kk/internal/value"
)

// answers is what the host said.
type answers struct {
	remote.Report
	files map[string]string
	// paths holds the keys of files in order.
	paths    []string
	warnings []string
}

func newAnswers(report remote.Report) *answers {
	a := &answers{Report: report, files: map[string]string{}}
	for section := range strings.SplitSeq("\n"+report.Get("files")+"\n", "\n==> ") {
		if name, text, ok := strings.Cut(section, " <==\n"); ok {
			a.files[name], a.paths = strings.TrimSpace(text), append(a.paths, name)
		}
	}
	return a
}

func (a *answers) has(file string) bool {
	_, ok := a.files[file]
	return ok
}

func (a *answers) exists(path string) bool { return slices.Contains(a.All("exists"), path) }

// foldersWith returns the folders of the files that were read and match a glob.
func (a *answers) foldersWith(pattern string) []string {
	var folders []string
	for _, file := range a.paths {
		if ok, _ := path.Match(pattern, file); ok {
			folders = append(folders, path.Dir(file))
		}
	}
	return folders
}

// orNil gives a file's text, or nil if it could not be read.
func (a *answers) orNil(file string) value.Value {
	if text := a.files[file]; text != "" {
		return text
	}
	return nil
}

func (a *answers) isMac() bool { return a.Get("system") == "Darwin" }

// pairs reads lines of key, separator and value. The first of a key counts.
func pairs(text, separator string) map[string]string {
	found := map[string]string{}
	for line := range strings.Lines(text) {
		key, val, ok := strings.Cut(line, separator)
		key = strings.TrimSpace(key)
		if _, seen := found[key]; ok && !seen {
			found[key] = strings.Trim(strings.TrimSpace(val), `"'`)
		}
	}
	return found
}

// number reads the first word of text, or gives 0.
func number(text string) int64 {
	word, _, _ := strings.Cut(strings.TrimSpace(text), " ")
	n, _ := strconv.ParseInt(word, 10, 64)
	return n
}

// after returns the word that follows key.
func after(words []string, key string) string {
	if at := slices.Index(words, key); at >= 0 && at+1 < len(words) {
		return words[at+1]
	}
	return ""
}

func appendTo(m *value.Map, key string, item value.Value) {
	list, _ := m.At(key).(value.List)
	m.Set(key, append(list, item))
}
