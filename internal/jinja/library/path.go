package library

import (
	"cmp"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"kk.dev/kk/internal/jinja/py"
)

func onPath(change func(string) string) *py.Func {
	return onText("", func(_ *py.Call, p string) py.Value { return change(p) })
}

func pathFilters() table {
	return merge(fileSystemFilters(), table{
		"basename":   onPath(func(p string) string { return baseName(p, "/") }),
		"dirname":    onPath(func(p string) string { return dirName(p, "/") }),
		"normpath":   onPath(normalPath),
		"splitext":   onText("", splitExtension),
		"path_join":  py.Def("", joinPath),
		"commonpath": py.Def("", commonPath),
		"relpath": onText("start?", func(c *py.Call, p string) py.Value {
			start := c.Text("start", ".")
			if path.IsAbs(p) && path.IsAbs(start) {
				return py.Must(filepath.Rel(start, p))
			}
			return c.Impure(func() (py.Value, error) {
				dir, err := filepath.Abs(".")
				relative, _ := filepath.Rel(under(dir, start), under(dir, p))
				return relative, err
			})
		}),
		"win_basename": onPath(func(p string) string { return baseName(p[driveLength(p):], `\/`) }),
		"win_dirname":  onPath(func(p string) string { return p[:driveLength(p)] + dirName(p[driveLength(p):], `\/`) }),
		"win_splitdrive": onText("", func(_ *py.Call, p string) py.Value {
			return py.NewTuple(p[:driveLength(p)], p[driveLength(p):])
		}),
	})
}

func baseName(p, separators string) string { return p[strings.LastIndexAny(p, separators)+1:] }

func dirName(p, separators string) string {
	head := p[:strings.LastIndexAny(p, separators)+1]
	return cmp.Or(strings.TrimRight(head, separators), head)
}

// driveLength measures the C: or \\host\share that a Windows path starts with.
func driveLength(p string) int {
	if share, ok := strings.CutPrefix(strings.ReplaceAll(p, `\`, "/"), "//"); ok {
		parts := strings.SplitN(share, "/", 3)
		return len("//") + len(strings.Join(parts[:min(2, len(parts))], "/"))
	}
	if len(p) > 1 && p[1] == ':' {
		return 2
	}
	return 0
}

func normalPath(p string) string {
	// POSIX lets exactly two leading slashes mean something else.
	if strings.HasPrefix(p, "//") && !strings.HasPrefix(p, "///") {
		return "/" + path.Clean(p)
	}
	return path.Clean(p)
}

func splitExtension(_ *py.Call, p string) py.Value {
	extension := path.Ext(strings.TrimLeft(baseName(p, "/"), "."))
	return py.NewTuple(strings.TrimSuffix(p, extension), extension)
}

// under is Python's os.path.join(dir, p).
func under(dir, p string) string {
	switch {
	case path.IsAbs(p):
		return p
	case dir == "" || strings.HasSuffix(dir, "/"):
		return py.Join(dir, p)
	}
	return py.Join(dir+"/", p)
}

func paths(v py.Value) []py.Value {
	list, ok := asList(v)
	if !ok || list.Len() == 0 {
		py.Fail("expected a list of one or more paths")
	}
	return list.Items()
}

func joinPath(c *py.Call) py.Value {
	if _, isText := c.Self.(string); isText {
		return c.Self
	}
	joined := ""
	for _, part := range paths(c.Self) {
		joined = under(joined, py.Text(part))
		c.Spend(len(joined) / 256)
	}
	return joined
}

func commonPath(c *py.Call) py.Value {
	var common []string
	all := paths(c.Self)
	absolute := path.IsAbs(py.Text(all[0]))
	for i, p := range all {
		if path.IsAbs(py.Text(p)) != absolute {
			py.Fail("absolute and relative paths have nothing in common")
		}
		parts := slices.DeleteFunc(strings.Split(py.Text(p), "/"), func(part string) bool { return part == "" || part == "." })
		shared := 0
		for shared < len(parts) && (i == 0 || shared < len(common) && parts[shared] == common[shared]) {
			shared++
		}
		common = parts[:shared]
	}
	if absolute {
		return "/" + strings.Join(common, "/")
	}
	return strings.Join(common, "/")
}
