package bundle

import (
	"archive/tar"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

const (
	whiteoutPrefix = ".wh."
	opaqueMarker   = ".wh..wh..opq"
	maxPath        = 4096
	maxSymlinks    = 40
)

// origin is an entry of a layer.
type origin struct{ layer, entry int }

// node is a file of an image, as the layers so far leave it.
type node struct {
	kind byte
	mode int64
	// layer is the last to touch it, which that layer's own whiteouts therefore spare.
	layer    int
	content  origin
	target   string
	children map[string]*node
}

func newFolder(layer int) *node {
	return &node{kind: tar.TypeDir, mode: 0o755, layer: layer, children: map[string]*node{}}
}

// apply changes the tree below root as one entry of a layer says.
func (root *node) apply(header *tar.Header, at origin) error {
	name := path.Clean("/" + header.Name)
	if name == "/" || header.Typeflag == tar.TypeXGlobalHeader {
		return nil
	}
	folder, err := root.makeFolder(path.Dir(name), at.layer)
	if err != nil {
		return err
	}
	base := path.Base(name)
	if base == opaqueMarker {
		folder.hideLower(at.layer)
		return nil
	}
	if hidden, ok := strings.CutPrefix(base, whiteoutPrefix); ok {
		folder.hide(hidden, at.layer)
		return nil
	}
	n := &node{kind: header.Typeflag, mode: safeMode(header.Mode), layer: at.layer, content: at, target: header.Linkname}
	switch header.Typeflag {
	case tar.TypeDir:
		n.children = map[string]*node{}
		if old := folder.children[base]; old != nil && old.kind == tar.TypeDir {
			n.children = old.children
		}
	case tar.TypeGNUSparse:
		n.kind = tar.TypeReg
	case tar.TypeLink:
		linked := root.find(header.Linkname)
		if linked == nil || linked.kind == tar.TypeDir {
			return fmt.Errorf("%q is a hard link to %q, which is not a file of the image", header.Name, header.Linkname)
		}
		*n = *linked
		n.layer = at.layer
	}
	folder.children[base] = n
	return nil
}

func (n *node) hideLower(layer int) {
	for name := range n.children {
		n.hide(name, layer)
	}
}

func (n *node) hide(name string, layer int) {
	if child := n.children[name]; child != nil && child.layer == layer {
		child.hideLower(layer)
	} else {
		delete(n.children, name)
	}
}

func (root *node) makeFolder(name string, layer int) (*node, error) {
	parts, err := root.resolve(name)
	if err != nil {
		return nil, err
	}
	folder := root
	for _, part := range parts {
		if next := folder.children[part]; next == nil || next.kind != tar.TypeDir {
			folder.children[part] = newFolder(layer)
		}
		folder = folder.children[part]
		folder.layer = layer
	}
	return folder, nil
}

// find returns the node with this name, which may be a symbolic link, or nil.
func (root *node) find(name string) *node {
	name = path.Clean("/" + name)
	parts, err := root.resolve(path.Dir(name))
	if err != nil {
		return nil
	}
	return root.at(append(parts, path.Base(name)))
}

func (root *node) at(parts []string) *node {
	n := root
	for _, part := range parts {
		if n = n.children[part]; n == nil {
			return nil
		}
	}
	return n
}

// resolve follows symbolic links as a process confined to the image would. What it returns need not exist.
func (root *node) resolve(name string) ([]string, error) {
	var done []string
	links := 0
	for rest := name; rest != ""; {
		if links > maxSymlinks || len(rest) > maxPath || len(done) > maxPath/2 {
			return nil, fmt.Errorf("%.200q is too long, or goes through too many symbolic links", name)
		}
		var part string
		switch part, rest, _ = strings.Cut(rest, "/"); part {
		case "", ".":
		case "..":
			done = done[:max(0, len(done)-1)]
		default:
			if n := root.at(append(done, part)); n == nil || n.kind != tar.TypeSymlink {
				done = append(done, part)
			} else if links, rest = links+1, n.target+"/"+rest; path.IsAbs(n.target) {
				done = nil
			}
		}
	}
	return done, nil
}

// walk visits parents before their children, in the order of their names.
func (n *node) walk(name string, visit func(name string, n *node)) {
	for _, base := range slices.Sorted(maps.Keys(n.children)) {
		visit(path.Join(name, base), n.children[base])
		n.children[base].walk(path.Join(name, base), visit)
	}
}

// relative returns the way from a folder to a target. Neither goes through a link, so the way stays in the image.
func relative(folder string, target []string) string {
	way, _ := filepath.Rel("/"+folder, "/"+path.Join(target...)) // two absolute paths always have one
	return way
}
