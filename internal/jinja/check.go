package jinja

import (
	"fmt"
	"slices"
	"strings"

	"kk.dev/kk/internal/jinja/library"
	"kk.dev/kk/internal/jinja/syntax"
	"kk.dev/kk/internal/suggest"
	"kk.dev/kk/internal/value"
)

// Check finds the mistakes in a template that need no variables to see: its syntax,
// and the names of its filters, tests and lookups. Each is a *value.Error.
func Check(t value.Template, lookups []string) []error {
	return check(compile(source{text: t.Text, options: inlineOptions, header: true}), t.Pos, lookups)
}

// CheckExpression is Check for a condition, or another expression that is written without {{ }}.
func CheckExpression(expression string, pos value.Pos, lookups []string) []error {
	if expression = strings.TrimSpace(expression); isWholeTemplate(expression) {
		return Check(value.Template{Text: expression, Pos: pos}, lookups)
	}
	return check(compile(source{text: expression, expression: true}), pos, lookups)
}

// CollectionError is about a filter, test or lookup of another collection, which may be real although kk lacks it.
type CollectionError struct{ error }

func check(p *program, pos value.Pos, lookups []string) []error {
	if p.err != nil {
		return []error{&value.Error{Pos: lineAt(pos, p.err.Line), Err: p.err}}
	}
	var problems []error
	for _, use := range p.Uses {
		var err error
		if use.Kind != syntax.UseLookup {
			_, err = library.Find(use.Kind, use.Name)
		} else if name := syntax.ShortName(use.Name); !slices.Contains(lookups, name) {
			err = fmt.Errorf("unknown lookup %q%s", use.Name, suggest.Hint(name, lookups))
		}
		if err != nil && strings.Contains(syntax.ShortName(use.Name), ".") {
			err = CollectionError{err}
		}
		if err != nil {
			problems = append(problems, &value.Error{Pos: lineAt(pos, use.Line+p.headerLines), Err: err})
		}
	}
	return problems
}
