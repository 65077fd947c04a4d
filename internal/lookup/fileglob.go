package lookup

import (
	"context"
	"path"
	"path/filepath"
	"strings"

	"kk.dev/kk/internal/value"
)

func fileGlob(_ context.Context, c *call) (value.List, error) {
	return eachText(c, func(term string, _ *noOptions) (value.List, error) {
		folder, pattern := filepath.Split(term)
		var folders []string
		if folder == "" {
			for _, dir := range c.searchPath() {
				folders = append(folders, filepath.Join(dir, "files"), dir)
			}
		} else if found, err := c.find("files", folder); err == nil {
			folders = []string{found}
		}
		for _, folder := range folders {
			if matches, err := c.glob(folder, pattern); err != nil || len(matches) > 0 {
				return matches, err
			}
		}
		return nil, nil
	})
}

func (c *call) glob(folder, pattern string) (matches value.List, err error) {
	if info, err := c.Files.Stat(folder); err != nil || !info.IsDir() {
		return nil, nil
	}
	entries, err := c.Files.ReadDir(folder)
	if err != nil {
		return nil, err
	}
	translated := fromShellPattern(pattern)
	for _, entry := range entries {
		// The only bad pattern left is a backward range, which matches nothing in Python either.
		if ok, _ := path.Match(translated, entry.Name()); !ok || entry.Name()[0] == '.' && !strings.HasPrefix(pattern, ".") {
			continue
		}
		found := strings.TrimRight(folder, "/") + "/" + entry.Name()
		if info, err := c.Files.Stat(found); err == nil && info.Mode().IsRegular() {
			matches = append(matches, found)
		}
	}
	return matches, nil
}

// fromShellPattern rewrites a pattern of Python's for path.Match. In Python [!a]
// negates, a backslash or an unclosed bracket is itself, and []] holds a bracket.
func fromShellPattern(pattern string) string {
	var out strings.Builder
	for pattern != "" {
		first, rest := pattern[:1], pattern[1:]
		members, negated := strings.CutPrefix(rest, "!")
		end := strings.Index(members[min(1, len(members)):], "]") + 1
		switch {
		case first == "[" && end > 0:
			out.WriteString("[")
			if negated {
				out.WriteString("^")
			}
			for i := range end {
				if c := members[i]; strings.IndexByte(`\]^`, c) >= 0 || c == '-' && (i == 0 || i == end-1) {
					out.WriteString(`\`)
				}
				out.WriteByte(members[i])
			}
			first, rest = "]", members[end+1:]
		case first == "[" || first == `\`:
			out.WriteString(`\`)
		}
		out.WriteString(first)
		pattern = rest
	}
	return out.String()
}
