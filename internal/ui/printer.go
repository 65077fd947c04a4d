package ui

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"kk.dev/kk/internal/event"
)

const (
	bannerColumns = 79
	// gutter starts each line of a host's text, so that none can pass for one of kk's own.
	gutter = "    | "
)

// printer writes the lines that stay, in the shape of ansible-playbook's.
type printer struct {
	Options
	palette
	out    *bytes.Buffer
	screen screen
	// heading is the task whose banner was printed last.
	heading task
	// looping has the hosts whose present task has reported items.
	looping map[string]bool
	// openLines has, by host and then by stream, output whose line has not ended.
	openLines map[string]map[string]string
}

type task struct{ name, source string }

func newPrinter(out *bytes.Buffer, options Options, colors palette, s screen) *printer {
	return &printer{Options: options, palette: colors, out: out, screen: s,
		looping: map[string]bool{}, openLines: map[string]map[string]string{}}
}

func (p *printer) print(e event.Event) {
	switch e.Type {
	case event.PlayStart:
		p.heading = task{}
		p.banner("PLAY [" + SafeLine(e.Play) + "]")
	case event.TaskStart:
		p.taskBanner(e)
	case event.Output:
		if p.Verbose > 0 {
			p.output(e)
		}
	case event.Retry:
		p.head(e)
		p.line(dim, fmt.Sprintf("FAILED - RETRYING: %s: attempt %d of %d", who(e.Host, e.Delegate), e.Attempt, e.Attempts))
	case event.ItemResult, event.HostResult:
		p.results(e)
	case event.Included:
		p.line(cyan, "included: "+p.path(e.Text)+" for "+SafeLine(strings.Join(e.Hosts, ", ")))
	case event.Step:
		p.step(e)
	case event.Notice:
		p.message(cyan, "", e)
	case event.Warning:
		p.message(magenta, "[WARNING]: ", e)
	case event.Error:
		p.message(red, "[ERROR]: ", e)
	case event.Recap:
		p.endAllOutput()
		p.recap(e.Stats)
	}
}

// recapShape is what scripts look for in kk's output to learn how a run went.
var recapShape = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`:([\s\pZ]+ok=\S*[\s\pZ]+changed=)`) })

// line prints any line but the recap's, and spells out the colon of anything in it that has that shape.
func (p *printer) line(c color, safe string) {
	if strings.Contains(safe, "ok=") {
		safe = recapShape().ReplaceAllString(safe, `\u003a$1`)
	}
	p.out.WriteString(p.paint(c, safe))
	p.out.WriteByte('\n')
}

// quote prints text from outside behind the gutter.
func (p *printer) quote(c color, text string) {
	for line := range strings.Lines(text) {
		p.line(c, gutter+Safe(strings.TrimRight(line, "\r\n")))
	}
}

// lead prints the first line of text after a prefix of kk's own, and quotes the others.
func (p *printer) lead(c color, prefix, text string) {
	first, more, _ := strings.Cut(text, "\n")
	p.line(c, prefix+Safe(strings.TrimRight(first, "\r")))
	p.quote(c, more)
}

func (p *printer) banner(title string) {
	width := bannerColumns
	if p.screen != nil {
		width, _ = p.screen()
		width -= 2
	}
	p.line(uncolored, "\n"+p.paint(bold, title)+" "+p.paint(dim, strings.Repeat("*", max(3, width-columns(title)))))
}

func (p *printer) taskBanner(e event.Event) {
	p.heading = task{e.Task, e.Source}
	if e.Handler {
		p.banner("RUNNING HANDLER [" + SafeLine(e.Task) + "]")
	} else {
		p.banner("TASK [" + SafeLine(e.Task) + "]")
	}
}

// head repeats a task's banner if another has come between, as happens when hosts run freely.
func (p *printer) head(e event.Event) {
	if e.Task != "" && (e.Task != p.heading.name || (e.Source != "" && e.Source != p.heading.source)) {
		p.taskBanner(e)
	}
}

func who(host, delegate string) string {
	if delegate != "" && delegate != host {
		host += " -> " + delegate
	}
	return "[" + SafeLine(host) + "]"
}

// path shortens FILE or FILE:LINE.
func (p *printer) path(path string) string {
	if relative, err := filepath.Rel(p.Dir, path); err == nil && filepath.IsAbs(path) && len(relative) < len(path) {
		path = relative
	}
	return SafeLine(path)
}

// message prints an event's text, with the path that a line starts with shortened.
func (p *printer) message(c color, prefix string, e event.Event) {
	if e.Host != "" {
		prefix += who(e.Host, "") + ": "
	}
	lines := strings.Split(strings.TrimRight(e.Text, "\n"), "\n")
	for i, line := range lines {
		lines[i] = strings.TrimPrefix(line, p.Dir+"/")
	}
	p.lead(c, prefix, strings.Join(lines, "\n"))
}

func (p *printer) results(e event.Event) {
	if e.Host != "" {
		p.result(e)
		return
	}
	for _, e.Host = range e.Hosts {
		p.result(e)
	}
}

func (p *printer) result(e event.Event) {
	p.endOutput(e.Host)
	subject, looped := who(e.Host, e.Delegate), p.looping[e.Host]
	if e.Type == event.ItemResult {
		p.looping[e.Host] = true
	} else {
		delete(p.looping, e.Host)
	}
	if isFailure(e.Status) {
		p.head(e)
		p.diff(e.Diff)
		p.failure(e, subject)
		return
	}
	word, c, hidden := "ok", green, p.HideOK
	switch e.Status {
	case event.Changed:
		word, c, hidden = "changed", yellow, false
	case event.Skipped:
		word, c, hidden = "skipping", cyan, p.HideSkipped
	}
	if (hidden || (looped && e.Type == event.HostResult)) && len(e.Result) == 0 && e.Diff == "" {
		return
	}
	if e.Type == event.ItemResult {
		subject += " => (item=" + SafeLine(e.Item) + ")"
	}
	p.head(e)
	p.diff(e.Diff)
	p.object(c, word+": "+subject, e.Result)
}

func isFailure(s event.Status) bool {
	return s == event.Failed || s == event.Unreachable || s == event.Unknown
}

// object prints a line, and a JSON object after it if there is one.
func (p *printer) object(c color, head string, object json.RawMessage) {
	var indented bytes.Buffer
	switch {
	case len(object) == 0:
		p.line(c, head)
	case json.Indent(&indented, object, "", "    ") != nil:
		p.lead(c, head+" => ", string(object))
	default:
		for line := range strings.SplitSeq(head+" => "+SafeJSON(strings.TrimSpace(indented.String())), "\n") {
			p.line(c, line)
		}
	}
}

func (p *printer) failure(e event.Event, subject string) {
	head := "fatal: " + subject + ": " + strings.ToUpper(string(e.Status)) + "!"
	if e.Type == event.ItemResult {
		head = "failed: " + subject + " (item=" + SafeLine(e.Item) + ")"
	}
	if e.Text != "" {
		head += " => "
	}
	p.lead(red, head, strings.TrimPrefix(e.Text, p.Dir+"/"))
	p.detail("task", p.path(cmp.Or(e.Source, p.heading.source)))
	p.detail("command", e.Command)
	if e.ExitCode != nil {
		p.detail("exit code", strconv.Itoa(*e.ExitCode))
	}
	p.detail("stdout", e.Stdout)
	p.detail("stderr", e.Stderr)
	if len(e.Result) > 0 {
		p.object(uncolored, "  result", e.Result)
	}
	switch {
	case e.Type == event.ItemResult:
	case e.Ignored:
		p.line(cyan, "...ignoring")
	case e.Rescued:
		p.line(cyan, "...rescuing")
	}
}

func (p *printer) detail(label, text string) {
	label = "  " + p.paint(dim, label+":")
	switch text = strings.TrimRight(text, "\r\n"); {
	case strings.Contains(text, "\n"):
		p.line(uncolored, label)
		p.quote(uncolored, text)
	case text != "":
		p.line(uncolored, label+" "+Safe(text))
	}
}

func (p *printer) diff(diff string) {
	for line := range strings.Lines(diff) {
		switch line = Safe(strings.TrimSuffix(line, "\n")); {
		case strings.HasPrefix(line, "+"):
			p.line(green, line)
		case strings.HasPrefix(line, "-"):
			p.line(red, line)
		case strings.HasPrefix(line, "@@ "):
			p.line(cyan, line)
		default:
			p.line(uncolored, line)
		}
	}
}
