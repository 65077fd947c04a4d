package jinja

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"kk.dev/kk/internal/jinja/syntax"
	"kk.dev/kk/internal/suggest"
	"kk.dev/kk/internal/value"
)

const (
	headerPrefix = "#jinja2:"
	// cacheBytes bounds the source text of the cached templates, each counted as at least entryBytes.
	cacheBytes = 16 << 20
	entryBytes = 128
)

// source is everything that decides how a text is parsed.
type source struct {
	text    string
	options syntax.Options
	// expression marks a bare expression. Header lets a template start with #jinja2:.
	expression, header bool
}

// program is a parsed source, or the reason why it cannot be parsed.
type program struct {
	*syntax.Template
	err     *syntax.Error
	options syntax.Options
	// headerLines come before the template's first line.
	headerLines int
	// verbatim marks a file without Jinja syntax, which Ansible leaves exactly as it is.
	verbatim bool
}

var cache struct {
	sync.RWMutex
	// programs is keyed by text alone, which is quicker to hash than a source.
	programs map[string][]cached
	bytes    int
}

type cached struct {
	source  source
	program *program
}

func compile(s source) *program {
	cache.RLock()
	variants := cache.programs[s.text]
	cache.RUnlock()
	for i := range variants {
		if variants[i].source == s {
			return variants[i].program
		}
	}
	p := parse(s)
	cache.Lock()
	defer cache.Unlock()
	if cache.bytes += entryBytes + len(s.text); cache.programs == nil || cache.bytes > cacheBytes {
		cache.programs, cache.bytes = map[string][]cached{}, entryBytes+len(s.text)
	}
	cache.programs[s.text] = append(cache.programs[s.text], cached{s, p})
	return p
}

func parse(s source) *program {
	p := &program{options: s.options}
	var err error
	switch rest, hasHeader := strings.CutPrefix(s.text, headerPrefix); {
	case s.expression:
		p.Template, err = syntax.ParseExpression(s.text)
	case s.header && hasHeader:
		header, body, _ := strings.Cut(rest, "\n")
		if err := applyHeader(header, &p.options); err != nil {
			p.err = &syntax.Error{Line: 1, Message: fmt.Sprintf("in the %s line, %s", headerPrefix, err)}
			return p
		}
		p.headerLines = 1
		p.Template, err = syntax.Parse(body, p.options)
	case s.header && !hasSyntax(s.text, s.options):
		p.Template, p.verbatim = &syntax.Template{}, true
	default:
		p.Template, err = syntax.Parse(s.text, p.options)
	}
	if errors.As(err, &p.err) {
		p.err.Line += p.headerLines
	}
	return p
}

func hasSyntax(text string, o syntax.Options) bool {
	return strings.Contains(text, cmp.Or(o.VariableStart, "{{")) ||
		strings.Contains(text, cmp.Or(o.BlockStart, "{%")) || strings.Contains(text, cmp.Or(o.CommentStart, "{#"))
}

// applyHeader reads settings such as `lstrip_blocks: True, variable_start_string: '[%'`.
func applyHeader(header string, o *syntax.Options) error {
	flags := map[string]*bool{"trim_blocks": &o.TrimBlocks, "lstrip_blocks": &o.LstripBlocks, "keep_trailing_newline": &o.KeepTrailingNewline}
	texts := map[string]*string{
		"newline_sequence":      &o.NewlineSequence,
		"variable_start_string": &o.VariableStart, "variable_end_string": &o.VariableEnd,
		"block_start_string": &o.BlockStart, "block_end_string": &o.BlockEnd,
		"comment_start_string": &o.CommentStart, "comment_end_string": &o.CommentEnd,
	}
	for setting := range strings.SplitSeq(header, ",") {
		name, literal, _ := strings.Cut(setting, ":")
		name = strings.TrimSpace(name)
		var ok bool
		switch {
		case flags[name] != nil:
			if *flags[name], ok = constant(literal).(bool); !ok {
				return fmt.Errorf("%s must be True or False, without quotes", name)
			}
		case texts[name] != nil:
			if *texts[name], ok = constant(literal).(string); !ok {
				return fmt.Errorf("%s must be a string in quotes", name)
			}
		default:
			return fmt.Errorf("%q is not a setting%s", name, suggest.Hint(name, slices.AppendSeq(slices.Collect(maps.Keys(flags)), maps.Keys(texts))))
		}
	}
	return nil
}

// constant returns the value of a literal, or nil.
func constant(text string) value.Value {
	if t, err := syntax.ParseExpression(text); err == nil {
		if literal, ok := t.Body[0].(*syntax.Output).Value.(*syntax.Const); ok {
			return literal.Value
		}
	}
	return nil
}
