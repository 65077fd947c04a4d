package bundle

import (
	"context"
	"sync"
)

// meter counts the bytes written to it, from any goroutine, and fails once its context is done.
type meter struct {
	ctx    context.Context
	total  int64
	report func(done, total int64)

	mu   sync.Mutex
	done int64
}

func (m *meter) Write(data []byte) (int, error) {
	if m.ctx.Err() != nil {
		return 0, context.Cause(m.ctx)
	}
	m.add(int64(len(data)))
	return len(data), nil
}

func (m *meter) add(bytes int64) {
	if m.report == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	// A blob that has to be repaired is read twice.
	m.done = min(m.done+bytes, m.total)
	m.report(m.done, m.total)
}
