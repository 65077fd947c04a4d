package lookup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"kk.dev/kk/internal/value"
)

// fileTree describes all that is below each folder. Of two entries with the same relative path, the first folder's counts.
func fileTree(_ context.Context, c *call) (value.List, error) {
	seen := map[string]bool{}
	return eachText(c, func(term string, _ *noOptions) (entries value.List, err error) {
		root, err := c.find("files", term)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, nil // roles list optional overlays
		} else if err != nil {
			return nil, err
		}
		names, err := c.walk(root, "")
		for i := 0; err == nil && i < len(names); i++ {
			if !seen[names[i]] {
				var entry *value.Map
				entry, err = c.describe(root, names[i])
				seen[names[i]], entries = true, append(entries, entry)
			}
		}
		return entries, err
	})
}

// walk lists a folder's subfolders, then its other entries, and then what the subfolders hold. It follows no links.
func (c *call) walk(root, folder string) ([]string, error) {
	entries, err := c.Files.ReadDir(filepath.Join(root, folder))
	var folders, rest []string
	for _, entry := range entries {
		if name := filepath.Join(folder, entry.Name()); entry.IsDir() {
			folders = append(folders, name)
		} else {
			rest = append(rest, name)
		}
	}
	for i := 0; err == nil && i < len(folders); i++ {
		var below []string
		below, err = c.walk(root, folders[i])
		rest = append(rest, below...)
	}
	return append(folders, rest...), err
}

func (c *call) describe(root, name string) (*value.Map, error) {
	path := filepath.Join(root, name)
	info, err := c.Files.Lstat(path)
	if err != nil {
		return nil, err
	}
	entry, mode := value.NewMap("root", root, "path", name), info.Mode()
	switch {
	case mode.IsDir():
		entry.Set("state", "directory")
	case mode.IsRegular():
		entry.Update(value.NewMap("state", "file", "src", path))
	case mode&fs.ModeSymlink != 0:
		var target string
		target, err = c.Files.Readlink(path)
		entry.Update(value.NewMap("state", "link", "src", target))
	default:
		return nil, fmt.Errorf("%s is not a file, a folder or a link", path)
	}
	bits := uint32(mode.Perm())
	for flag, bit := range map[fs.FileMode]uint32{fs.ModeSetuid: 0o4000, fs.ModeSetgid: 0o2000, fs.ModeSticky: 0o1000} {
		if mode&flag != 0 {
			bits |= bit
		}
	}
	entry.Update(value.NewMap("mode", fmt.Sprintf("0%03o", bits), "size", info.Size(), "mtime", float64(info.ModTime().UnixMicro())/1e6))
	return entry, err
}
