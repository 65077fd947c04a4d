package accounts

import (
	"context"
	"errors"
	"slices"
	"strings"

	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/tool"
	"kk.dev/kk/internal/value"
)

var getentSpec = module.Spec{
	Name: "getent", Check: true,
	Summary: "Read one of the host's name databases into `ansible_facts.getent_DATABASE`.",
	Notes:   "The fact maps each entry's first field to a list of the others. Run against glibc's getent on Debian 12.",
	Example: `- getent:
    database: passwd
    key: root
- debug:
    msg: "{{ ansible_facts.getent_passwd.root[4] }}"`,
}

type getentArgs struct {
	Database string `arg:"database" required:"true" doc:"Such as passwd, group, hosts or services."`
	Key      string `arg:"key" doc:"The entry to read; without it, all."`
	Service  string `arg:"service" doc:"The name service to ask, such as files."`
	Split    string `arg:"split" doc:"What separates fields: by default a colon for accounts, else white space."`
	FailKey  bool   `arg:"fail_key" default:"true" doc:"Fail if the key is missing; otherwise it maps to null."`
}

func runGetent(ctx context.Context, task *module.Task, a *getentArgs) (module.Result, error) {
	command := tool.Words{"getent"}
	command.If(a.Service != "", "-s", a.Service)
	operands := tool.Words{a.Database}
	operands.If(a.Key != "", a.Key)
	if err := errors.Join(tool.Word("database", a.Database), tool.Operand("key", operands[1:]...)); err != nil {
		return module.Result{}, err
	}
	if a.Split == "" && slices.Contains([]string{"passwd", "shadow", "group", "gshadow"}, a.Database) {
		a.Split = ":"
	}
	out, err := tool.Run(ctx, task, command.Line(operands...))
	const missing = "One or more supplied key could not be found in the database."
	switch fact := "getent_" + a.Database; {
	case err != nil:
		return module.Result{}, err
	case out.Code == noSuchKey && a.FailKey:
		return module.Result{Failed: true, Msg: missing}, nil
	case out.Code == noSuchKey:
		return module.Result{Msg: missing, Facts: value.NewMap(fact, value.NewMap(a.Key, nil))}, nil
	case !out.OK():
		return module.Result{}, out.Err("read the database " + a.Database)
	default:
		return module.Result{Facts: value.NewMap(fact, parseDatabase(out.Stdout, a.Split))}, nil
	}
}

// parseDatabase gives a key that has several entries a list of them.
func parseDatabase(text, separator string) *value.Map {
	records, all := value.NewMap(), map[string]value.List{}
	for _, line := range tool.Lines(text) {
		fields := strings.Fields(line)
		if separator != "" {
			fields = strings.Split(line, separator)
		}
		if len(fields) == 0 {
			continue
		}
		key := fields[0]
		if all[key] = append(all[key], value.Of(fields[1:])); len(all[key]) == 1 {
			records.Set(key, fields[1:])
		} else {
			records.Set(key, all[key])
		}
	}
	return records
}
