package moduletest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"

	"kk.dev/kk/internal/host"
	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/source"
	"kk.dev/kk/internal/value"
)

// invocation is what outlasts a crash: the prefix of the receipts, and the journal.
type invocation struct {
	rig     *Rig
	id      string
	journal map[string]value.Value
	scripts map[string]string
}

func (r *Rig) newInvocation() *invocation {
	r.invocations++
	return &invocation{rig: r, id: fmt.Sprint("t", r.invocations), journal: map[string]value.Value{}, scripts: map[string]string{}}
}

// task returns one attempt, which is cut off after its cutAfter'th call if that is above zero.
func (i *invocation) task(cutAfter int) *module.Task {
	i.rig.Calls = 0
	a := &attempt{invocation: i, Shell: i.rig.Shell, prefix: i.id, cutAfter: cutAfter}
	return &module.Task{Host: a, Journal: a, Controller: controller{i.rig}, HostName: "localhost", Check: i.rig.Check, Diff: i.rig.Diff}
}

var errCutOff = errors.New("kk was cut off")

// attempt is the Host and the Journal of one executor.
type attempt struct {
	*invocation
	host.Shell
	prefix          string
	count, cutAfter int
}

func (a *attempt) nextID() string {
	a.count++
	return fmt.Sprint(a.prefix, ".", a.count)
}

func (a *attempt) dead() bool { return a.cutAfter > 0 && a.rig.Calls >= a.cutAfter }

func (a *attempt) Run(ctx context.Context, call host.Call) (host.Result, error) {
	if a.dead() {
		return host.Result{}, errCutOff
	}
	call.ID = a.nextID()
	if earlier, ok := a.scripts[call.ID]; ok && earlier != call.Script {
		a.rig.t.Errorf("on replay, call %s gets the answer to:\n%s\nbut asks:\n%s", call.ID, earlier, call.Script)
	}
	a.scripts[call.ID] = call.Script
	for _, name := range slices.Sorted(maps.Keys(a.rig.Env)) {
		call.Script = "export " + name + "=" + host.Quote(a.rig.Env[name]) + "\n" + call.Script
	}
	a.rig.Calls++
	result, err := a.Shell.Run(ctx, call)
	switch {
	case a.dead():
		return host.Result{}, errCutOff
	case a.rig.Lost == nil || !a.rig.Lost(a.rig.Calls):
		return result, err
	case call.Repeatable:
		call.ID += "-again"
		return a.Shell.Run(ctx, call)
	}
	return host.Result{}, host.ErrOutcomeUnknown
}

func (a *attempt) Watch(ctx context.Context, call host.Call) (host.Result, error) {
	return a.Run(ctx, call)
}

func (a *attempt) Download(ctx context.Context, path string, _ int64, w io.Writer) error {
	return a.Shell.Download(ctx, path, w)
}

func (a *attempt) Dial(ctx context.Context, address string) (net.Conn, error) {
	return a.Shell.Dial(ctx, address)
}

func (a *attempt) Local() bool { return true }

func (a *attempt) Remember(_ context.Context, compute func() (value.Value, error)) (value.Value, error) {
	key := a.nextID()
	if v, ok := a.journal[key]; ok {
		return v, nil
	}
	prefix, count := a.prefix, a.count
	a.prefix, a.count = key, 0
	v, err := compute()
	if a.prefix, a.count = prefix, count; err == nil && !a.dead() {
		if !value.IsPlain(v) {
			a.rig.t.Errorf("%#v cannot be journalled", v)
		}
		a.journal[key] = v
	}
	return v, err
}

func (a *attempt) Once(ctx context.Context, act func() (value.Value, error)) (value.Value, error) {
	return a.Remember(ctx, func() (value.Value, error) {
		begun := a.prefix + " begun"
		if a.journal[begun] != nil {
			return nil, host.ErrOutcomeUnknown
		}
		a.journal[begun] = true
		return act()
	})
}

func (a *attempt) Sync(context.Context) error { return nil }

type controller struct{ rig *Rig }

func (c controller) Files() source.FS { return source.Disk }
func (c controller) BaseDir() string  { return c.rig.Dir }

func (c controller) Find(subfolder, name string) (string, error) {
	places := []string{c.rig.Path(filepath.Join(subfolder, name)), c.rig.Path(name)}
	if filepath.IsAbs(name) {
		places = []string{name}
	}
	for _, place := range places {
		if _, err := os.Stat(place); err == nil {
			return place, nil
		}
	}
	return "", fmt.Errorf("could not find %s in %v", name, places)
}

func (c controller) RenderFile(string, module.TemplateOptions, *value.Map) (string, error) {
	return "", errors.New("templates need the engine; test them as conformance cases")
}

func (c controller) Var(name string) (value.Value, bool, error) {
	v, ok := c.rig.Vars.Get(name)
	return v, ok, nil
}

func (c controller) Ask(context.Context, string, bool) (string, bool, error) { return "", false, nil }
