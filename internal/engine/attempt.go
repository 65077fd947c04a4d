package engine

import (
	"kk.dev/kk/internal/event"
	"kk.dev/kk/internal/module/control"
	"kk.dev/kk/internal/playbook"
	"kk.dev/kk/internal/value"
)

// attempts invokes the module until `until` holds or the retries run out.
func (x *execution) attempts() *outcome {
	task, k := x.task, x.keywords()
	retries := 0
	if len(task.Until) > 0 {
		retries = 3
	}
	retries = max(0, k.integer("retries", task.Retries, retries))
	delay := k.number("delay", task.Delay, 5)
	if k.err != nil {
		return failureOutcome(k.err)
	}
	call, err := x.prepare()
	if err != nil {
		return failureOutcome(err)
	}

	item := x.step
	for attempt := 1; ; attempt++ {
		key := childKey(item, "attempt", attempt)
		x.enter(key, 0)
		// Only attempts that were followed by another are recorded.
		if o := x.recallOutcome(key); o != nil {
			x.see(o)
			continue
		}
		if attempt > 1 && !x.sleep(delay) {
			return nil
		}
		o := x.invoke(call)
		if o == nil || o.final || o.status == event.Unreachable || o.status == event.Unknown {
			return o
		}
		if retries > 0 {
			o.result.Set("attempts", attempt)
		}
		x.assess(o)
		x.keepChange(o)
		done := retries == 0 || o.status != event.Failed
		if retries > 0 && len(task.Until) > 0 {
			if done, err = x.all(task.Until); err != nil {
				return failureOutcome(err)
			}
		}
		if done {
			return x.withNotifications(o)
		}
		if attempt > retries {
			o.result.Update(value.NewMap("attempts", retries, "failed", true))
			// failed_when has the last word on the host, though not on the result.
			if o.result.At("failed_when_result") != false {
				o.status = event.Failed
			}
			return x.withNotifications(o)
		}
		if x.ctx.Err() != nil {
			return nil
		}
		x.journal.Put(recordOutcome+key, o.encode(true))
		x.reporter.emit(event.Event{Type: event.Retry, Host: x.host.name, Task: x.title, Attempt: attempt, Attempts: retries + 1})
	}
}

// see shows an outcome to the task's own conditions, and to the items after it.
func (x *execution) see(o *outcome) {
	if x.task.Register != "" {
		x.locals.Set(x.task.Register, o.result)
	}
	for _, e := range o.effects {
		if _, sets := effectLayers[e.kind]; !sets || e.host != "" {
			continue
		}
		x.locals.Update(e.data)
		if e.kind == control.SetGathered {
			current, _, _ := x.Lookup("ansible_facts")
			facts, _ := current.(*value.Map)
			x.locals.Set("ansible_facts", withFacts(facts, e.data))
		}
	}
}

// assess lets changed_when and failed_when overrule the module.
func (x *execution) assess(o *outcome) {
	x.see(o)
	if o.status == event.Skipped {
		return
	}
	failed := o.status == event.Failed
	overrule := func(name string, conditions []playbook.Condition, verdict *bool) bool {
		if len(conditions) == 0 {
			return true
		}
		holds, err := x.all(conditions)
		if err != nil {
			failed = true
			o.result.Update(value.NewMap(name+"_when_result", err.Error(), "msg", err.Error()))
			return false
		}
		*verdict = holds
		o.result.Set(name, holds)
		return true
	}
	if overrule("changed", x.task.ChangedWhen, &o.changed) && overrule("failed", x.task.FailedWhen, &failed) && len(x.task.FailedWhen) > 0 {
		o.result.Set("failed_when_result", failed)
	}
	o.result.Set("failed", failed)
	o.status = statusOf(failed, o.changed)
}

func statusOf(failed, changed bool) event.Status {
	switch {
	case failed:
		return event.Failed
	case changed:
		return event.Changed
	}
	return event.OK
}

func (x *execution) withNotifications(o *outcome) *outcome {
	if !o.succeeded() {
		return o
	}
	k := x.keywords()
	for _, entry := range value.AsList(k.value(x.task.Scope.Settings[playbook.Notify])) {
		for _, name := range value.AsList(entry) {
			o.notify = append(o.notify, value.String(name))
		}
	}
	if k.err != nil {
		o.status = event.Failed
		o.result.Update(value.NewMap("failed", true, "msg", k.err.Error()))
	}
	return o
}

// keepChange credits a retry with what the try before it changed, or may have, so that its handlers still fire.
func (x *execution) keepChange(o *outcome) {
	e := x.earlier
	if e == nil || o.status == event.Skipped || !e.changed && (e.status != event.Unknown || len(x.task.ChangedWhen) > 0) {
		return
	}
	o.changed, o.status = true, statusOf(o.status == event.Failed, true)
	o.result.Set("changed", true)
}
