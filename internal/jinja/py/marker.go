// Package py gives template values the behaviour that they have in Python.
//
// While a template runs, a Value is nil, bool, int64, *big.Int, float64, string,
// *Seq, *Dict, *Marker, Omit or an Object. Wrap makes one from playbook data
// and Plain turns one back.
//
// Functions here fail by panicking with a *Marker, as text/template does
// inside itself, and catch turns that back into a value. No panic leaves
// package jinja.
package py

import (
	"fmt"

	"kk.dev/kk/internal/value"
)

// Value is a value inside a running template.
type Value = value.Value

// Marker stands in for a value that is undefined, or that could not be
// computed. It may be passed around and stored; using it raises it.
type Marker struct {
	// Err is why the value could not be computed. It is nil for an undefined value.
	Err error
	// Fatal marks a limit that was reached, which no template may carry on from.
	Fatal bool
	// Named says that Err already names the function that failed.
	Named bool
	// Key is what was missing from Owner, or else the name of a variable in Scope.
	Key, Owner Value
	Scope      interface{ Names() []string }
	// Hint replaces the usual message about an undefined value.
	Hint string
	Pos  value.Pos
	// Via lists the variables whose values needed this one, innermost first.
	Via []Step
}

// Step is the use of a variable.
type Step struct {
	Name string
	Pos  value.Pos
}

// Fail abandons the current computation. It has a result only so that callers can return it.
func Fail(format string, args ...any) Value { panic(&Marker{Err: fmt.Errorf(format, args...)}) }

// Must fails if err is not nil.
func Must[T any](result T, err error) T {
	if err != nil {
		panic(&Marker{Err: err})
	}
	return result
}

// Defined returns v, unless it is a Marker, which it raises.
func Defined(v Value) Value {
	if marker, ok := v.(*Marker); ok {
		panic(marker)
	}
	return v
}

// IsUndefined reports whether v marks an undefined value, as opposed to a failure.
func IsUndefined(v Value) bool {
	marker, ok := v.(*Marker)
	return ok && marker.Err == nil
}

// catch, when deferred, stores a raised Marker in result, unless it is fatal.
func catch(result *Value) {
	if raised := recover(); raised != nil {
		marker, ok := raised.(*Marker)
		if !ok || marker.Fatal {
			panic(raised)
		}
		*result = marker
	}
}

// Try returns what compute returns, or the Marker that it raises.
func Try(compute func() Value) (result Value) {
	defer catch(&result)
	return compute()
}

type omit struct{}

func (omit) Repr() string { return "<<Omit>>" }

// Omit is the value that removes the argument, key or item that holds it.
var Omit Value = omit{}

type blank struct{}

func (blank) TypeName() string          { return "Undefined" }
func (blank) Attr(string) (Value, bool) { return nil, false }
func (blank) String() string            { return "" }
func (blank) Len() int                  { return 0 }
func (blank) Items() []Value            { return nil }

// Blank is what an inline if without else gives when its test fails: false, empty, and no error to use.
var Blank Value = blank{}
