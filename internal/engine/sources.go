package engine

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	"kk.dev/kk/internal/journal"
)

// sourceClock tells a change that the run made to one of its sources from an edit made while it was stopped.
type sourceClock struct {
	journal *journal.Journal
	start   time.Time

	mu    sync.Mutex
	turns []journal.Turn
}

func newSourceClock(record *journal.Journal) *sourceClock {
	c := &sourceClock{journal: record, start: time.Now(), turns: slices.Clone(record.Turns())}
	for i := range c.turns {
		data, _ := record.Get(overrunKey(c.turns[i]))
		if end, err := time.Parse(time.RFC3339Nano, string(data)); err == nil && end.After(c.turns[i].End) {
			c.turns[i].End = end
		}
	}
	return c
}

func overrunKey(turn journal.Turn) string { return recordOverrun + strconv.FormatInt(turn.Epoch, 10) }

// overrun extends a turn to the end of a local command that it started, and that was not yet in its journal.
func (c *sourceClock) overrun(end time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, turn := range slices.Backward(c.turns) {
		if turn.Start.Before(end) {
			if end.After(turn.End) {
				c.turns[i].End = end
				c.journal.Put(overrunKey(turn), []byte(end.Format(time.RFC3339Nano)))
			}
			return
		}
	}
}

func (c *sourceClock) changedByRun(ctime time.Time) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !ctime.Before(c.start) || slices.ContainsFunc(c.turns, func(turn journal.Turn) bool {
		return !ctime.Before(turn.Start) && !ctime.After(turn.End)
	})
}

// workDir is where local commands run. A resumed run may find the playbook's folder gone, and
// any other folder would give relative paths a new meaning.
func (p *playRun) workDir() string {
	p.workDirChecked.Do(func() {
		if _, err := os.Stat(p.spec.Dir); errors.Is(err, fs.ErrNotExist) && os.MkdirAll(p.spec.Dir, 0o777) == nil {
			p.reporter.warn("", p.spec.Dir+" was gone, and was made again for local commands to run in; tasks still read the stored sources")
		}
	})
	return p.spec.Dir
}
