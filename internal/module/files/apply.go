package files

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"kk.dev/kk/internal/host"
	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/remote"
)

const (
	// A file of ownCallBytes or more is sent alone, and renamed into place without a copy.
	ownCallBytes = 4 << 20
	batchBytes   = 32 << 20
	batchFiles   = 500
)

// apply carries out a surveyed plan, and reports whether anything changed. In check mode it only reports.
func (p *plan) apply(ctx context.Context, t *module.Task) (bool, error) {
	changed := p.changes()
	var last []string
	if changed && !t.Check {
		fixes, err := p.write(ctx, t)
		if err != nil {
			return false, err
		}
		last = fixes
	}
	for _, n := range p.nodes {
		if p.labels.HasLabels() && (n.old != nil || !t.Check) {
			last = append(last, "kk_labels "+remote.Path(n.name)+"\n")
		}
	}
	reports, err := p.runSteps(ctx, t, p.labels.Script(t.Check), last)
	for _, report := range reports {
		changed = changed || report.Has("differs")
	}
	return changed, err
}

// write makes what is stale, and returns the steps that must come last.
func (p *plan) write(ctx context.Context, t *module.Task) ([]string, error) {
	var folders []string
	var first, last fixList
	var files, links []*node
	for _, n := range p.nodes {
		switch word := remote.Path(n.name); {
		case !n.stale:
		case n.kind == remote.Directory:
			// A folder stays open to its owner until it is filled.
			want := p.want(n)
			open := settings{perm: want.perm | 0o700, uid: want.uid, gid: want.gid}
			first.add(word, &remote.Info{Perm: 0o777 &^ p.umask, UID: anyID, GID: anyID}, open)
			last.add(word, &remote.Info{Perm: open.perm, UID: want.uid, GID: want.gid}, want)
			folders = append(folders, word)
		case n.kind == remote.Symlink || n.sameAs != nil:
			links = append(links, n)
		default:
			files = append(files, n)
		}
	}
	if _, err := p.runSteps(ctx, t, "", append(commands("mkdir -p", folders, "|| exit"), first.steps()...)); err != nil {
		return nil, err
	}
	for rest := append(files, links...); len(rest) > 0; {
		count := batchLength(rest, len(rest)-len(links))
		if _, err := remote.Call(ctx, t, p.batch(rest[:count])); err != nil {
			return nil, err
		}
		rest = rest[count:]
	}
	return append(p.pending().steps(), last.steps()...), nil
}

// batchLength never joins files with links, since a hard link needs its file in place.
func batchLength(nodes []*node, files int) int {
	count, size := 1, nodes[0].size
	for ; count < min(len(nodes), batchFiles) && count != files; count++ {
		if size += nodes[count].size; files > 0 && (size > batchBytes || max(nodes[0].size, nodes[count].size) >= ownCallBytes) {
			break
		}
	}
	return count
}

// batch makes each node in a private folder beside its place, and then renames it.
// A rename replaces a link that is in the way, and never writes through it.
func (p *plan) batch(nodes []*node) host.Call {
	var making, stages []string
	var fixes fixList
	var moves commandGroups
	var parts []*remote.Content
	input := &host.Input{Near: p.root}
	for _, n := range nodes {
		folder := remote.Path(path.Dir(n.name) + "/")
		staged := folder + "$stage/" + host.Quote(path.Base(n.name))
		if moves.words[folder] == nil {
			stages = append(stages, folder+"$stage")
		}
		moves.add(folder, staged)
		var step string
		switch {
		case n.kind == remote.Symlink:
			step = "ln -s -- " + host.Quote(n.target) + " " + staged
		case n.sameAs != nil:
			step = "ln " + remote.Path(n.sameAs.name) + " " + staged
		case n.content == nil:
			step = "cat " + remote.Path(n.hostPath) + " >" + staged
		case n.size == 0:
			step = "printf '' >" + staged
		case n.size >= ownCallBytes:
			step, parts = `mv "$kk_input" `+staged, append(parts, n.content)
		default:
			// dd, unlike head, takes no more from a shared input than it is asked for.
			step = fmt.Sprintf("dd bs=%d count=1 >%s 2>/dev/null || kk_fail %s", n.size, staged, host.Quote("could not write "+n.name+"; is the disk full?"))
			parts = append(parts, n.content)
		}
		making = append(making, step+" || exit\n")
		if n.sameAs == nil {
			fixes.add(staged, &remote.Info{Kind: n.kind, Perm: 0o600, UID: anyID, GID: anyID, Mtime: -1}, p.want(n))
		}
	}
	steps := append(commands("mkdir", stages, "|| exit"), append(making, fixes.steps()...)...)
	for _, folder := range moves.order {
		steps = append(steps, commands("mv -f", moves.words[folder], folder+" || exit")...)
	}
	call := host.Call{Repeatable: true, Script: remote.Prelude + p.enter() + `stage=$(mktemp -u "${TMPDIR:-/tmp}/.kk-XXXXXXXX") || exit; stage=${stage##*/}
clean() {
` + strings.Join(commands("rm -rf", stages, ""), "") + "}\ntrap clean EXIT; umask 077\n"}
	for _, part := range parts {
		input.Size += part.Size()
	}
	if input.Size > 0 {
		input.Open = func() (io.ReadCloser, error) { return &joinedReader{parts: parts}, nil }
		call.Input, call.Script = input, call.Script+`exec <"$kk_input"`+"\n"
	}
	call.Script += strings.Join(steps, "")
	return call
}

// joinedReader reads one content after another, each to exactly its size, with one open at a time.
type joinedReader struct {
	parts   []*remote.Content
	current io.ReadCloser
	left    int64
}

func (r *joinedReader) Read(p []byte) (n int, err error) {
	if r.left == 0 {
		if err := r.Close(); err != nil {
			return 0, err
		}
		if len(r.parts) == 0 {
			return 0, io.EOF
		}
		if r.current, err = r.parts[0].OpenUnsummed(); err != nil {
			r.current = nil
			return 0, err
		}
		r.left, r.parts = r.parts[0].Size(), r.parts[1:]
	}
	n, err = r.current.Read(p[:min(int64(len(p)), r.left)])
	if r.left -= int64(n); errors.Is(err, io.EOF) {
		if err = nil; r.left > 0 {
			err = fmt.Errorf("a source file shrank while it was sent: %w", io.ErrUnexpectedEOF)
		}
	}
	return n, err
}

func (r *joinedReader) Close() error {
	current := r.current
	if r.current = nil; current == nil {
		return nil
	}
	return current.Close()
}
