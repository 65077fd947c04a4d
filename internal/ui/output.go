package ui

import (
	"maps"
	"slices"
	"strings"

	"kk.dev/kk/internal/event"
)

// maxOpenLine is how much of a running command's line is kept while its end is awaited.
const maxOpenLine = 4096

// output prints what a running command has printed, in whole lines, as several hosts' are interleaved.
func (p *printer) output(e event.Event) {
	if p.openLines[e.Host] == nil {
		p.openLines[e.Host] = map[string]string{}
	}
	text := p.openLines[e.Host][e.Stream] + e.Text
	end := strings.LastIndexByte(text, '\n') + 1
	if len(text)-end > maxOpenLine {
		end = len(text)
	}
	p.outputLines(e.Host, text[:end])
	p.openLines[e.Host][e.Stream] = text[end:]
}

func (p *printer) outputLines(host, text string) {
	for line := range strings.Lines(text) {
		p.line(uncolored, p.paint(dim, "  "+who(host, "")+" | ")+Safe(strings.TrimRight(line, "\r\n")))
	}
}

func (p *printer) endOutput(host string) {
	if streams := p.openLines[host]; streams != nil {
		for _, stream := range slices.Sorted(maps.Keys(streams)) {
			p.outputLines(host, streams[stream])
		}
		delete(p.openLines, host)
	}
}

func (p *printer) endAllOutput() {
	for _, host := range slices.Sorted(maps.Keys(p.openLines)) {
		p.endOutput(host)
	}
}
