package host

import (
	"context"
	"fmt"
	"sync"
	"time"

	"kk.dev/kk/internal/clock"
)

const (
	// slowAfter is how long a call runs before it is watched. Each call in flight
	// adds perCall, so that a crowd of quick calls is not taken for slow ones.
	slowAfter = 500 * time.Millisecond
	perCall   = 10 * time.Millisecond
	// maxPiece bounds what one look brings back from each stream.
	maxPiece = 256 << 10
)

// watcher looks at a slow call from a second shell: to pass its output on, and to
// stop it if it floods the host's disk. A quick call pays for one timer.
type watcher struct {
	account *account
	call    Call
	timer   *time.Timer

	mu       sync.Mutex
	slow     bool
	finished bool
	passed   [2]int
}

func (w *watcher) start(ctx context.Context) {
	if w.timer == nil {
		w.timer = time.AfterFunc(w.interval(), func() { w.watch(ctx) })
	}
}

func (w *watcher) interval() time.Duration {
	crowd := time.Duration(w.account.pool.calls.Load()) * perCall
	if w.call.Output == nil {
		return 4*slowAfter + crowd
	}
	return slowAfter + crowd
}

func (w *watcher) watch(ctx context.Context) {
	for w.pass(nil, nil) {
		select {
		case w.account.pool.watchers <- struct{}{}:
		case <-ctx.Done():
			return
		}
		w.look(ctx)
		<-w.account.pool.watchers
		if clock.Sleep(ctx, w.interval()/2) != nil {
			return
		}
	}
}

// look ignores failures: the call itself meets and reports those that matter.
func (w *watcher) look(ctx context.Context) {
	s, err := w.account.acquire(ctx)
	if err != nil {
		return
	}
	defer w.account.release(s)
	piece := 0
	if w.call.Output != nil {
		piece = maxPiece
	}
	if !w.pass(nil, nil) || w.account.enter(ctx, s, false) != nil {
		return
	}
	if a, err := s.ask(ctx, fmt.Sprintf("_kk_tail %s %d %d %d", w.call.ID, w.passed[0], w.passed[1], piece)); err == nil {
		w.pass(a.out, a.text)
	}
}

// pass hands on new output, and reports whether the call is still going.
func (w *watcher) pass(stdout, stderr []byte) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.finished {
		return false
	}
	w.slow = true
	for i, data := range [][]byte{stdout, stderr} {
		if len(data) > 0 {
			w.call.Output(Stream(i+1), data)
			w.passed[i] += len(data)
		}
	}
	return true
}

// finish passes on the rest of a slow call's output. Nothing is passed on after it.
func (w *watcher) finish(result Result) {
	if w.timer == nil || w.timer.Stop() {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.finished = true
	for i, data := range [][]byte{result.Stdout, result.Stderr} {
		if w.slow && w.call.Output != nil && len(data) > w.passed[i] {
			w.call.Output(Stream(i+1), data[w.passed[i]:])
		}
	}
}
