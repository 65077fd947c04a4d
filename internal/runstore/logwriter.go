package runstore

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kk.dev/kk/internal/event"
	"kk.dev/kk/internal/host"
	"kk.dev/kk/internal/kube"
)

const (
	// logPause is how long the first event of a batch waits for company.
	logPause = 60 * time.Millisecond
	// maxProgress bounds the output and transfer events of one batch; the newest are kept.
	maxProgress = 128 << 10
	// maxPending makes Emit wait for an API that cannot keep up.
	maxPending = 8 << 20
)

// LogWriter appends one executor's events to a run's log, in batches.
type LogWriter struct {
	run    Run
	failed func(error)
	wake   chan struct{}
	// flush carries a channel that is closed once the pending events are stored.
	flush  chan chan struct{}
	closed chan struct{}
	done   chan struct{}

	mu          sync.Mutex
	room        sync.Cond
	pending     []entry
	pendingSize int
	err         error

	// The open piece: its number, its last line's, its lasting lines, and the version that is stored.
	index, seq int
	lasting    []byte
	version    string
}

// AppendLog starts a piece after those of earlier executors, if there may be any, who can then
// write no more. failed is called if a batch cannot be written; later events are dropped.
func (r Run) AppendLog(ctx context.Context, resumed bool, failed func(error)) (*LogWriter, error) {
	w := &LogWriter{run: r, failed: failed, wake: make(chan struct{}, 1), flush: make(chan chan struct{}), closed: make(chan struct{}), done: make(chan struct{})}
	w.room.L = &w.mu
	for resumed {
		var piece corev1.ConfigMap
		err := kube.Get(ctx, r.client, r.pieceKey(partLog, w.index), &piece)
		if apierrors.IsNotFound(err) {
			break
		}
		if err == nil && !sealed(&piece) {
			piece.Immutable = new(true)
			err = kube.Retry(ctx, func() error { return r.client.Update(ctx, &piece) })
		}
		if err == nil {
			w.index++
		} else if !apierrors.IsConflict(err) {
			return nil, fmt.Errorf("opening the run's log: %w", err)
		}
	}
	go w.keep(ctx)
	return w, nil
}

func sealed(piece *corev1.ConfigMap) bool { return piece.Immutable != nil && *piece.Immutable }

// Emit adds an event to the next batch.
func (w *LogWriter) Emit(e event.Event) {
	entries, err := encodeEvent(e)
	if err != nil {
		w.fail(err)
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for w.pendingSize > maxPending && w.err == nil {
		w.room.Wait()
	}
	if w.err != nil {
		return
	}
	for _, entry := range entries {
		w.pending = append(w.pending, entry)
		w.pendingSize += len(entry.rest)
	}
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// Flush returns once the events so far are stored, or lost.
func (w *LogWriter) Flush() {
	stored := make(chan struct{})
	select {
	case w.flush <- stored:
		<-stored
	case <-w.done:
	}
}

// Close writes the last batch, and returns the error that lost events, if one did.
func (w *LogWriter) Close() error {
	close(w.closed)
	<-w.done
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.err
}

func (w *LogWriter) fail(err error) {
	err = fmt.Errorf("writing the run's log: %w", err)
	w.mu.Lock()
	w.err = err
	w.room.Broadcast()
	w.mu.Unlock()
	w.failed(err)
}

func (w *LogWriter) keep(ctx context.Context) {
	defer close(w.done)
	for last := false; !last; {
		stored := make(chan struct{})
		var due <-chan time.Time
		for waiting := true; waiting; {
			select {
			case <-w.wake:
				if due == nil {
					due = time.After(logPause)
				}
				continue
			case <-due:
			case stored = <-w.flush:
			case <-w.closed:
				last = true
			}
			waiting = false
		}
		w.mu.Lock()
		batch := w.pending
		w.pending, w.pendingSize = nil, 0
		w.room.Broadcast()
		w.mu.Unlock()
		err := w.write(ctx, thin(batch))
		if close(stored); err != nil {
			w.fail(err)
			return
		}
	}
}

// thin drops the progress that is obsolete or over the batch's share.
func thin(batch []entry) []entry {
	size, transfers := 0, map[string]bool{}
	for i, e := range slices.Backward(batch) {
		if !e.progress {
			continue
		}
		if size >= maxProgress || e.transferTo != "" && transfers[e.transferTo] {
			batch[i].rest = nil
			continue
		}
		size += len(e.rest)
		transfers[e.transferTo] = true
	}
	return slices.DeleteFunc(batch, func(e entry) bool { return e.rest == nil })
}

// write leaves out the progress of earlier batches, so that only results make the log grow.
func (w *LogWriter) write(ctx context.Context, batch []entry) error {
	for len(batch) > 0 {
		text := slices.Clone(w.lasting)
		for ; len(batch) > 0 && len(text) < maxLogPiece; batch = batch[1:] {
			w.seq++
			text = batch[0].appendTo(text, w.seq)
			if !batch[0].progress {
				w.lasting = batch[0].appendTo(w.lasting, w.seq)
			}
		}
		seal := len(w.lasting) >= sealFrom
		if err := w.store(ctx, string(text), seal); err != nil {
			return err
		}
		if seal {
			w.index, w.seq, w.lasting, w.version = w.index+1, 0, nil, ""
		}
	}
	return nil
}

func (w *LogWriter) store(ctx context.Context, text string, seal bool) error {
	c := w.run.client
	piece := &corev1.ConfigMap{ObjectMeta: w.run.pieceMeta(partLog, w.index), Immutable: &seal, Data: map[string]string{logKey: text}}
	piece.ResourceVersion = w.version
	err := kube.Retry(ctx, func() error {
		if w.version == "" {
			return c.Create(ctx, piece)
		}
		return c.Update(ctx, piece)
	})
	if apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) {
		// Either the answer to an attempt was lost, or the piece is no longer ours.
		piece = &corev1.ConfigMap{}
		err = kube.Get(ctx, c, w.run.pieceKey(partLog, w.index), piece)
		if err == nil && (piece.Data[logKey] != text || sealed(piece) != seal) {
			return host.ErrSuperseded
		}
	}
	w.version = piece.ResourceVersion
	return err
}
