package engine

import (
	"slices"
	"sync"
	"sync/atomic"

	"kk.dev/kk/internal/event"
	"kk.dev/kk/internal/playbook"
	"kk.dev/kk/internal/value"
)

// task runs one call on hosts, and then applies what came of it in the hosts' order.
func (b *batch) task(f frame, task *playbook.Task, hosts []*hostState) error {
	if err := b.interruption(); err != nil {
		return err
	}
	lead := b.evaluator(hosts[0], task, childKey(f.key, "lead", b.index))
	k := keywords{env: lead.env, pos: task.Pos}
	runOnce := !b.free && k.boolean("run_once", task.Scope.Settings[playbook.RunOnce], false)
	once := runOnce || !b.free && actsOnAll(task)
	fatal := !b.free && (once || k.boolean("any_errors_fatal", task.Scope.Settings[playbook.AnyErrorsFatal], false))
	width := k.integer("throttle", task.Scope.Settings[playbook.Throttle], 0)
	if k.err != nil {
		return mistake{k.err, ExitInvalid}
	}
	if b.free && task.Scope.Settings[playbook.RunOnce] != nil {
		b.reporter.warn("", task.Pos.String()+": run_once has no effect under the free strategy")
	}

	var executions []*execution
	if once {
		executions = append(executions, b.newOnce(f, task, hosts))
	} else {
		for _, h := range hosts {
			executions = append(executions, b.newExecution(f, task, h, f.key+h.detour+"/"+h.name))
		}
	}
	if live := slices.DeleteFunc(slices.Clone(executions), (*execution).recall); len(live) > 0 {
		b.runLive(f, lead, live, width)
	}

	for _, x := range executions {
		if x.outcome == nil {
			continue
		}
		targets := []*hostState{x.host}
		if runOnce {
			// Hosts in another branch of a block or an include get the result too.
			targets = keep(b.hosts, func(h *hostState) bool { return !h.unreachable })
		}
		if err := x.apply(targets); err != nil {
			return err
		}
	}
	if slices.ContainsFunc(executions, func(x *execution) bool { return x.outcome == nil }) {
		return b.interruption()
	}
	b.spreadFailure(f, executions, hosts, fatal)
	succeeded := slices.DeleteFunc(executions, func(x *execution) bool { return !x.outcome.succeeded() })
	switch {
	case task.Is("meta"):
		return b.meta(f, task, succeeded)
	case task.Is("include_tasks", "include_role"):
		return b.include(f, task, succeeded)
	}
	return nil
}

// actsOnAll reports whether a task runs once for all hosts by its nature.
func actsOnAll(task *playbook.Task) bool {
	if task.Is("meta") {
		return slices.Contains(value.List{"end_play", "end_batch", "clear_facts", "clear_host_errors"}, task.Call.Args.At("action"))
	}
	return task.Is("add_host", "pause")
}

// newOnce keeps a run_once task with the host that began it, whichever hosts a retry brings back.
func (b *batch) newOnce(f frame, task *playbook.Task, hosts []*hostState) *execution {
	key, h := childKey(f.key, "once", b.index, hosts[0].detour), hosts[0]
	if name, ok := b.journal.Get(recordChosen + key); ok {
		if i := slices.Index(names(hosts), string(name)); i >= 0 {
			h = hosts[i]
		}
	} else {
		b.journal.PutGuarded(recordChosen+key, []byte(h.name))
	}
	return b.newExecution(f, task, h, key)
}

func (b *batch) runLive(f frame, lead *evaluator, live []*execution, width int) {
	task := lead.task
	b.announce()
	if b.throttles[f.key] == nil && width > 0 {
		b.throttles[f.key] = make(chan struct{}, width)
	}
	throttle := b.throttles[f.key]
	b.flow.Unlock()
	defer b.flow.Lock()

	title, hosts := lead.title(), make([]string, len(live))
	for i, x := range live {
		x.title, hosts[i] = title, x.host.name
	}
	b.reporter.emit(event.Event{Type: event.TaskStart, Task: title, Source: task.Pos.String(), Handler: task.Handler, Hosts: hosts})

	var skipped []string
	live = slices.DeleteFunc(live, func(x *execution) bool {
		if x.skipQuickly() {
			skipped = append(skipped, x.host.name)
		}
		return x.outcome != nil
	})
	if len(skipped) > 0 {
		skip := event.Event{Type: event.HostResult, Task: title, Source: task.Pos.String(), Status: event.Skipped, Hosts: skipped}
		if len(skipped) == 1 {
			skip.Host, skip.Hosts = skipped[0], nil
		}
		b.reporter.emit(skip)
	}

	var next atomic.Int64
	work := func() {
		for i := next.Add(1) - 1; int(i) < len(live); i = next.Add(1) - 1 {
			b.runInTurn(live[i], throttle)
		}
	}
	if width <= 0 || width > b.Options.Forks {
		width = b.Options.Forks
	}
	var workers sync.WaitGroup
	for range min(width, len(live)) - 1 {
		workers.Go(work)
	}
	work()
	workers.Wait()
}

func (b *batch) runInTurn(x *execution, throttle chan struct{}) {
	for _, slots := range []chan struct{}{throttle, b.forks} {
		if slots != nil {
			slots <- struct{}{}
			defer func() { <-slots }()
		}
	}
	if b.interruption() == nil {
		x.run()
	}
}

// spreadFailure fails the rest of the batch where one host's failure is everyone's.
func (b *batch) spreadFailure(f frame, executions []*execution, hosts []*hostState, fatal bool) {
	i := slices.IndexFunc(executions, func(x *execution) bool { return x.outcome.stopsHost() })
	if i < 0 {
		return
	}
	cause := executions[i].detour()
	if fatal {
		for _, h := range keep(b.hosts, (*hostState).present) {
			// A host that is outside this block has no rescue section ahead of it.
			b.fail(h, cause, f.rescued && slices.Contains(hosts, h))
		}
	}
	lost := len(keep(b.hosts, (*hostState).lost)) - b.lostBefore
	if b.maxFail >= 0 && !b.tooManyFailed && float64(lost)/float64(len(b.hosts)) > b.maxFail/100 {
		b.tooManyFailed = true
		for _, h := range b.hosts {
			b.fail(h, cause, false)
		}
		b.reporter.emit(event.Event{Type: event.Notice, Text: "stopping: more hosts failed than max_fail_percentage allows"})
	}
}

func (b *batch) fail(h *hostState, cause string, rescued bool) {
	h.failed, b.shared = true, nil
	if !rescued && h.detour == "" {
		h.detour = cause
	}
}
