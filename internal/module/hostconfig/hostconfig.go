// Package hostconfig holds the modules with which the builtin playbooks read and change what MachineConfigs declare.
package hostconfig

import (
	"context"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"kk.dev/kk/internal/cluster/facts"
	"kk.dev/kk/internal/hostconfig"
	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/remote"
	"kk.dev/kk/internal/value"
)

// Modules returns this package's modules.
func Modules() []*module.Module {
	return []*module.Module{module.Define(configSpec, runConfig), module.Define(examineSpec, runExamine), module.Define(driftSpec, runDrift)}
}

const builtinOnly = "It serves kk's [MachineConfigs](machine-config.md), and may change with any release."

//go:embed scripts
var embedded embed.FS

// library returns common.sh, and then some others of scripts/.
func library(names ...string) string {
	script := "config=" + hostconfig.Folder + "\n"
	for _, name := range append([]string{"common"}, names...) {
		text, err := embedded.ReadFile("scripts/" + name + ".sh")
		if err != nil {
			panic(err)
		}
		script += string(text)
	}
	return script
}

func decodeState(given *value.Map) (state hostconfig.State, err error) {
	text, err := value.ToJSON(given)
	if err == nil {
		err = json.Unmarshal(text, &state)
	}
	if err != nil || state.Revision == "" {
		// The cause could quote a secret.
		return state, errors.New(`argument "state" is not a revision as kk spells it`)
	}
	return state, nil
}

func report[T any](key string, found T) (module.Result, error) {
	data, err := value.FromStruct(found)
	return module.Result{Data: value.NewMap(key, data)}, err
}

var examineSpec = module.Spec{
	Name: "kk.config_examine", Check: true,
	Summary: "Find what a revision of MachineConfigs would change on a host.",
	Notes:   builtinOnly + " It returns `findings`.",
	Example: `- kk.config_examine: {state: "{{ kk.state }}"}
  register: examined`,
}

type examineArgs struct {
	State *value.Map `arg:"state" required:"true" doc:"The revision, with only the sums of secret files."`
}

func runExamine(ctx context.Context, t *module.Task, a *examineArgs) (module.Result, error) {
	want, err := decodeState(a.State)
	if err != nil {
		return module.Result{}, err
	}
	seen, err := readRecord(ctx, t)
	if err != nil {
		return module.Result{}, err
	}
	change, err := plan(ctx, t, seen, want)
	if err != nil {
		return module.Result{}, err
	}
	return report("findings", change.Findings)
}

var driftSpec = module.Spec{
	Name: "kk.config_drift", Check: true,
	Summary: "Compare a host with the revision of MachineConfigs that it records.",
	Notes:   builtinOnly + " It returns `config`. Only a lost connection makes it fail.",
	Example: `- kk.config_drift:
  register: drift`,
}

// unfit is an error that comes from what a host has, and not from the way to it.
type unfit struct{ error }

func runDrift(ctx context.Context, t *module.Task, _ *struct{}) (module.Result, error) {
	seen, err := readRecord(ctx, t)
	config := facts.Config{Revision: seen.Record.Revision, Unfinished: seen.CutOff != nil || seen.RebootDue}
	if err == nil && !config.Unfinished && config.Revision != "" {
		var change *hostconfig.Change
		if change, err = plan(ctx, t, seen, seen.Record.State); err == nil {
			if config.Trouble = strings.Join(change.Trouble, "; "); change.Changes {
				config.Drift, config.Diff = change.Summary, change.Diff
			}
		}
	}
	if errors.As(err, new(unfit)) || errors.As(err, new(*remote.ExitError)) {
		config.Trouble = fmt.Sprintf("it cannot be compared with its MachineConfigs: %v", err)
	} else if err != nil {
		return module.Result{}, err
	}
	return report("config", config)
}
