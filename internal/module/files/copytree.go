package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/remote"
	"kk.dev/kk/internal/source"
	"kk.dev/kk/internal/value"
)

// sourceWalk turns one of the author's folders into nodes.
type sourceWalk struct {
	files  source.FS
	follow bool
	nodes  []*node
}

// walk adds what dir holds under name. above holds the folders that lead to it, so that a link to one stays a link.
func (w *sourceWalk) walk(dir, name string, above []string) error {
	entries, err := w.files.ReadDir(dir)
	if err != nil {
		return err
	}
	above = append(above, dir)
	for _, entry := range entries {
		from, n := filepath.Join(dir, entry.Name()), &node{name: path.Join(name, entry.Name())}
		info, err := w.files.Stat(from)
		if entry.Type()&fs.ModeSymlink != 0 {
			physical := w.resolve(from, 0)
			circles := slices.ContainsFunc(above, func(dir string) bool { return strings.HasPrefix(w.resolve(dir, 0)+"/", physical+"/") })
			if err != nil || !w.follow || circles {
				n.kind, w.nodes = remote.Symlink, append(w.nodes, n)
				if n.target, err = w.files.Readlink(from); err != nil {
					return err
				}
				continue
			}
		}
		if err != nil {
			return err
		}
		n.perm, w.nodes = permOf(info.Mode()), append(w.nodes, n)
		switch {
		case info.IsDir():
			before := len(w.nodes)
			n.kind, err = remote.Directory, w.walk(from, n.name, above)
			n.implied = slices.ContainsFunc(w.nodes[before:], isFile)
		case info.Mode().IsRegular():
			if n.content, err = remote.LocalFile(w.files, from); err == nil {
				n.kind, n.size = remote.Regular, n.content.Size()
			}
		default:
			err = fmt.Errorf("%s is not a file, a folder or a link", from)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// resolve is filepath.EvalSymlinks for a source.FS.
func (w *sourceWalk) resolve(name string, hops int) string {
	if name == filepath.Dir(name) || hops > 40 {
		return name
	}
	parent := w.resolve(filepath.Dir(name), hops)
	name = filepath.Join(parent, filepath.Base(name))
	target, err := w.files.Readlink(name)
	switch {
	case err != nil:
		return name
	case filepath.IsAbs(target):
		return w.resolve(filepath.Clean(target), hops+1)
	}
	return w.resolve(filepath.Join(parent, target), hops+1)
}

func isFile(n *node) bool { return n.kind == remote.Regular }

func (a *copyArgs) copyFolder(ctx context.Context, t *module.Task, files source.FS, src string) (module.Result, error) {
	walk, top := sourceWalk{files: files, follow: a.LocalFollow == nil || *a.LocalFollow}, filepath.Base(src)
	if strings.HasSuffix(a.Src, "/") {
		top = "."
	}
	if err := cmp.Or(walk.walk(src, top, nil), remote.Expand(ctx, t, &a.Dest)); err != nil {
		return module.Result{}, err
	}
	if a.Checksum != "" {
		return module.Result{}, errors.New("checksum cannot be given for a folder")
	}
	keepModes := a.Mode == preserve
	if keepModes {
		a.Mode = nil
	}
	fileMode, _ := remote.ParseMode(a.Mode)
	folderMode, err := remote.ParseMode(a.DirectoryMode)
	if err != nil {
		return module.Result{}, fmt.Errorf("directory_mode: %w", err)
	}
	p := &plan{tree: tree{root: a.Dest}, nodes: walk.nodes, labels: a.Attributes, keep: func(*node) bool { return !a.Force }}
	p.want = func(n *node) settings {
		want := p.inherited(n)
		switch {
		case n.implied && !n.stale:
			return settings{perm: want.perm, uid: anyID, gid: anyID}
		case n.kind == remote.Directory:
			want.perm = folderMode.Apply(want.perm, true, p.umask)
		case keepModes:
			want.perm = n.perm
		default:
			want.perm = fileMode.Apply(want.perm, false, p.umask)
		}
		return want
	}
	result, err := a.carryOut(ctx, t, p, a.folderAttributes())
	if err != nil || result.Failed {
		return result, err
	}
	result.Data = value.NewMap("dest", strings.TrimSuffix(a.Dest, "/")+"/", "src", src)
	if top == "." {
		result.Data.Set("src", src+"/")
	}
	// Ansible describes the file when there is just one.
	if only := slices.DeleteFunc(walk.nodes, func(n *node) bool { return !isFile(n) }); len(only) == 1 && !t.Check {
		dest := strings.TrimSuffix(a.Dest, "/") + "/" + only[0].name
		sum, err := only[0].content.Checksum()
		info, statErr := remote.Stat(ctx, t, dest, false)
		info.Describe(result.Data).Update(value.NewMap("dest", dest, "checksum", sum))
		return result, cmp.Or(err, statErr)
	}
	return result, nil
}

// inherited is what a node has if only the task's owner and group are applied.
func (p *plan) inherited(n *node) settings {
	want := settings{perm: 0o666 &^ p.umask, uid: p.owner, gid: p.group}
	if n.kind == remote.Directory {
		want.perm = 0o777 &^ p.umask
	}
	if n.old.Is(n.kind) {
		want.perm = n.old.Perm
		if want.uid == anyID && p.asRoot {
			want.uid = n.old.UID
		}
		if want.gid == anyID && p.asRoot {
			want.gid = n.old.GID
		}
	}
	return want
}

// carryOut brings the plan about, making its root with these attributes if need be.
func (a *copyArgs) carryOut(ctx context.Context, t *module.Task, p *plan, root remote.Attributes) (module.Result, error) {
	if err := p.meet(ctx, t, a.Attributes); err != nil {
		return module.Result{}, err
	}
	if err := p.survey(ctx, t); err != nil {
		return module.Result{}, err
	}
	result := module.Result{Changed: p.changes(), Diffs: p.diffs(t)}
	if p.realRoot == "" && len(p.nodes) > 0 {
		if _, err := remote.MakeDir(ctx, t, p.root, root); err != nil || t.Check {
			return result, err
		}
	}
	if !t.Check && (a.Backup || a.Safeguards.Validate != "") {
		if err := a.writeOneByOne(ctx, t, p); err != nil {
			return writeFailure(err)
		}
	}
	changed, err := p.apply(ctx, t)
	result.Changed = result.Changed || changed
	return result, err
}

// writeOneByOne takes the files that need a backup or a validation out of the plan's batches.
func (a *copyArgs) writeOneByOne(ctx context.Context, t *module.Task, p *plan) error {
	alone := func(n *node) bool { return isFile(n) && n.stale && (n.old != nil || a.Safeguards.Validate != "") }
	all := p.nodes
	p.nodes = slices.DeleteFunc(slices.Clone(all), func(n *node) bool { return n.kind != remote.Directory })
	if _, err := p.apply(ctx, t); err != nil {
		return err
	}
	p.nodes = slices.DeleteFunc(slices.Clone(all), func(n *node) bool { return n.kind == remote.Directory || alone(n) })
	for _, n := range all {
		if !alone(n) {
			continue
		}
		w := a.write("", cmp.Or(n.content, remote.HostFile(n.hostPath)))
		w.Path, w.Mode, w.Follow, w.Parents = path.Join(p.root, n.name), int64(p.want(n).perm), false, nil
		if _, err := remote.WriteFile(ctx, t, w); err != nil {
			return err
		}
	}
	return nil
}
