package apt

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/remote"
	"kk.dev/kk/internal/module/tool"
	"kk.dev/kk/internal/value"
)

var debconfSpec = module.Spec{
	Name: "debconf", Check: true,
	Summary: "Answer a package's configuration question, or read its answers.",
	Notes: "It does not reconfigure an installed package. Returns `current`, and `previous` after a change. " +
		"An answer of the type password is left out of the result and the diff. Run on Debian 12.",
	Example: `- debconf:
    name: locales
    question: locales/default_environment_locale
    vtype: select
    value: en_GB.UTF-8`,
}

type debconfArgs struct {
	Name     string      `arg:"name,pkg" required:"true" doc:"The package."`
	Question string      `arg:"question,selection,setting" doc:"The question."`
	Type     string      `arg:"vtype" choices:"boolean,error,multiselect,note,password,seen,select,string,text,title" doc:"The answer's type."`
	Value    value.Value `arg:"value,answer" doc:"The answer; for multiselect it may be a list."`
	Unseen   bool        `arg:"unseen" doc:"Do not mark the question as seen."`
}

// parseAnswers reads debconf-show, which stars the questions that were seen.
func parseAnswers(text string) (answers *value.Map, seen map[string]bool) {
	answers, seen = value.NewMap(), map[string]bool{}
	for _, line := range tool.Lines(text) {
		if question, answer, ok := strings.Cut(strings.TrimLeft(line, "* "), ":"); ok {
			answers.Set(question, strings.TrimSpace(answer))
			seen[question] = line[0] == '*'
		}
	}
	return answers, seen
}

// spell returns an answer as debconf keeps it, with the choices of a list in order.
func (a *debconfArgs) spell(answer value.Value) string {
	if _, isList := a.Value.(value.List); isList {
		choices, _ := value.ToStrings(answer)
		for i := range choices {
			choices[i] = strings.TrimSpace(choices[i])
		}
		return strings.Join(slices.Sorted(slices.Values(choices)), ", ")
	}
	if a.Type == "boolean" || a.Type == "seen" {
		return strings.ToLower(value.String(answer))
	}
	return value.String(answer)
}

func runDebconf(ctx context.Context, task *module.Task, a *debconfArgs) (module.Result, error) {
	if (a.Question == "") != (a.Type == "") || (a.Question == "") != (a.Value == nil) {
		return module.Result{}, errors.New("question, vtype and value go together")
	}
	wanted := a.spell(a.Value)
	errs := []error{tool.Word("name", a.Name), tool.OneLine("value", wanted)}
	if a.Question != "" {
		errs = append(errs, tool.Word("question", a.Question))
	}
	if strings.HasSuffix(wanted, `\`) {
		errs = append(errs, errors.New("debconf cannot take a value that ends in a backslash"))
	}
	if err := errors.Join(errs...); err != nil {
		return module.Result{}, err
	}
	probes := []string{remote.Argv("debconf-show", a.Name), ""}
	if a.Type == "password" {
		probes[1] = patiently(remote.Argv("printf", `GET %s\n`, a.Question)+" | debconf-communicate", defaultLockTimeout)
	}
	outputs, err := tool.Probe(ctx, task, probes...)
	if err != nil {
		return module.Result{}, err
	}
	if err := outputs[0].Err("read the answers of " + a.Name); err != nil {
		return module.Result{}, err
	}
	answers, seen := parseAnswers(outputs[0].Stdout)
	previous, known := answers.Get(a.Question)
	same, shown := known && a.spell(previous) == wanted, wanted
	switch a.Type {
	case "password":
		same, shown = known && slices.Contains(tool.Lines(outputs[1].Stdout), strings.TrimSpace("0 "+wanted)), "(password omitted)"
	case "seen":
		same = known && fmt.Sprint(seen[a.Question]) == wanted
	}
	if a.Question == "" || same {
		return module.Result{Data: value.NewMap("current", answers)}, nil
	}
	if !known {
		previous = ""
	}
	result := module.Result{
		Changed: true, Data: value.NewMap("current", value.NewMap(a.Question, shown), "previous", value.NewMap(a.Question, previous)),
		Diffs: tool.Diff(task, a.Question, value.String(previous)+"\n", shown+"\n"),
	}
	if task.Check {
		return result, nil
	}
	command := tool.Words{"debconf-set-selections"}
	command.If(a.Unseen, "-u")
	line := strings.Join([]string{a.Name, a.Question, a.Type, wanted}, " ") + "\n"
	out, err := tool.Feed(ctx, task, patiently(command.Line()+` <"$kk_input"`, defaultLockTimeout), line)
	return result, errors.Join(err, out.Err("answer "+a.Question))
}
