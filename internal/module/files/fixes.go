package files

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"kk.dev/kk/internal/module/remote"
)

// settings are the attributes that one file should have.
type settings struct {
	perm     uint32
	uid, gid int64
	// mtime is zero where any will do.
	mtime time.Time
}

// fixList gathers changes of attributes, so that files which need the same one share a command.
type fixList struct {
	// owners come first, since chown clears setuid bits.
	owners, times, modes commandGroups
}

type commandGroups struct {
	order []string
	words map[string][]string
}

func (g *commandGroups) add(command, word string) {
	if g.words == nil {
		g.words = map[string][]string{}
	}
	if g.words[command] == nil {
		g.order = append(g.order, command)
	}
	g.words[command] = append(g.words[command], word)
}

// add notes what the file in a shell word lacks. Parents must be added before what they hold.
func (f *fixList) add(word string, has *remote.Info, want settings) {
	id := func(n int64) string {
		if n == anyID {
			return ""
		}
		return strconv.FormatInt(n, 10)
	}
	chown := want.uid != anyID && want.uid != has.UID || want.gid != anyID && want.gid != has.GID
	if chown {
		f.owners.add("chown -h "+strings.TrimSuffix(id(want.uid)+":"+id(want.gid), ":"), word)
	}
	if has.Is(remote.Symlink) {
		return
	}
	if !want.mtime.IsZero() && want.mtime.Unix() != int64(has.Mtime) {
		f.times.add("TZ=UTC0 touch -c -m -t "+want.mtime.UTC().Format(touchLayout), word)
	}
	if want.perm != has.Perm || chown && want.perm&0o6000 != 0 {
		f.modes.add(fmt.Sprintf("chmod %05o", want.perm), word)
	}
}

func (f *fixList) any() bool { return len(f.owners.order)+len(f.times.order)+len(f.modes.order) > 0 }

// steps goes from the leaves up, as a folder's new mode may shut its owner out.
func (f *fixList) steps() []string {
	var steps []string
	for _, groups := range []commandGroups{f.owners, f.times, f.modes} {
		for _, command := range slices.Backward(groups.order) {
			words := slices.Clone(groups.words[command])
			slices.Reverse(words)
			steps = append(steps, commands(command, words, "|| exit")...)
		}
	}
	return steps
}
