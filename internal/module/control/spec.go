package control

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/suggest"
	"kk.dev/kk/internal/value"
)

func specModules() []*module.Module {
	return []*module.Module{define(module.Spec{
		Name: "validate_argument_spec", Summary: "Check variables against a specification. Roles with argument_specs do so by themselves.",
		Notes:   "It checks required, type, elements, choices and nested options.",
		Example: "- validate_argument_spec:\n    argument_spec:\n      port: {type: int, required: true}\n",
	}, validateSpec)}
}

type specArgs struct {
	Spec     *value.Map `arg:"argument_spec" required:"true" doc:"Options by name."`
	Provided *value.Map `arg:"provided_arguments" doc:"Values to check in place of the variables of the same names."`
}

func validateSpec(_ context.Context, run Run, _ *module.Task, args *specArgs) (module.Result, error) {
	given := args.Provided.Clone()
	for _, name := range args.Spec.Names() {
		if given.Has(name) {
			continue
		}
		v, ok, err := run.Var(name)
		if err != nil {
			return module.Result{}, err
		}
		if ok {
			given.Set(name, v)
		}
	}
	if problems := checkOptions("", args.Spec, given); len(problems) > 0 {
		message := "Validation of arguments failed:\n" + strings.Join(problems, "\n")
		return module.Result{Failed: true, Msg: message, Data: value.NewMap("argument_errors", problems)}, nil
	}
	return module.Result{Msg: "The arg spec validation passed"}, nil
}

func checkOptions(prefix string, options, given *value.Map) (problems []string) {
	known := options.Names()
	for _, name := range options.Names() {
		option, _ := options.At(name).(*value.Map)
		aliases, _ := value.ToStrings(option.At("aliases"))
		known = append(known, aliases...)
		spelling := name
		if i := slices.IndexFunc(aliases, func(alias string) bool { return given.Has(alias) }); i >= 0 {
			spelling = aliases[i]
		}
		required := option.At("required") == true
		if v, ok := given.Get(spelling); v != nil || ok && required {
			problems = append(problems, checkValue(prefix+name, option, option.At("type"), v)...)
		} else if required {
			problems = append(problems, prefix+name+" is required")
		}
	}
	for _, name := range given.Names() {
		if !slices.Contains(known, name) {
			problems = append(problems, prefix+name+" is not an option"+suggest.Hint(name, known))
		}
	}
	return problems
}

func checkValue(name string, option *value.Map, kind, v value.Value) (problems []string) {
	var err error
	switch kind {
	case "list":
		var items value.List
		items, err = value.ToList(v)
		inner := option.Clone()
		inner.Delete("elements")
		for i, item := range items {
			elements, ok := option.Get("elements")
			if !ok {
				elements = "raw"
			}
			problems = append(problems, checkValue(fmt.Sprintf("%s[%d]", name, i), inner, elements, item)...)
		}
	case "dict":
		var m *value.Map
		if m, err = value.ToMap(v); err == nil && option.At("options") != nil {
			options, _ := option.At("options").(*value.Map)
			problems = checkOptions(name+".", options, m)
		}
	case "bool":
		v, err = value.ToBool(v)
	case "int":
		if _, isBool := v.(bool); !isBool {
			_, err = value.ToInt(v)
		}
	case "float":
		_, err = value.ToFloat(v)
	}
	if err != nil {
		return []string{name + ": " + err.Error()}
	}
	choices, _ := option.At("choices").(value.List)
	if kind != "list" && choices != nil && !slices.ContainsFunc(choices, func(choice value.Value) bool { return value.String(choice) == value.String(v) }) {
		problems = append(problems, fmt.Sprintf("%s: %s is not one of %s", name, value.Repr(v), value.Repr(choices)))
	}
	return problems
}
