package ui

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"kk.dev/kk/internal/event"
)

// These are the widths in ansible-playbook's recap.
const (
	recapHostColumns  = 26
	recapCountColumns = 4
	recapColumns      = 117
)

var counters = [...]struct {
	name string
	color
}{{"ok", green}, {"changed", yellow}, {"unreachable", red}, {"failed", red}, {"skipped", cyan}, {"rescued", green}, {"ignored", magenta}}

func counts(s event.Stats) [len(counters)]int {
	return [...]int{s.OK, s.Changed, s.Unreachable, s.Failed, s.Skipped, s.Rescued, s.Ignored}
}

func (p *printer) recap(stats []event.Stats) {
	p.banner("PLAY RECAP")
	hostWidth, widths := p.recapWidths(stats)
	for _, s := range slices.SortedFunc(slices.Values(stats), func(a, b event.Stats) int { return cmp.Compare(a.Host, b.Host) }) {
		c := green
		if s.Failed+s.Unreachable > 0 {
			c = red
		} else if s.Changed > 0 {
			c = yellow
		}
		fields := []string{p.paint(c, pad(SafeLine(s.Host), hostWidth)), ":"}
		for i, n := range counts(s) {
			field := fmt.Sprintf("%s=%-*d", counters[i].name, widths[i], n)
			if n > 0 {
				field = p.paint(counters[i].color, field)
			}
			fields = append(fields, field)
		}
		p.out.WriteString(strings.Join(fields, " ") + "\n")
	}
	p.line(uncolored, "")
}

// recapWidths gives up the spare padding on a terminal where the lines would wrap.
func (p *printer) recapWidths(stats []event.Stats) (host int, widths [len(counters)]int) {
	room := recapColumns
	if p.screen != nil {
		room, _ = p.screen()
	}
	if room >= recapColumns {
		for i := range widths {
			widths[i] = recapCountColumns
		}
		return recapHostColumns, widths
	}
	for _, s := range stats {
		host = max(host, min(columns(SafeLine(s.Host)), recapHostColumns))
		for i, n := range counts(s) {
			widths[i] = max(widths[i], len(strconv.Itoa(n)))
		}
	}
	return host, widths
}
