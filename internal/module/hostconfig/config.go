package hostconfig

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"kk.dev/kk/internal/host"
	"kk.dev/kk/internal/hostconfig"
	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/module/node"
	"kk.dev/kk/internal/module/remote"
	"kk.dev/kk/internal/value"
)

var configSpec = module.Spec{
	Name:    "kk.config",
	Summary: "Give a host a revision of MachineConfigs, or leave it as it was.",
	Notes:   builtinOnly + " The run must hold the lock that `kk.claim` takes. It returns `reboot`, which is true if one is due.",
	Example: `- kk.config: {state: "{{ kk.state }}"}
  register: configured`,
}

type configArgs struct {
	State   *value.Map `arg:"state" required:"true" doc:"The revision."`
	Lenient bool       `arg:"lenient" doc:"Only warn of a unit or a sysctl that fails, and of a damaged record, as a reset must go on."`
}

// grace is how long a host waits for kk to log in again and confirm a change. Then it rolls itself back.
const grace = time.Minute

type applier struct {
	*module.Task
	lenient  bool
	warnings []string
}

func runConfig(ctx context.Context, t *module.Task, args *configArgs) (module.Result, error) {
	want, err := decodeState(args.State)
	if err != nil {
		return module.Result{}, err
	}
	a := &applier{Task: t, lenient: args.Lenient}
	change, err := a.apply(ctx, want)
	if a.lenient && errors.As(err, new(unfit)) {
		a.warnings = append(a.warnings, "the MachineConfigs were not undone: "+err.Error())
		err = a.transact(ctx, "set_aside\n")
		return module.Result{Data: value.NewMap("reboot", false), Warnings: a.warnings}, err
	}
	if err != nil {
		return module.Result{Warnings: a.warnings}, err
	}
	return module.Result{
		Changed: len(change.Do) > 0, Data: value.NewMap("reboot", change.Reboot, "summary", change.Summary), Warnings: append(a.warnings, change.Trouble...),
	}, nil
}

func (a *applier) apply(ctx context.Context, want hostconfig.State) (*hostconfig.Change, error) {
	seen, err := readRecord(ctx, a.Task)
	if seen.CutOff != nil {
		if err := a.transact(ctx, "roll_back\n"); err != nil {
			return nil, err
		}
		seen, err = readRecord(ctx, a.Task)
	}
	if err != nil {
		return nil, err
	}
	change, err := plan(ctx, a.Task, seen, want)
	if err != nil || len(change.Do) == 0 {
		return change, err
	}
	if err := a.transact(ctx, a.script(change)); err != nil {
		return nil, err
	}
	if change.Changes {
		if err := a.prove(ctx, want); err != nil {
			return nil, err
		}
	}
	return change, a.transact(ctx, remote.Command("confirm", change.Originals...)+"\n")
}

// prove logs in afresh, and sees that nothing is left to do. A change that does not hold would be repaired for ever.
func (a *applier) prove(ctx context.Context, want hostconfig.State) error {
	login, cancel := context.WithTimeout(ctx, grace*3/4)
	defer cancel()
	if _, err := a.Host.Reconnect(login); err != nil {
		return fmt.Errorf("the change would lock kk out, so the host rolls itself back within a minute. "+
			"To drop the key that kk uses, first have it log in with another. The new login failed: %s", err.Error())
	}
	seen, err := readRecord(ctx, a.Task)
	if err != nil {
		return err
	}
	seen.CutOff, seen.RebootDue = nil, false
	left, err := plan(ctx, a.Task, seen, want)
	if err == nil && left.Changes {
		err = fmt.Errorf("the change does not hold, as kk would at once have to %s again:\n%s", left.Summary, strings.TrimSpace(left.Diff))
	}
	if err == nil {
		return nil
	}
	return a.transact(ctx, "printf '%s\\n' "+host.Quote(err.Error())+" >&2\nfail_and_roll_back\n")
}

// transact runs a script under the host's lock. What it prints as errors and survives becomes a warning.
func (a *applier) transact(ctx context.Context, script string) error {
	result, err := a.Host.Run(ctx, host.Call{Script: node.Changing() + library("steps", "transaction") + script, Repeatable: true})
	if err != nil {
		return err
	}
	if result.ExitCode != 0 {
		return &remote.ExitError{Code: result.ExitCode, Stderr: string(result.Stderr)}
	}
	if said := strings.TrimSpace(string(result.Stderr)); said != "" {
		a.warnings = append(a.warnings, said)
	}
	return nil
}

func (a *applier) script(change *hostconfig.Change) string {
	lines := []string{remote.Command("begin", change.Disturbed...)}
	for _, path := range change.Displace {
		lines = append(lines, remote.Command("keep", path, hostconfig.Original(path)))
	}
	for i, path := range change.Save {
		lines = append(lines, remote.Command("keep", path)+` "$undo/`+strconv.Itoa(i)+`"`)
	}
	undo := node.Reading() + library("steps")
	for _, step := range change.Undo {
		undo += remote.Command(step[0], step[1:]...) + "\n"
	}
	need := ""
	if change.Drain {
		need = "drain"
	}
	if change.Reboot {
		need += " reboot"
	}
	lines = append(lines, remote.Command("arm", need, undo+"end_undo\n", strconv.Itoa(int(grace.Seconds()))))
	if a.lenient {
		lines = append(lines, "lenient=yes")
	}
	for _, step := range change.Do {
		lines = append(lines, remote.Command(step[0], step[1:]...)+" || fail_and_roll_back")
	}
	return strings.Join(lines, "\n") + "\n"
}
