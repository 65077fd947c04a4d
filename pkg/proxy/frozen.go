package proxy

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"time"
)

// maxMissedProbes is how many probes in a row the holder may leave unanswered before requests fail.
const maxMissedProbes = 10

var errNoAnswer = errors.New("does not answer")

func newProbe(ctx context.Context) (*http.Request, error) {
	return http.NewRequestWithContext(ctx, http.MethodGet, embeddedHost+"/livez", nil)
}

// supervise returns a context for one request, which ends if the transport is closed or the holder is frozen. A request
// may rightly take any time, so it is the holder that is tested, with probes.
func (t *transport) supervise(parent context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(parent)
	stopFollowing := context.AfterFunc(t.open, func() { cancel(errClosed) })
	timer := time.AfterFunc(t.probeInterval, func() {
		for missed := 0; ctx.Err() == nil && t.holder.Load() == nil; {
			if t.probe(ctx) {
				missed = 0
				t.stalled.Store(false)
				continue
			}
			if missed++; ctx.Err() != nil {
				return
			}
			if missed == maxMissedProbes {
				cancel(t.frozenError())
			} else if missed == 2 && t.notify != nil && !t.stalled.Swap(true) {
				t.notify("waiting: " + t.frozenError().Error())
			}
		}
	})
	return ctx, func() {
		timer.Stop()
		stopFollowing()
		cancel(nil)
	}
}

// probe takes one interval, whatever the answer.
func (t *transport) probe(ctx context.Context) (answered bool) {
	ctx, cancel := context.WithTimeout(ctx, t.probeInterval)
	defer cancel()
	if request, err := newProbe(ctx); err == nil {
		if answer, err := t.remote.RoundTrip(request); err == nil {
			answered = readWhole(answer) == nil
			answer.Body.Close()
		}
	}
	<-ctx.Done()
	return answered
}

func (t *transport) frozenError() error {
	text, _ := os.ReadFile(t.home.pidFile())
	pid, err := strconv.Atoi(string(text))
	if err != nil {
		return fmt.Errorf("another process holds the store in %s and %w; if a kk is stopped (Ctrl-Z), resume it with `fg` or end it",
			t.home, errNoAnswer)
	}
	return fmt.Errorf("kk process %d holds the store in %s and %w; if it is stopped (Ctrl-Z), resume it with `fg` or `kill -CONT %[1]d`, or end it",
		pid, t.home, errNoAnswer)
}
