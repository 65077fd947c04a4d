package engine

import (
	"kk.dev/kk/internal/event"
	"kk.dev/kk/internal/module/control"
	"kk.dev/kk/internal/playbook"
	"kk.dev/kk/internal/value"
)

// apply changes the run by an outcome, be it new or recalled. targets are the hosts that share its variables.
func (x *execution) apply(targets []*hostState) error {
	h, o, task := x.host, x.outcome, x.task
	if task.Register != "" && !task.Is("meta") {
		for _, target := range targets {
			target.set(setLayer, value.NewMap(task.Register, o.result))
		}
	}
	x.count()
	if role := task.Scope.Role; role != nil && o.status != event.Skipped && !task.Is("meta") {
		h.rolesRun[role.Identity] = true
	}
	if o.stopsHost() {
		x.stopHost()
	}
	if !o.succeeded() {
		return nil
	}
	for _, e := range o.effects {
		if err := x.applyEffect(e, targets); err != nil {
			return mistake{&value.Error{Pos: task.Pos, Err: err}, ExitError}
		}
	}
	if o.changed {
		return x.notify(h, task, o.notify)
	}
	return nil
}

func (x *execution) count() {
	stats, o := &x.host.stats, x.outcome
	switch {
	case o.ignored:
		stats.Ignored++
		stats.OK++
	case o.status == event.Failed && x.frame.rescued:
		stats.Rescued++
		return
	case o.status == event.Failed:
		stats.Failed++
		return
	case o.stopsHost():
		stats.Unreachable++
		return
	case x.task.Is("meta"):
	case o.status == event.Skipped:
		stats.Skipped++
		return
	case x.task.Is("include_tasks", "include_role"):
		// Each file counts, once it is read.
	default:
		stats.OK++
	}
	if o.changed {
		stats.Changed++
	}
}

func (x *execution) stopHost() {
	h, o := x.host, x.outcome
	if o.status == event.Failed {
		x.fail(h, x.detour(), x.frame.rescued)
	} else {
		h.unreachable, x.shared = true, nil
	}
	if o.status == event.Failed && x.frame.rescued {
		failedTask := value.NewMap("name", x.renderedName(), "action", value.String(x.task.Call.Action), "args", x.task.Call.Args,
			"register", x.task.Register, "tags", x.task.Scope.Tags, "when", conditionTexts(x.task.Scope.When))
		h.set(setLayer, value.NewMap("ansible_failed_task", failedTask, "ansible_failed_result", o.result))
		return
	}
	failure := x.resultEvent(event.HostResult, o)
	if o.recalled {
		x.announce()
		x.reporter.emit(event.Event{Type: event.TaskStart, Task: failure.Task, Source: failure.Source, Hosts: []string{h.name}})
		x.reporter.emit(failure)
	}
	if h.failure == nil {
		h.failure = new(x.reporter.masked(failure))
	}
}

func conditionTexts(conditions []playbook.Condition) value.List {
	texts := value.List{}
	for _, condition := range conditions {
		texts = append(texts, condition.AsWritten())
	}
	return texts
}

// detour names this failure. Each retry that fails again has a name of its own.
func (x *execution) detour() string { return childKey(x.key, x.outcome.try) }

var effectLayers = map[control.EffectKind]layer{
	control.SetFacts: setLayer, control.SetVars: includedLayer, control.SetGathered: gatheredLayer,
}

func (x *execution) applyEffect(e effect, targets []*hostState) error {
	if l, ok := effectLayers[e.kind]; ok {
		if e.host != "" {
			targets = []*hostState{x.batch.host(e.host)}
		}
		for _, target := range targets {
			target.set(l, e.data)
		}
		return nil
	}
	list := func(key string) []string {
		items, _ := value.ToStrings(e.data.At(key))
		return items
	}
	switch e.kind {
	case control.SetStats:
		x.host.reported = e.data
	case control.AddHost:
		vars, _ := e.data.At("vars").(*value.Map)
		x.Inventory.AddRuntimeHost(value.String(e.data.At("name")), list("groups"), vars)
	case control.AddToGroup:
		_, err := x.Inventory.GroupBy(x.host.name, value.String(e.data.At("group")), list("parents"))
		return err
	}
	return nil
}
