package files

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/remote"
)

// node is a file, folder or link that a tree should hold.
type node struct {
	// name is clean, and relative to the tree's root.
	name string
	kind remote.Kind
	// implied is a folder that is only there for what it holds.
	implied bool

	// A file comes from content, from a path on the host, or is a hard link to another node.
	content  *remote.Content
	hostPath string
	sameAs   *node
	size     int64
	// sum is empty if content has to be read for it.
	sum string
	// target is a symbolic link's text.
	target string

	// These are the source's attributes.
	perm        uint32
	uid, gid    int64
	user, group string
	mtime       time.Time

	// old is what the host has, and stale is true if that must be made or replaced.
	old   *remote.Info
	stale bool
}

// plan is the work that brings a tree to hold some nodes.
type plan struct {
	tree
	nodes []*node
	// want gives a node's attributes, once old and stale are known.
	want func(*node) settings
	// keep, if set, picks existing files to leave as they are.
	keep func(*node) bool
	// confined refuses every write that a link would take outside the root.
	confined bool
	labels   remote.Attributes
}

// withParents puts every folder before what it holds, and adds those that are missing. Files keep their order.
func withParents(nodes []*node) ([]*node, error) {
	byName := make(map[string]*node, len(nodes))
	for _, n := range nodes {
		if other := byName[n.name]; other == nil || !n.implied || other.implied {
			byName[n.name] = n
		}
	}
	var folders, others []*node
	for _, n := range nodes {
		if byName[n.name] != n {
			continue
		}
		for dir := path.Dir(n.name); dir != "."; dir = path.Dir(dir) {
			if byName[dir] == nil {
				byName[dir] = &node{name: dir, kind: remote.Directory, implied: true}
				folders = append(folders, byName[dir])
			} else if byName[dir].kind != remote.Directory {
				return nil, fmt.Errorf("refusing to write %q through %q, which is a link or a file", n.name, dir)
			}
		}
		if n.sameAs != nil && byName[n.sameAs.name] != n.sameAs {
			// The first name was left out or overwritten, so this one carries the content.
			n.sameAs = nil
		}
		if n.kind == remote.Directory {
			folders = append(folders, n)
		} else {
			others = append(others, n)
		}
	}
	slices.SortFunc(folders, func(a, b *node) int { return strings.Compare(a.name, b.name) })
	return append(folders, others...), nil
}

// survey finds what the host has for each node, and which nodes are stale.
func (p *plan) survey(ctx context.Context, t *module.Task) (err error) {
	if p.nodes, err = withParents(p.nodes); err != nil {
		return err
	}
	if p.realRoot != "" {
		if err := p.lookAtNodes(ctx, t); err != nil {
			return err
		}
	}
	var links []*node
	var sameSize []string
	p.nodes = slices.DeleteFunc(p.nodes, func(n *node) bool {
		return n.old != nil && n.kind == remote.Regular && p.keep != nil && p.keep(n)
	})
	for _, n := range p.nodes {
		n.stale = !n.old.Is(n.kind) || n.kind == remote.Regular && n.old.Size != n.size
		switch {
		case n.old.Is(remote.Symlink) && n.kind != remote.Regular:
			links = append(links, n)
		case n.old != nil && n.old.Is(remote.Directory) != (n.kind == remote.Directory):
			return fmt.Errorf("%s already exists as a %s", path.Join(p.root, n.name), n.old.State())
		case n.kind == remote.Regular && !n.stale && n.sameAs == nil:
			sameSize = append(sameSize, n.name)
		}
	}
	if err := p.compareFiles(ctx, t, sameSize); err != nil {
		return err
	}
	return p.compareLinks(ctx, t, links)
}

func (p *plan) lookAtNodes(ctx context.Context, t *module.Task) error {
	words := make([]string, len(p.nodes))
	for i, n := range p.nodes {
		words[i] = remote.Path(n.name)
	}
	reports, err := p.runSteps(ctx, t, "kk_rest\n", commands(`$kk_stat $kk_opt "//$kk_format|$kk_name"`, words, "2>/dev/null || :"))
	found := map[string]*remote.Info{}
	for _, report := range reports {
		for _, entry := range remote.ParseEntries(report.Rest) {
			found[entry.Name] = entry.Info
		}
	}
	for _, n := range p.nodes {
		n.old = found[n.name]
	}
	return err
}

func (p *plan) compareFiles(ctx context.Context, t *module.Task, names []string) error {
	sums, err := p.hostSums(ctx, t, "sha1", names)
	if err != nil {
		return err
	}
	for _, n := range p.nodes {
		switch {
		case n.kind != remote.Regular || n.stale:
		case n.sameAs != nil:
			n.stale = n.sameAs.stale || n.sameAs.old == nil || n.sameAs.old.Inode != n.old.Inode
		default:
			if n.sum == "" && n.content != nil {
				if n.sum, err = n.content.Checksum(); err != nil {
					return err
				}
			}
			n.stale = n.sum == "" || n.sum != sums[n.name]
			if p.confined && n.old.Links > 1 && !n.stale {
				// Another name of this file may be outside the root, so it is replaced, not adjusted.
				var fixes fixList
				fixes.add("", n.old, p.want(n))
				n.stale = fixes.any()
			}
		}
	}
	return nil
}

// compareLinks reads the host's links that are where a link or a folder is wanted.
func (p *plan) compareLinks(ctx context.Context, t *module.Task, links []*node) error {
	steps := make([]string, len(links))
	for i, n := range links {
		read := "kk_target %[1]s"
		if n.kind == remote.Directory {
			read = "kk_r=; [ ! -d %[1]s ] || kk_resolve %[1]s"
		}
		steps[i] = fmt.Sprintf(read+"; kk_say link \"$kk_r\"\n", remote.Path(n.name))
	}
	reports, err := p.runSteps(ctx, t, "", steps)
	if err != nil {
		return err
	}
	var answers []string
	for _, report := range reports {
		answers = append(answers, report.All("link")...)
	}
	if len(answers) != len(links) {
		return fmt.Errorf("the host described %d links in %s, not %d", len(answers), p.root, len(links))
	}
	detours := map[string]string{}
	for i, n := range links {
		inside, isInside := strings.CutPrefix(answers[i]+"/", strings.TrimSuffix(p.realRoot, "/")+"/")
		switch {
		case n.kind == remote.Symlink:
			n.stale = answers[i] != n.target
		case answers[i] == "":
			return fmt.Errorf("%s is a link that leads to no folder", path.Join(p.root, n.name))
		case p.confined && !isInside:
			return fmt.Errorf("refusing to write through %s, a link to %s, which is outside dest", path.Join(p.root, n.name), answers[i])
		default:
			n.stale, detours[n.name] = false, path.Clean(inside)
		}
	}
	p.nodes = slices.DeleteFunc(p.nodes, func(n *node) bool { return detours[n.name] != "" })
	if !p.confined || len(detours) == 0 {
		return nil
	}
	// Under their real names no write depends on a link, which the same archive might replace or add.
	for _, n := range p.nodes {
		for dir := path.Dir(n.name); dir != "."; dir = path.Dir(dir) {
			if physical, ok := detours[dir]; ok {
				n.name = path.Join(physical, n.name[len(dir):])
				break
			}
		}
	}
	return p.survey(ctx, t)
}

// pending returns the fixes for what is not stale.
func (p *plan) pending() *fixList {
	var fixes fixList
	for _, n := range p.nodes {
		if !n.stale && n.sameAs == nil {
			fixes.add(remote.Path(n.name), n.old, p.want(n))
		}
	}
	return &fixes
}

func (p *plan) changes() bool {
	return slices.ContainsFunc(p.nodes, func(n *node) bool { return n.stale }) || p.pending().any()
}

// diffs names what is made or replaced.
func (p *plan) diffs(t *module.Task) []module.Diff {
	var diffs []module.Diff
	for _, n := range p.nodes {
		if t.Diff && n.stale {
			note := "replaced"
			if n.old == nil {
				note = "new"
			}
			diffs = append(diffs, module.Diff{Path: path.Join(p.root, n.name), Note: note})
		}
	}
	return diffs
}
