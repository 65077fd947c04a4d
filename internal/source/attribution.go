package source

import (
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// clockTick is the most by which a file's times run behind: the kernel stamps them from a clock that moves once a tick.
const clockTick = 10 * time.Millisecond

// attribution tells the run's own changes to the disk from other people's, by when they happened.
type attribution struct {
	executingAt func(time.Time) bool
}

func (a attribution) during(stamp time.Time) bool {
	lag := clockTick
	if stamp.Nanosecond() == 0 {
		// The file system keeps whole seconds.
		lag += time.Second
	}
	return a.executingAt != nil && (a.executingAt(stamp) || a.executingAt(stamp.Add(lag/2)) || a.executingAt(stamp.Add(lag)))
}

func (a attribution) changed(info fs.FileInfo) bool { return a.during(changeTime(info)) }

// created reports whether the run made a path, even if someone has changed it since.
func (a attribution) created(path string, info fs.FileInfo) bool {
	if a.changed(info) {
		return true
	}
	if born, ok := birthTime(path, info); ok {
		return a.during(born)
	}
	folder, err := os.Stat(filepath.Dir(path))
	return err == nil && a.changed(folder)
}
