package store

import (
	"slices"
	"sync"
)

// change is one committed write. before is nil for a creation, and after for a deletion.
type change struct {
	path          string
	revision      uint64
	before, after *record
}

func (c change) size() int {
	size := len(c.path)
	for _, r := range []*record{c.before, c.after} {
		if r != nil {
			size += len(r.data) + len(r.labels)
		}
	}
	return size
}

// history is the latest changes, with no revision missing. Each watch reads it
// at its own pace, so a slow one holds up no writer and costs no memory.
type history struct {
	maxCount, maxBytes int

	mu      sync.Mutex
	changes []change
	bytes   int
	// head is the latest synced revision. compacted is the latest one dropped by this process.
	head, compacted uint64
	// nudges counts the requests for a progress bookmark.
	nudges  int
	stopped error
	changed chan struct{}
}

// position is the state of a history at one moment.
type position struct {
	head, compacted uint64
	nudges          int
	// stopped is why no change will follow, or nil.
	stopped error
	// changed is closed when there is a later position.
	changed <-chan struct{}
}

func newHistory(head uint64, maxCount, maxBytes int) *history {
	return &history{maxCount: maxCount, maxBytes: maxBytes, head: head, changed: make(chan struct{})}
}

func (h *history) position() position {
	h.mu.Lock()
	defer h.mu.Unlock()
	return position{head: h.head, compacted: h.compacted, nudges: h.nudges, stopped: h.stopped, changed: h.changed}
}

func (h *history) update(edit func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	edit()
	close(h.changed)
	h.changed = make(chan struct{})
}

// add always keeps the whole of the latest commit, which no watch has yet had a chance to read.
func (h *history) add(commit []change) {
	h.update(func() {
		h.changes = append(h.changes, commit...)
		h.head += uint64(len(commit))
		for _, c := range commit {
			h.bytes += c.size()
		}
		for len(h.changes) > len(commit) && (len(h.changes) > h.maxCount || h.bytes > h.maxBytes) {
			h.dropOldest()
		}
	})
}

func (h *history) dropOldest() {
	h.bytes -= h.changes[0].size()
	h.compacted = h.changes[0].revision
	h.changes[0] = change{}
	h.changes = h.changes[1:]
}

func (h *history) nudge() { h.update(func() { h.nudges++ }) }

// stop ends the history. If it had ended already, stop returns why.
func (h *history) stop(reason error) (earlier error) {
	h.update(func() {
		if earlier = h.stopped; earlier == nil {
			h.stopped = reason
		}
	})
	return earlier
}

// between returns the changes after one revision and up to another, which must
// not be beyond head. ok is false if some of them are no longer, or never were, held.
func (h *history) between(after, upTo uint64) (changes []change, ok bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	floor := h.head - uint64(len(h.changes))
	if after < floor {
		return nil, after == upTo
	}
	return slices.Clone(h.changes[after-floor : upTo-floor]), true
}

// await waits for a revision that a reader found in the file, where a commit shows just before it is synced.
func (h *history) await(revision uint64) error {
	for {
		p := h.position()
		if p.stopped != nil || p.head >= revision {
			return p.stopped
		}
		<-p.changed
	}
}
