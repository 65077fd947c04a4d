// Package ui shows a run's events: live on a terminal, as plain lines in a pipe, or as JSON.
package ui

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/term"

	"kk.dev/kk/internal/event"
)

// The formats. The empty one is Auto.
const (
	// Auto is live on a terminal, and Plain elsewhere.
	Auto = "auto"
	// Plain only ever appends lines. It has colour on a terminal.
	Plain = "plain"
	// JSON is one event a line.
	JSON = "json"
)

const (
	// Output waits this long for more, so that a burst of events costs one write.
	flushDelay = 20 * time.Millisecond
	flushSize  = 64 << 10
	// frameDelay is how often the live region is drawn when nothing happens.
	frameDelay = 100 * time.Millisecond
)

// Options says how to show events.
type Options struct {
	Format string
	// Verbose, from 1, also prints what commands print as they run.
	Verbose int
	// Dir is what paths are shown relative to. Empty means the working folder.
	Dir string
	// NoColor has the effect of $NO_COLOR.
	NoColor bool
	// HideOK and HideSkipped leave out such results, unless they have something to show.
	HideOK, HideSkipped bool
	// Steps prints a cluster's steps, and leaves the tasks inside them to the live region.
	Steps bool
}

// UI shows events. It is safe for concurrent use. While it is open, nothing else should write to the terminal.
type UI struct {
	stdout, stderr io.Writer
	json           bool

	mu      sync.Mutex
	pending bytes.Buffer
	lines   *printer
	notes   *printer
	// live and summary are nil unless stdout is a terminal.
	live    *live
	summary *summary
	timer   *time.Timer
	due     time.Time
	// suspended holds output back while the operator is being asked something.
	suspended, closed bool
	err               error
}

// New returns a UI that writes results to stdout, and warnings and errors to stderr. Close it.
func New(stdout, stderr io.Writer, options Options) *UI {
	return open(stdout, stderr, options, screenOf(stdout), screenOf(stderr))
}

// screen gives a terminal's present size. It is nil for anything else.
type screen func() (columns, rows int)

func screenOf(w io.Writer) screen {
	file, ok := w.(*os.File)
	if !ok || os.Getenv("TERM") == "dumb" || !term.IsTerminal(int(file.Fd())) {
		return nil
	}
	return func() (int, int) {
		if columns, rows, err := term.GetSize(int(file.Fd())); err == nil && columns > 0 && rows > 0 {
			return columns, rows
		}
		return 80, 24
	}
}

func open(stdout, stderr io.Writer, options Options, outScreen, errScreen screen) *UI {
	if options.Dir == "" {
		// Without it, paths are only longer.
		options.Dir, _ = os.Getwd()
	}
	colored := !options.NoColor && os.Getenv("NO_COLOR") == ""
	u := &UI{stdout: stdout, stderr: stderr, json: options.Format == JSON}
	u.lines = newPrinter(&u.pending, options, palette(colored && outScreen != nil), outScreen)
	u.notes = newPrinter(&bytes.Buffer{}, options, palette(colored && errScreen != nil), nil)
	if outScreen != nil && !u.json && options.Format != Plain {
		u.live, u.summary = newLive(outScreen, u.lines.palette), newSummary()
	}
	opened.Store(u, nil)
	return u
}

// Live reports whether there is a live region, in which the progress of tasks shows.
func (u *UI) Live() bool { return u.live != nil }

// Show shows one event, within a moment.
func (u *UI) Show(e event.Event) {
	u.mu.Lock()
	defer u.mu.Unlock()
	switch {
	case u.json:
		u.encode(e)
	case e.Type == event.Warning || e.Type == event.Error:
		u.notes.print(e)
		u.flush()
	case !u.lines.Steps || e.Type == event.Step || e.Type == event.Notice:
		u.lines.print(e)
	}
	if u.live != nil {
		u.live.update(e, time.Now())
		u.summary.update(e, u.lines)
	}
	if u.closed || u.pending.Len() >= flushSize {
		u.flush()
	}
	u.flushWithin(flushDelay)
}

// Close writes what is left and removes the live region. It returns the first error of any write.
func (u *UI) Close() error {
	opened.Delete(u)
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.timer != nil {
		u.timer.Stop()
	}
	u.closed, u.suspended = true, false
	u.lines.endAllOutput()
	u.flush()
	return u.err
}

func (u *UI) encode(e event.Event) {
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	u.check(encoder.Encode(e))
	u.pending.WriteString(SafeJSON(line.String()))
}

func (u *UI) flushWithin(delay time.Duration) {
	due := time.Now().Add(delay)
	if u.closed || (!u.due.IsZero() && u.due.Before(due)) {
		return
	}
	u.due = due
	if u.timer != nil {
		u.timer.Reset(delay)
		return
	}
	u.timer = time.AfterFunc(delay, func() {
		u.mu.Lock()
		defer u.mu.Unlock()
		u.due = time.Time{}
		u.flush()
	})
}

func (u *UI) flush() {
	if !u.suspended {
		u.writePending(!u.closed)
	}
}

// writePending replaces the live region with the pending lines and, if asked, draws it again below them.
func (u *UI) writePending(redraw bool) {
	var out []byte
	if u.live != nil {
		out = u.live.erase(out)
	}
	out = append(out, u.pending.Bytes()...)
	u.pending.Reset()
	if u.notes.out.Len() > 0 {
		u.write(u.stdout, out)
		u.write(u.stderr, u.notes.out.Bytes())
		u.notes.out.Reset()
		out = out[:0]
	}
	if u.live != nil && redraw {
		if out = u.live.draw(out, time.Now()); u.live.drawn {
			u.flushWithin(frameDelay)
		}
	}
	u.write(u.stdout, out)
}

func (u *UI) write(w io.Writer, data []byte) {
	if len(data) > 0 {
		_, err := w.Write(data)
		u.check(err)
	}
}

func (u *UI) check(err error) {
	if u.err == nil {
		u.err = err
	}
}

// suspend clears the way for a prompt, and returns the function that carries on.
func (u *UI) suspend() (resume func()) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.writePending(false)
	u.suspended = true
	return func() {
		u.mu.Lock()
		defer u.mu.Unlock()
		u.suspended = false
		u.flush()
	}
}
