// Package syntax parses Jinja templates and expressions. Its trees are never changed, so they may be shared.
package syntax

import "kk.dev/kk/internal/value"

// Template is a parsed template.
type Template struct {
	Body []Stmt
	// Blocks holds every {% block %}, however deep, by name.
	Blocks map[string]*Block
	// Uses lists the filters, tests and lookups that are named literally.
	Uses []Use
}

// Use is the mention of a plugin.
type Use struct {
	Kind UseKind
	Name string
	Line int
}

// UseKind says what sort of plugin a Use names.
type UseKind string

// The kinds of plugin.
const (
	UseFilter UseKind = "filter"
	UseTest   UseKind = "test"
	UseLookup UseKind = "lookup"
)

// Expr is one of the expression types below.
type Expr interface{ isExpr() }

type expr struct{}

func (expr) isExpr() {}

// Expressions. A Line counts from 1 at the start of the template.
type (
	// Const is a literal scalar.
	Const struct {
		expr
		Value value.Value
	}
	// Name is a variable.
	Name struct {
		expr
		Name string
		Line int
	}
	// Sequence is a list or tuple literal.
	Sequence struct {
		expr
		Items []Expr
		Tuple bool
	}
	// Dict is a dictionary literal.
	Dict struct {
		expr
		Keys, Values []Expr
	}
	// Attr is x.name.
	Attr struct {
		expr
		Of   Expr
		Name string
		Line int
	}
	// Index is x[key].
	Index struct {
		expr
		Of, Key Expr
		Line    int
	}
	// Slice is x[start:stop:step]. Absent parts are nil.
	Slice struct {
		expr
		Of, Start, Stop, Step Expr
	}
	// Unary is not, - or +.
	Unary struct {
		expr
		Op string
		Of Expr
	}
	// Binary is arithmetic, ~, and, or.
	Binary struct {
		expr
		Op          string
		Left, Right Expr
	}
	// Compare is a chain such as a < b <= c.
	Compare struct {
		expr
		First  Expr
		Ops    []string
		Others []Expr
	}
	// Choice is an inline if. Else may be nil.
	Choice struct {
		expr
		If, Then, Else Expr
	}
	// Call is f(args).
	Call struct {
		expr
		Func Expr
		Args Args
		Line int
	}
	// Apply is a filter or a test. Input is nil where a block's content is the input.
	Apply struct {
		expr
		Kind  UseKind
		Name  string
		Input Expr
		Args  Args
		Line  int
	}
)

// Args are the arguments of a call.
type Args struct {
	Positional []Expr
	Keywords   []Keyword
	// Star and StarStar are *list and **dict, or nil.
	Star, StarStar Expr
}

// Keyword is name=value: an argument, or a macro's parameter with its default, if any.
type Keyword struct {
	Name  string
	Value Expr
}

// Stmt is one of the statement types below.
type Stmt interface{ StartLine() int }

type stmt struct{ line int }

func (s stmt) StartLine() int { return s.line }

// Statements. A Target is a Name, a Sequence of targets, or the Attr of a namespace.
type (
	// Text is literal output.
	Text struct {
		stmt
		Text value.Value
	}
	// Output is {{ x }}.
	Output struct {
		stmt
		Value Expr
	}
	// If holds an elif as the only statement of Else.
	If struct {
		stmt
		Test       Expr
		Then, Else []Stmt
	}
	// For is a loop. Test may be nil.
	For struct {
		stmt
		Target, Over, Test Expr
		Recursive          bool
		Body, Else         []Stmt
	}
	// Set assigns Value.
	Set struct {
		stmt
		Target, Value Expr
	}
	// Capture is a set block or, without a Target, a filter block. Filter may be nil.
	Capture struct {
		stmt
		Target Expr
		Filter *Apply
		Body   []Stmt
	}
	// With opens a scope.
	With struct {
		stmt
		Targets, Values []Expr
		Body            []Stmt
	}
	// Macro defines a macro.
	Macro struct {
		stmt
		Name   string
		Params []Keyword
		Body   []Stmt
		// A macro takes surplus arguments only if its body mentions varargs or kwargs.
		Varargs, Kwargs bool
	}
	// CallBlock calls a macro, passing its own body as caller.
	CallBlock struct {
		stmt
		Call   *Call
		Caller *Macro
	}
	// Include renders another template in place.
	Include struct {
		stmt
		Name                       Expr
		IgnoreMissing, WithContext bool
	}
	// Import binds another template to As, or else binds some of its Names.
	Import struct {
		stmt
		Name        Expr
		As          string
		Names       []Alias
		WithContext bool
	}
	// Extends names the parent template.
	Extends struct {
		stmt
		Name Expr
	}
	// Block is a part that a child template may replace.
	Block struct {
		stmt
		Name             string
		Scoped, Required bool
		Body             []Stmt
	}
)

// Alias is "Name as As".
type Alias struct{ Name, As string }
