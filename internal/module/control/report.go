package control

import (
	"context"
	"errors"
	"fmt"
	"regexp"

	"kk.dev/kk/internal/jinja"
	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/value"
)

func reportModules() []*module.Module {
	return []*module.Module{
		define(module.Spec{
			Name: "debug", Summary: "Print a message or a variable.",
			Notes:   "A `var` that is itself a template must give a variable's name or path, not an expression.",
			Example: "- debug:\n    var: result.stdout_lines\n",
		}, debug),
		define(module.Spec{
			Name: "fail", Summary: "Fail the task, with a message.",
			Example: "- fail:\n    msg: At least 2 CPUs are needed.\n  when: ansible_processor_vcpus < 2\n",
		}, fail),
		define(module.Spec{
			Name: "assert", Summary: "Fail the task unless every condition holds.",
			Example: "- assert:\n    that:\n      - port > 1024\n    fail_msg: The port must be unprivileged.\n",
		}, assert),
		define(module.Spec{
			Name: "set_stats", Summary: "Report figures of the run.",
			Notes:   "They are printed with the task, and not summed in the recap.",
			Example: "- set_stats:\n    data:\n      upgraded: 3\n",
		}, setStats),
	}
}

type debugArgs struct {
	Msg       value.Value `arg:"msg" doc:"What to print."`
	Var       value.Value `arg:"var" raw:"true" doc:"An expression to print, without braces."`
	Verbosity int         `arg:"verbosity" default:"0" doc:"Print only with at least this many -v."`
}

// variablePath keeps text that may have come from a host from being run as an expression.
var variablePath = regexp.MustCompile(`^\w+(\.\w+|\[(-?\d+|\w+|'[^'\\]*'|"[^"\\]*")\])*$`)

func debug(_ context.Context, run Run, task *module.Task, args *debugArgs) (module.Result, error) {
	switch {
	case args.Msg != nil && args.Var != nil:
		return module.Result{}, errors.New("debug takes msg or var, not both")
	case args.Verbosity > run.Verbosity():
		return module.Result{Skipped: true, Data: value.NewMap("skipped_reason", "Verbosity threshold not met.")}, nil
	case args.Var == nil && !task.Given.Has("msg"):
		return module.Result{Data: value.NewMap("msg", "Hello world!"), Show: true}, nil
	case args.Var == nil:
		return module.Result{Data: value.NewMap("msg", args.Msg), Show: true}, nil
	}
	rendered, err := run.Resolve(args.Var)
	if err != nil {
		return module.Result{}, err
	}
	expression, isText := rendered.(string)
	if !isText || !value.IsPlain(args.Var) && !variablePath.MatchString(expression) {
		return module.Result{}, fmt.Errorf("`var` must name a variable, but gave %s; drop the braces, or use `msg`", value.Repr(rendered))
	}
	shown, err := run.Eval(expression)
	if jinja.IsUndefined(err) {
		shown, err = "<< "+err.Error()+" >>", nil
	}
	if shown == jinja.Omit {
		shown = "<<Omit>>"
	}
	return module.Result{Data: value.NewMap(expression, shown), Show: true}, err
}

type setStatsArgs struct {
	Data      *value.Map `arg:"data" required:"true" doc:"The figures, by name."`
	PerHost   bool       `arg:"per_host" doc:"Mark them as the host's, rather than the run's."`
	Aggregate bool       `arg:"aggregate" default:"true" doc:"Mark them as adding to earlier ones."`
}

func setStats(_ context.Context, run Run, _ *module.Task, args *setStatsArgs) (module.Result, error) {
	for name := range args.Data.All() {
		if err := value.CheckName(name); err != nil {
			return module.Result{}, err
		}
	}
	if args.PerHost {
		run.Affect(SetStats, args.Data)
	}
	stats := value.NewMap("data", args.Data, "per_host", args.PerHost, "aggregate", args.Aggregate)
	return module.Result{Data: value.NewMap("ansible_stats", stats), Show: true}, nil
}

type failArgs struct {
	Msg value.Value `arg:"msg" default:"Failed as requested from task" doc:"Why."`
}

func fail(_ context.Context, _ Run, _ *module.Task, args *failArgs) (module.Result, error) {
	return module.Result{Failed: true, Data: value.NewMap("msg", args.Msg)}, nil
}

type assertArgs struct {
	That    value.Value `arg:"that" raw:"true" required:"true" doc:"A condition, or a list of them, as for when."`
	Fail    value.Value `arg:"fail_msg,msg" default:"Assertion failed" doc:"The message if one is false."`
	Success value.Value `arg:"success_msg" default:"All assertions passed" doc:"The message if all hold."`
	Quiet   bool        `arg:"quiet" doc:"Print nothing on success."`
}

func assert(_ context.Context, run Run, _ *module.Task, args *assertArgs) (module.Result, error) {
	conditions, isList := args.That.(value.List)
	if !isList {
		conditions = value.List{args.That}
	}
	for _, condition := range conditions {
		holds, err := run.Condition(condition)
		if err != nil {
			return module.Result{}, err
		}
		if !holds {
			if template, ok := condition.(value.Template); ok {
				condition = template.Text
			}
			data := value.NewMap("assertion", condition, "evaluated_to", false, "msg", args.Fail)
			return module.Result{Failed: true, Data: data, Show: true}, nil
		}
	}
	return module.Result{Data: value.NewMap("msg", args.Success), Show: !args.Quiet}, nil
}
