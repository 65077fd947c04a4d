// Package pyyaml writes YAML byte for byte as Ansible's PyYAML does, so that
// moving to kk changes no file. The YAML libraries for Go fold and indent differently.
package pyyaml

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"kk.dev/kk/internal/value"
)

// Layout chooses between {a: 1} and lines.
type Layout int

// The layouts: PyYAML's default_flow_style of None, False and True.
const (
	FlowLeaves Layout = iota
	Block
	Flow
)

// Options are those of yaml.dump.
type Options struct {
	Indent, Width              int
	Layout                     Layout
	ExplicitStart, ExplicitEnd bool
	// Style is 0, or one of ' " | to use for every scalar.
	Style byte
}

// Timestamp is a date, written without quotes.
type Timestamp string

const maxOutput = 128 << 20

// Dump writes a plain value, with maps in their own order.
func Dump(v value.Value, options Options) (string, error) {
	if options.Indent < 2 || options.Indent > 9 {
		options.Indent = 2
	}
	if options.Width < 0 {
		options.Width = maxOutput
	} else if options.Width <= 2*options.Indent {
		options.Width = 80
	}
	e := &emitter{Options: options, afterSpace: true, inMargin: true}
	if e.ExplicitStart {
		e.sign("---", true)
	}
	e.node(v, place{margin: -1})
	e.newline(0)
	if e.ExplicitEnd {
		e.write("...\n")
	}
	if e.out.Len() > maxOutput {
		return "", fmt.Errorf("the YAML is larger than %d MiB", maxOutput>>20)
	}
	return e.out.String(), nil
}

type emitter struct {
	Options
	out    strings.Builder
	column int
	// afterSpace says that no space is needed next; inMargin, that the line holds only spaces and dashes so far.
	afterSpace, inMargin bool
}

// place is where a node stands. The margin is its parent's, and -1 at the top.
type place struct {
	margin                 int
	inFlow, isKey, isValue bool
}

func (e *emitter) write(s string) {
	if e.out.Len() <= maxOutput {
		e.out.WriteString(s)
	}
	e.column += utf8.RuneCountInString(s)
	e.afterSpace, e.inMargin = false, false
}

func (e *emitter) sign(s string, spaced bool) {
	if spaced && !e.afterSpace {
		e.write(" ")
	}
	e.write(s)
}

// bullet writes a sign after which a block may start on the same line.
func (e *emitter) bullet(s string) {
	e.write(s)
	e.inMargin = true
}

func (e *emitter) lineBreak() {
	e.write("\n")
	e.column, e.afterSpace, e.inMargin = 0, true, true
}

// newline moves to the margin, on a new line unless it is still ahead on this one.
func (e *emitter) newline(margin int) {
	if !e.inMargin || e.column > margin || e.column == margin && !e.afterSpace {
		e.lineBreak()
	}
	e.write(strings.Repeat(" ", margin-e.column))
	e.afterSpace, e.inMargin = true, true
}

// entry is an item of a list, or a key and value of a map.
type entry struct{ key, item value.Value }

func (e *emitter) node(v value.Value, at place) {
	var entries []entry
	brackets := "[]"
	switch v := v.(type) {
	case value.List:
		for _, item := range v {
			entries = append(entries, entry{item: item})
		}
	case *value.Map:
		brackets = "{}"
		for key, item := range v.All() {
			entries = append(entries, entry{key, item})
		}
	default:
		e.scalar(v, at)
		return
	}
	if at.inFlow || len(entries) == 0 || e.Layout == Flow || e.Layout == FlowLeaves && e.Style == 0 && allScalars(entries) {
		e.flow(entries, brackets, place{margin: max(at.margin, 0) + e.Indent, inFlow: true})
		return
	}
	inner := place{margin: at.margin + e.Indent}
	if at.margin < 0 {
		inner.margin = 0
	} else if brackets == "[]" && at.isValue && !e.inMargin {
		inner.margin = at.margin
	}
	for _, en := range entries {
		e.newline(inner.margin)
		if brackets == "{}" {
			e.pair(en, inner)
		} else {
			e.bullet("-")
			e.node(en.item, inner)
		}
	}
}

func allScalars(entries []entry) bool {
	for _, en := range entries {
		switch en.item.(type) {
		case value.List, *value.Map:
			return false
		}
	}
	return true
}

func (e *emitter) flow(entries []entry, brackets string, inner place) {
	e.sign(brackets[:1], true)
	e.afterSpace = true
	for i, en := range entries {
		if i > 0 {
			e.write(",")
		}
		if e.column > e.Width {
			e.newline(inner.margin)
		}
		if brackets == "{}" {
			e.pair(en, inner)
		} else {
			e.node(en.item, inner)
		}
	}
	e.write(brackets[1:])
}

func (e *emitter) pair(en entry, at place) {
	const longestKey = 128
	text, _ := en.key.(string)
	switch {
	case len(text) <= longestKey && !strings.ContainsFunc(text, isBreak):
		e.scalar(en.key, place{margin: at.margin, inFlow: at.inFlow, isKey: true})
		e.write(":")
	case at.inFlow:
		e.sign("?", true)
		e.scalar(en.key, at)
		if e.column > e.Width {
			e.newline(at.margin)
		}
		e.sign(":", true)
	default:
		e.bullet("?")
		e.scalar(en.key, at)
		e.newline(at.margin)
		e.bullet(":")
	}
	at.isValue = true
	e.node(en.item, at)
}
