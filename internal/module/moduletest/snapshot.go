package moduletest

import (
	"crypto/sha1"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Snapshot lists all that is below a folder in Dir, a line each: `name/ 755`, `name -> target` or `name 644 "text"`.
// Long content is shown as a checksum.
func (r *Rig) Snapshot(folder string) string {
	r.t.Helper()
	var lines strings.Builder
	root := r.Path(folder)
	err := filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		if err != nil || path == root {
			return err
		}
		name := path[len(root)+1:]
		switch {
		case info.IsDir():
			fmt.Fprintf(&lines, "%s/ %o\n", name, info.Mode().Perm())
		case info.Mode()&fs.ModeSymlink != 0:
			target, err := os.Readlink(path)
			fmt.Fprintf(&lines, "%s -> %s\n", name, target)
			return err
		case info.Mode().IsRegular():
			data, err := os.ReadFile(path)
			if len(data) > 200 {
				data = fmt.Appendf(nil, "%x", sha1.Sum(data))
			}
			fmt.Fprintf(&lines, "%s %o %q\n", name, info.Mode().Perm(), data)
			return err
		default:
			fmt.Fprintf(&lines, "%s special\n", name)
		}
		return nil
	})
	if err != nil {
		r.t.Fatal(err)
	}
	return lines.String()
}

// Expect fails the test unless a folder's Snapshot is these lines.
func (r *Rig) Expect(folder string, lines ...string) {
	r.t.Helper()
	if got, want := strings.TrimSuffix(r.Snapshot(folder), "\n"), strings.Join(lines, "\n"); got != want {
		r.t.Fatalf("%s holds:\n%s\nwant:\n%s", folder, got, want)
	}
}
