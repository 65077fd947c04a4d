package source

import (
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// clockTick is the most by which a file's times run behind: the kernel stamps them from a clock that moves once a tick.
const clockTick = 10 * time.Millisecond

const probesPerLag = 200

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
	// The true time is anywhere in the lag, and a window may be shorter than that.
	for step := range time.Duration(probesPerLag + 1) {
		if a.executingAt(stamp.Add(lag * step / probesPerLag)) {
			return true
		}
	}
	return false
}

func (a attribution) changed(info fs.FileInfo) bool { return a.during(changeTime(info)) }

// replaced reports whether the run changed a stored path. One that looks the same, as nearly
// all do, gets a single probe: it may still have been rewritten within the tick that it was stored in.
func (a attribution) replaced(stored *entry, info fs.FileInfo) bool {
	if stored.size == info.Size() && stored.mode == info.Mode() && stored.mtime.Equal(info.ModTime()) {
		return a.executingAt(changeTime(info).Add(clockTick))
	}
	return a.changed(info)
}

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
