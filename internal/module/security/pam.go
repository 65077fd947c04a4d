package security

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/remote"
	"kk.dev/kk/internal/module/tool"
	"kk.dev/kk/internal/value"
)

var pamSpec = module.Spec{
	Name: "pamd", Aliases: []string{"community.general.pamd"}, Check: true,
	Summary: "Change, add or remove a rule of a PAM service.",
	Notes:   "Only the rules concerned are rewritten: Ansible's module lays out all the others anew and adds a dated comment. Run on Debian 12.",
	Example: `- pamd:
    name: sshd
    type: session
    control: optional
    module_path: pam_motd.so
    state: absent`,
}

type pamArgs struct {
	Name       string   `arg:"name" required:"true" doc:"The service."`
	Type       string   `arg:"type" required:"true" choices:"account,-account,auth,-auth,password,-password,session,-session" doc:"With control and module_path, it picks the rules."`
	Control    string   `arg:"control" required:"true" doc:"The rules' control."`
	Module     string   `arg:"module_path" required:"true" doc:"The rules' module."`
	NewType    string   `arg:"new_type" choices:"account,-account,auth,-auth,password,-password,session,-session" doc:"The type of the changed or added rule."`
	NewControl string   `arg:"new_control" doc:"Its control."`
	NewModule  string   `arg:"new_module_path" doc:"Its module."`
	Arguments  []string `arg:"module_arguments" doc:"Its module's arguments, or those to add or remove."`
	State      string   `arg:"state" choices:"updated,before,after,args_present,args_absent,absent" default:"updated" doc:"before and after add a rule beside those that were picked."`
	Folder     string   `arg:"path" default:"/etc/pam.d" doc:"The services' folder."`
	Backup     bool     `arg:"backup" doc:"Keep the old file under a dated name."`
}

func (a *pamArgs) validate() error {
	switch {
	case strings.HasPrefix(a.State, "args_") && a.Arguments == nil:
		return fmt.Errorf(`state %s needs "module_arguments"`, a.State)
	case (a.State == "before" || a.State == "after") && (a.NewType == "" || a.NewControl == "" || a.NewModule == ""):
		return fmt.Errorf(`state %s needs "new_type", "new_control" and "new_module_path"`, a.State)
	}
	return errors.Join(tool.FileName("name", a.Name), tool.Word("new_module_path", cmp.Or(a.NewModule, "unchanged")),
		tool.OneLine("module_arguments", a.Arguments...), checkControl(cmp.Or(a.NewControl, "required")))
}

func runPAM(ctx context.Context, task *module.Task, a *pamArgs) (module.Result, error) {
	if err := a.validate(); err != nil {
		return module.Result{}, err
	}
	if err := remote.Expand(ctx, task, &a.Folder); err != nil {
		return module.Result{}, err
	}
	file, count := path.Join(a.Folder, a.Name), 0
	written, err := tool.Edit(ctx, task, file, a.Backup, func(old string) (string, error) {
		if old == "" {
			return "", fmt.Errorf("%s is missing or empty", file)
		}
		var lines []string
		lines, count = a.edit(continued(tool.Lines(old)))
		if count == 0 {
			return old, nil
		}
		return tool.Text(lines), nil
	})
	return module.Result{Changed: written.Changed, Diffs: written.Diffs, Data: value.NewMap("change_count", count, "backupdest", written.BackupFile)}, err
}

// edit returns the service's new lines, and how many rules it changed.
func (a *pamArgs) edit(lines []string) (edited []string, count int) {
	picked := pamRule{kind: a.Type, control: tidyControl(a.Control), module: a.Module}
	given := pamRule{kind: a.NewType, control: tidyControl(a.NewControl), module: a.NewModule, arguments: pamWords(strings.Join(a.Arguments, " "))}
	for i, line := range lines {
		rule, replacement := parseRule(line), []string{line}
		switch {
		case !rule.is(picked):
		case a.State == "absent":
			replacement = nil
		case a.State == "before":
			if !firstRule(slices.Backward(lines[:i])).is(given) {
				replacement = []string{given.String(), line}
			}
		case a.State == "after":
			if !firstRule(slices.All(lines[i+1:])).is(given) {
				replacement = []string{line, given.String()}
			}
		default:
			if changed := a.change(rule, given).String(); changed != rule.String() {
				replacement = []string{changed}
			}
		}
		if !slices.Equal(replacement, []string{line}) {
			count++
		}
		edited = append(edited, replacement...)
	}
	return edited, count
}

func (a *pamArgs) change(rule, given pamRule) pamRule {
	rule.arguments = slices.Clone(rule.arguments)
	switch a.State {
	case "args_absent":
		rule.arguments = slices.DeleteFunc(rule.arguments, func(word string) bool { return slices.Contains(given.arguments, word) })
	case "args_present":
		for _, word := range given.arguments {
			key := word[:strings.IndexByte(word, '=')+1]
			if i := slices.IndexFunc(rule.arguments, func(has string) bool { return has == word || key != "" && strings.HasPrefix(has, key) }); i >= 0 {
				rule.arguments[i] = word
			} else {
				rule.arguments = append(rule.arguments, word)
			}
		}
	default:
		rule.kind, rule.control, rule.module = cmp.Or(given.kind, rule.kind), cmp.Or(given.control, rule.control), cmp.Or(given.module, rule.module)
		if a.Arguments != nil {
			rule.arguments = given.arguments
		}
	}
	return rule
}
