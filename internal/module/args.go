package module

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"kk.dev/kk/internal/suggest"
	"kk.dev/kk/internal/value"
)

// Arg is one argument, declared by a tagged struct field:
//
//	Path  string `arg:"path,dest,name" required:"true" doc:"The file."`
//	State string `arg:"state" choices:"present,absent" default:"present" doc:"..."`
//
// The names after the first are aliases. A field is a string, bool, int,
// float64, []string, []int, value.List, *value.Map or value.Value, or a pointer
// to one of the first four where "not given" differs from the zero value.
// Embedded structs add their fields. A *value.Map tagged arg:"*" takes all other
// names. secret:"true" keeps the value out of every output. raw:"true" leaves a
// value.Value unrendered, for the module to evaluate.
type Arg struct {
	Name     string
	Aliases  []string
	Type     string
	Required bool
	Secret   bool
	Raw      bool
	Default  string
	Choices  []string
	Doc      string

	field []int
	kind  argKind
}

func (m *Module) declare(t reflect.Type, prefix []int) {
	for i := range t.NumField() {
		field, index := t.Field(i), append(slices.Clone(prefix), i)
		tag, tagged := field.Tag.Lookup("arg")
		if !tagged {
			if field.Anonymous {
				m.declare(field.Type, index)
			}
			continue
		}
		names := strings.Split(tag, ",")
		arg := Arg{
			Name: names[0], Aliases: names[1:], Default: field.Tag.Get("default"), Doc: field.Tag.Get("doc"),
			Required: field.Tag.Get("required") == "true", Secret: field.Tag.Get("secret") == "true",
			Raw: field.Tag.Get("raw") == "true", field: index, kind: kindOf(field.Type),
		}
		arg.Type = arg.kind.name
		if choices := field.Tag.Get("choices"); choices != "" {
			arg.Choices = strings.Split(choices, ",")
		}
		if tag == "*" {
			m.Rest = &arg
		} else {
			m.Args = append(m.Args, arg)
		}
	}
}

// Arg returns the argument with this name or alias, or nil.
func (m *Module) Arg(name string) *Arg {
	for i := range m.Args {
		if arg := &m.Args[i]; arg.Name == name || slices.Contains(arg.Aliases, name) {
			return arg
		}
	}
	return nil
}

// Validate reports the mistakes in raw arguments that show before they are rendered.
// complete is false when more arguments will arrive at run time.
func (m *Module) Validate(args *value.Map, complete bool) []error {
	var errs []error
	for key, v := range args.All() {
		name, _ := key.(string)
		var err error
		if arg := m.Arg(name); arg == nil && m.Rest == nil {
			err = m.unknown(key)
		} else if arg != nil && v != nil && value.IsPlain(v) {
			_, err = m.convert(arg, v)
		}
		if err != nil {
			errs = append(errs, &value.Error{Pos: args.KeyPos(key), Err: err})
		}
	}
	// A mistyped name is the likely reason for a missing one.
	for i := 0; complete && len(errs) == 0 && i < len(m.Args); i++ {
		if arg := &m.Args[i]; arg.Required && !args.Has(arg.Name) &&
			!slices.ContainsFunc(arg.Aliases, func(alias string) bool { return args.Has(alias) }) {
			errs = append(errs, &value.Error{Pos: args.KeyPos(nil), Err: m.missing(arg)})
		}
	}
	return errs
}

func (m *Module) unknown(key value.Value) error {
	var names []string
	for _, arg := range m.Args {
		names = append(append(names, arg.Name), arg.Aliases...)
	}
	hint := suggest.Hint(value.String(key), names)
	if hint == "" {
		hint = "; see `kk doc " + m.Name + "`"
	}
	return fmt.Errorf("%s has no argument %q%s", m.Name, value.String(key), hint)
}

func (m *Module) missing(arg *Arg) error {
	return fmt.Errorf("%s needs the argument %q", m.Name, arg.Name)
}

func (m *Module) convert(arg *Arg, v value.Value) (reflect.Value, error) {
	converted, err := arg.kind.convert(v)
	if err != nil {
		if arg.Secret {
			err = errors.New("it is not a " + arg.Type)
		}
		return reflect.Value{}, fmt.Errorf("argument %q of %s: %w", arg.Name, m.Name, err)
	}
	if text, ok := converted.(string); ok && arg.Choices != nil {
		if converted, err = choose(arg.Choices, text, v); err != nil {
			return reflect.Value{}, fmt.Errorf("argument %q of %s: %w", arg.Name, m.Name, err)
		}
	}
	return reflect.ValueOf(converted), nil
}

// choose also undoes YAML's reading of a choice such as `yes` as a boolean.
func choose(choices []string, text string, given value.Value) (string, error) {
	for _, choice := range choices {
		if truth, err := value.ToBool(choice); choice == text || err == nil && given == truth {
			return choice, nil
		}
	}
	return "", fmt.Errorf("%q is not one of %s%s", text, strings.Join(choices, ", "), suggest.Hint(text, choices))
}

func (m *Module) decode(args *value.Map) (reflect.Value, error) {
	decoded := reflect.New(m.argsType)
	given := make(map[*Arg]value.Value, args.Len())
	rest := value.NewMap()
	for key, v := range args.All() {
		name, _ := key.(string)
		switch arg := m.Arg(name); {
		case arg == nil && m.Rest == nil:
			return decoded, m.unknown(key)
		case arg == nil:
			rest.Set(key, v)
		case v != nil:
			given[arg] = v
		}
	}
	if m.Rest != nil {
		decoded.Elem().FieldByIndex(m.Rest.field).Set(reflect.ValueOf(rest))
	}
	for i := range m.Args {
		arg := &m.Args[i]
		v, ok := given[arg]
		switch {
		case ok:
		case arg.Required:
			return decoded, m.missing(arg)
		case arg.Default == "":
			continue
		default:
			v = arg.Default
		}
		converted, err := m.convert(arg, v)
		if err != nil {
			return decoded, err
		}
		field := decoded.Elem().FieldByIndex(arg.field)
		if !converted.Type().AssignableTo(field.Type()) {
			field.Set(reflect.New(converted.Type()))
			field = field.Elem()
		}
		field.Set(converted)
	}
	return decoded, nil
}
