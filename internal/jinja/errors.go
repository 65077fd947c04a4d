package jinja

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"kk.dev/kk/internal/jinja/py"
	"kk.dev/kk/internal/suggest"
	"kk.dev/kk/internal/value"
)

// ErrUndefined matches the error for an undefined value. A lookup whose
// error wraps it gives an undefined value, which `default` can replace.
var ErrUndefined = errors.New("undefined")

var errInternal = errors.New("a fault in kk's template engine")

// IsUndefined reports whether err is about an undefined variable, key or item.
func IsUndefined(err error) bool { return errors.Is(err, ErrUndefined) }

// undefinedError puts off its search for a similar name, since many are never shown.
type undefinedError struct {
	message, missing string
	names            []string
}

func (e *undefinedError) Error() string { return e.message + suggest.Hint(e.missing, e.names) }

func (e *undefinedError) Is(target error) bool { return target == ErrUndefined }

// limitError is a limit that was reached. It stays fatal on its way back through a lookup.
type limitError struct{ error }

// neededError adds the places that needed the value that failed.
type neededError struct {
	error
	chain string
}

func (e neededError) Error() string { return e.error.Error() + " (" + e.chain + ")" }

func (e neededError) Unwrap() error { return e.error }

// must returns what a callback gave, or raises its error.
func must[T any](result T, err error) T {
	if err != nil {
		panic(markerFor(err))
	}
	return result
}

func markerFor(err error) *py.Marker {
	marker := &py.Marker{Err: err}
	if limit := (limitError{}); errors.As(err, &limit) {
		return &py.Marker{Err: limit.error, Fatal: true}
	}
	if located, ok := err.(*value.Error); ok { //nolint:errorlint // A wrapped one has more to say than its place.
		marker.Pos, marker.Err = located.Pos, located.Err
	}
	if IsUndefined(err) {
		marker.Hint, marker.Err = marker.Err.Error(), nil
	}
	return marker
}

// report turns a Marker into the error of a call that was made for the text at origin.
func report(marker *py.Marker, origin value.Pos) error {
	err := marker.Err
	if err == nil {
		err = undefined(marker)
	} else if marker.Fatal {
		err = limitError{err}
	}
	pos := cmp.Or(marker.Pos, origin)
	var chain []string
	last := pos
	for _, step := range marker.Via {
		chain, last = append(chain, strings.TrimSuffix(fmt.Sprintf("needed by %s at %s", step.Name, step.Pos), " at ")), step.Pos
	}
	const shown = 8
	if len(chain) > shown {
		chain = slices.Concat(chain[:shown/2], []string{"..."}, chain[len(chain)-shown/2:])
	}
	if origin.File != "" && (last.File != origin.File || last.Line < origin.Line) {
		chain = append(chain, "used at "+origin.String())
	}
	if chain != nil {
		err = neededError{err, strings.Join(chain, ", ")}
	}
	return &value.Error{Pos: pos, Err: err}
}

func undefined(marker *py.Marker) error {
	name, isName := marker.Key.(string)
	e := &undefinedError{missing: name}
	switch dict, isDict := marker.Owner.(*py.Dict); {
	case marker.Hint != "":
		e.message = marker.Hint
	case marker.Scope != nil:
		e.message, e.names = value.Repr(name)+" is undefined", marker.Scope.Names()
	case isName || isDict:
		e.message = fmt.Sprintf("object of type '%s' has no attribute %s", py.TypeName(marker.Owner), keyText(marker.Key))
		if isDict {
			e.names = dict.Names()
		}
	default:
		e.message = fmt.Sprintf("object of type '%s' has no item %s", py.TypeName(marker.Owner), keyText(marker.Key))
	}
	return e
}

func keyText(key py.Value) string {
	if value.IsPlain(key) {
		return value.Repr(key)
	}
	return "of type '" + py.TypeName(key) + "'"
}

// lineAt returns the place of a line of the template that starts at origin.
func lineAt(origin value.Pos, line int) value.Pos {
	if origin.Line > 0 {
		origin.Line += line - 1
	}
	return origin
}
