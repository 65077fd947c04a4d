package files

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/remote"
)

type assembleArgs struct {
	Src          string `arg:"src" required:"true" doc:"The folder of fragments, which are joined in order of name."`
	Dest         string `arg:"dest" required:"true" doc:"The file to write."`
	RemoteSrc    bool   `arg:"remote_src" default:"true" doc:"src is on the host. If false, it is looked for in files/."`
	Regexp       string `arg:"regexp" doc:"A pattern that a fragment's name must match."`
	Delimiter    string `arg:"delimiter" doc:"A line to put between fragments. Escapes such as \\n are read."`
	IgnoreHidden bool   `arg:"ignore_hidden" doc:"Leave out names that start with a dot."`
	Decrypt      bool   `arg:"decrypt" default:"true" doc:"Decrypt local fragments that are in a vault."`
	Safeguards
	remote.Attributes
}

func runAssemble(ctx context.Context, t *module.Task, a *assembleArgs) (module.Result, error) {
	re, err := compile("regexp", a.Regexp, 0)
	if err != nil {
		return module.Result{}, err
	}
	total := int64(0)
	wanted := func(name string, size int64) (bool, error) {
		matches, err := searcher(re)(name)
		if err != nil || !matches || a.IgnoreHidden && strings.HasPrefix(name, ".") {
			return false, err
		}
		if total += size; total > remote.ReadLimit {
			return false, fmt.Errorf("the fragments in %s add up to more than %d MiB, the most that kk reads into memory", a.Src, remote.ReadLimit>>20)
		}
		return true, nil
	}
	read := a.localFragments
	if a.RemoteSrc {
		read = a.hostFragments
	}
	fragments, err := read(ctx, t, wanted)
	if err != nil {
		return module.Result{}, err
	}
	delimiter := unescape(a.Delimiter)
	// Ansible ends a delimiter between local fragments with a newline even if it has one.
	if delimiter != "" && (!a.RemoteSrc || !strings.HasSuffix(delimiter, "\n")) {
		delimiter += "\n"
	}
	for i := range max(len(fragments)-1, 0) {
		fragments[i] = strings.TrimSuffix(fragments[i], "\n") + "\n"
	}
	to := Destination{Dest: a.Dest, Force: true, Safeguards: a.Safeguards, Attributes: a.Attributes}
	result, err := to.put(ctx, t, a.Src, "", remote.Text(strings.Join(fragments, delimiter)))
	if a.RemoteSrc && !result.Failed {
		result.Msg = "OK"
	}
	return result, err
}

type fragmentTest func(name string, size int64) (bool, error)

func (a *assembleArgs) localFragments(_ context.Context, t *module.Task, wanted fragmentTest) ([]string, error) {
	folder, err := t.Controller.Find("files", a.Src)
	if err != nil {
		return nil, err
	}
	files := authorFiles(t, a.Decrypt)
	entries, err := files.ReadDir(folder)
	if err != nil {
		return nil, err
	}
	var fragments []string
	for _, entry := range entries {
		path := filepath.Join(folder, entry.Name())
		info, err := files.Stat(path)
		if err != nil || !info.Mode().IsRegular() {
			continue
		}
		if ok, err := wanted(entry.Name(), info.Size()); err != nil {
			return nil, err
		} else if ok {
			data, err := files.ReadFile(path)
			if err != nil {
				return nil, err
			}
			fragments = append(fragments, string(data))
		}
	}
	return fragments, nil
}

func (a *assembleArgs) hostFragments(ctx context.Context, t *module.Task, wanted fragmentTest) ([]string, error) {
	if err := remote.Expand(ctx, t, &a.Src); err != nil {
		return nil, err
	}
	folder := &tree{root: a.Src}
	out, err := remote.Run(ctx, t, remote.Prelude+"d="+remote.Path(a.Src)+`; [ -d "$d" ] || kk_fail "Source ($d) does not exist, or is not a directory"
`+folder.enter()+"find -L . -mindepth 1 -maxdepth 1 -type f"+remote.ListTargets)
	if err != nil {
		return nil, err
	}
	entries := slices.DeleteFunc(sortedEntries(out), func(e remote.Entry) bool {
		ok := false
		if err == nil {
			ok, err = wanted(e.Name, e.Size)
		}
		return !ok
	})
	if err != nil {
		return nil, err
	}
	var fragments []string
	err = folder.readFiles(ctx, t, entries, func(e remote.Entry, text string, readable bool) error {
		if fragments = append(fragments, text); !readable {
			return fmt.Errorf("the fragment %s in %s cannot be read", e.Name, a.Src)
		}
		return nil
	})
	return fragments, err
}

// unescape reads backslash escapes, and leaves those that it does not know.
func unescape(text string) string {
	var plain strings.Builder
	for text != "" {
		r, wide, rest, err := strconv.UnquoteChar(text, 0)
		if text[0] != '\\' || err != nil || wide {
			r, rest = rune(text[0]), text[1:]
		}
		plain.WriteByte(byte(r))
		text = rest
	}
	return plain.String()
}
