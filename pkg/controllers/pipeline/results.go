package pipeline

import (
	"context"
	"strings"
	"sync"

	"kk.dev/kk/internal/engine"
	"kk.dev/kk/internal/event"
	"kk.dev/kk/internal/host/login"
	"kk.dev/kk/internal/runstore"
	"kk.dev/kk/internal/value"
)

// shownLines is how much of a failed command's output goes into its result. The log has it all.
const shownLines = 8

// hostResults gathers what a cluster's reconciler needs to know of each host, which a status has no room for.
type hostResults struct {
	mu     sync.Mutex
	logins map[string]login.Attempt
}

func (h *hostResults) noteLogin(name string, attempt login.Attempt) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.logins == nil {
		h.logins = map[string]login.Attempt{}
	}
	h.logins[name] = attempt
}

func (h *hostResults) keep(ctx context.Context, store runstore.Run, outcome *engine.Outcome) error {
	if outcome.Stopped {
		return nil
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	results := map[string]runstore.HostResult{}
	for _, stats := range outcome.Stats {
		result := runstore.HostResult{HostKey: h.logins[stats.Host].HostKey}
		if output := outcome.Reported[stats.Host].At("output"); output != nil {
			var err error
			if result.Output, err = value.ToJSON(output); err != nil {
				return err
			}
		}
		results[stats.Host] = result
	}
	for _, e := range outcome.Failures {
		result, attempt := results[e.Host], h.logins[e.Host]
		result.Failure = &runstore.Failure{
			Task: e.Task, Message: explain(e),
			Unreachable: e.Status == event.Unreachable || e.Status == event.Unknown, Refused: attempt.Refused, KeyChanged: attempt.KeyChanged,
		}
		results[e.Host] = result
	}
	return store.PutResults(ctx, results)
}

func explain(failure event.Event) string {
	output := strings.TrimSpace(failure.Stderr)
	if output == "" {
		output = strings.TrimSpace(failure.Stdout)
	}
	message := clip(strings.TrimPrefix(failure.Text, "unreachable: "))
	if lines := strings.Split(output, "\n"); output != "" {
		message += "\n" + clip(strings.Join(lines[max(0, len(lines)-shownLines):], "\n"))
	}
	return message
}
