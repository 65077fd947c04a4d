package ui

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"kk.dev/kk/internal/event"
)

const (
	maxFailuresShown = 10
	maxHostsNamed    = 5
	maxSlowestShown  = 5
	// A task quicker than this is not worth a line, even if it was the slowest.
	slowSeconds = 0.5
)

// summary closes a run on a terminal, where the failures may have scrolled away.
type summary struct {
	failures []failure
	// failedHosts gathers the hosts that failed in the same way.
	failedHosts map[failure][]string
	// seconds has each task's time on its slowest host.
	seconds map[task]float64
}

type failure struct {
	task
	reason string
}

func newSummary() *summary {
	return &summary{failedHosts: map[failure][]string{}, seconds: map[task]float64{}}
}

func stopsHost(e event.Event) bool { return isFailure(e.Status) && !e.Ignored && !e.Rescued }

func (s *summary) update(e event.Event, p *printer) {
	switch e.Type {
	case event.HostResult:
		t := task{e.Task, e.Source}
		if e.Seconds >= slowSeconds {
			s.seconds[t] = max(s.seconds[t], e.Seconds)
		}
		if stopsHost(e) {
			f := failure{t, reason(e)}
			if s.failedHosts[f] == nil {
				s.failures = append(s.failures, f)
			}
			s.failedHosts[f] = append(s.failedHosts[f], hostsOf(e)...)
		}
	case event.Recap:
		s.printSlowest(p)
		s.printFailures(p)
		*s = *newSummary()
	}
}

// reason is one line. A command's last words say more than "non-zero return code".
func reason(e event.Event) string {
	if stderr := strings.TrimSpace(e.Stderr); stderr != "" {
		return stderr[strings.LastIndexByte(stderr, '\n')+1:]
	}
	first, _, _ := strings.Cut(e.Text, "\n")
	return cmp.Or(first, string(e.Status))
}

func (s *summary) printSlowest(p *printer) {
	if len(s.seconds) == 0 {
		return
	}
	tasks := slices.SortedFunc(maps.Keys(s.seconds), func(a, b task) int {
		return cmp.Or(cmp.Compare(s.seconds[b], s.seconds[a]), cmp.Compare(a.source, b.source), cmp.Compare(a.name, b.name))
	})
	p.line(bold, "Slowest tasks")
	for _, t := range tasks[:min(len(tasks), maxSlowestShown)] {
		p.line(uncolored, fmt.Sprintf("  %6.1fs  %s  %s", s.seconds[t], SafeLine(t.name), p.paint(dim, p.path(t.source))))
	}
	p.line(uncolored, "")
}

func (s *summary) printFailures(p *printer) {
	if len(s.failures) == 0 {
		return
	}
	width, _ := p.screen()
	p.line(bold, "Failures")
	for _, f := range s.failures[:min(len(s.failures), maxFailuresShown)] {
		hosts := s.failedHosts[f]
		names := SafeLine(strings.Join(hosts[:min(len(hosts), maxHostsNamed)], ", "))
		if more := len(hosts) - maxHostsNamed; more > 0 {
			names += fmt.Sprintf(" and %d more", more)
		}
		p.line(uncolored, fmt.Sprintf("  %s: %s  %s", p.paint(red, names), SafeLine(f.name), p.paint(dim, p.path(f.source))))
		p.line(uncolored, clip(gutter+SafeLine(f.reason), 2*width))
	}
	if more := len(s.failures) - maxFailuresShown; more > 0 {
		p.line(uncolored, fmt.Sprintf("  and %d more, shown above", more))
	}
	p.line(uncolored, "")
}
