package files

import (
	"context"
	"fmt"
	"path"
	"strings"

	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/remote"
	"kk.dev/kk/internal/value"
)

// nodesOnHost describes a folder on the host as a source.
func nodesOnHost(ctx context.Context, t *module.Task, from *tree, follow bool) ([]*node, error) {
	entries, err := listTree(ctx, t, from.root, follow)
	if err != nil {
		return nil, err
	}
	var nodes, links []*node
	var files, steps []string
	for _, entry := range entries {
		n := &node{name: entry.Name, kind: entry.Kind, perm: entry.Perm, size: entry.Size, hostPath: path.Join(from.root, entry.Name)}
		switch nodes = append(nodes, n); n.kind {
		case remote.Regular:
			files = append(files, n.name)
		case remote.Symlink:
			links, steps = append(links, n), append(steps, "kk_target "+remote.Path(n.name)+"; kk_say link \"$kk_r\"\n")
		case remote.Directory:
		default:
			return nil, fmt.Errorf("%s is not a file, a folder or a link", n.hostPath)
		}
	}
	reports, err := from.runSteps(ctx, t, "", steps)
	if err != nil {
		return nil, err
	}
	for _, report := range reports {
		for _, target := range report.All("link")[:min(len(links), len(report.All("link")))] {
			links[0].target, links = target, links[1:]
		}
	}
	sums, err := from.hostSums(ctx, t, "sha1", files)
	for _, n := range nodes {
		n.sum = sums[n.name]
	}
	return nodes, err
}

// copyFolderOnHost gives new files their sources' modes; as in Ansible, mode is for dest itself.
func (a *copyArgs) copyFolderOnHost(ctx context.Context, t *module.Task, src string, top *remote.Info) (module.Result, error) {
	nodes, err := nodesOnHost(ctx, t, &tree{root: src}, a.LocalFollow != nil && *a.LocalFollow)
	if err != nil {
		return module.Result{}, err
	}
	own, root := &node{name: ".", kind: remote.Directory, perm: top.Perm}, remote.Attributes{Mode: int64(top.Perm)}
	if !strings.HasSuffix(a.Src, "/") {
		own.name, root = path.Base(a.Src), remote.Attributes{Mode: a.DirectoryMode}
	}
	for _, n := range nodes {
		n.name = path.Join(own.name, n.name)
	}
	p := &plan{tree: tree{root: a.Dest}, nodes: append(nodes, own), labels: a.Attributes, keep: func(*node) bool { return !a.Force }}
	p.want = func(n *node) settings {
		want := p.inherited(n)
		if n.stale {
			want.perm = n.perm
		}
		return want
	}
	result, err := a.carryOut(ctx, t, p, root)
	if err != nil || result.Failed {
		return result, err
	}
	dest, err := remote.MakeDir(ctx, t, a.Dest, a.Attributes)
	result.Changed = result.Changed || dest.Changed
	result.Data = dest.After.Describe(value.NewMap("dest", a.Dest, "src", a.Src, "checksum", nil, "md5sum", nil))
	return result, err
}
