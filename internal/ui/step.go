package ui

import (
	"fmt"

	"kk.dev/kk/internal/event"
)

func (p *printer) step(e event.Event) {
	what := SafeLine(e.Host) + ": " + SafeLine(e.Task)
	switch e.Status {
	case "":
		// On a terminal the live region has it.
		if p.screen == nil || p.Format == Plain {
			p.line(dim, "started  "+what)
		}
	case event.Skipped:
		p.line(cyan, "skipped  "+what)
	case event.Failed:
		p.line(red, fmt.Sprintf("FAILED   %s (%.1fs)", what, e.Seconds))
		p.quote(red, e.Text)
	default:
		p.line(green, fmt.Sprintf("done     %s (%.1fs)", what, e.Seconds))
	}
}
