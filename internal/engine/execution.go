package engine

import (
	"time"

	"kk.dev/kk/internal/event"
	"kk.dev/kk/internal/playbook"
)

// execution is one task on one host. Its methods return a nil outcome if the run was interrupted.
type execution struct {
	*evaluator
	frame frame
	key   string
	title string
	// try is which of the operator's retries this is.
	try int
	// admitted is true once the conditions are known to hold.
	admitted bool
	// earlier is how the last try of the task or item ended, if the operator has asked for another.
	earlier *outcome
	outcome *outcome
}

func (b *batch) newExecution(f frame, task *playbook.Task, h *hostState, key string) *execution {
	return &execution{evaluator: b.evaluator(h, task, key), frame: f, key: key}
}

// recall takes the task's outcome from the journal, if it is there and still stands.
func (x *execution) recall() bool {
	x.outcome, x.try = x.standing(x.key)
	x.enter(x.key, x.try)
	return x.outcome != nil
}

// standing returns the recorded outcome of a task or item, as the operator's answer to a
// failure leaves it. If there is none, it returns the try to make.
func (x *execution) standing(key string) (*outcome, int) {
	o := x.recallOutcome(key)
	x.earlier = o
	switch {
	case o == nil:
		return nil, 0
	case !o.stopsHost() || o.status == event.Failed && x.frame.rescued || o.answer >= x.Retry.Count:
		return o, o.try
	case x.Retry.SkipFailed && !o.hasItems:
		skipped := skipOutcome(skippedByOperator)
		x.record(key, skipped, o.try)
		return skipped, o.try
	case o.status == event.Unknown && !x.Retry.SkipFailed && !x.Retry.RetryUnknown:
		return o, o.try
	case o.status == event.Unreachable:
		// The command may have started before the link was lost. The same receipt collects it.
		return nil, o.try
	}
	return nil, o.try + 1
}

func (x *execution) record(key string, o *outcome, try int) {
	o.try, o.answer = try, x.Retry.Count
	x.journal.Put(recordOutcome+key, o.encode(x.task.Register != "" || key != x.key))
}

// skipQuickly settles, without a goroutine or a connection, a task whose conditions are false.
func (x *execution) skipQuickly() bool {
	if len(x.task.Scope.When) == 0 || x.task.Loop != nil {
		return false
	}
	refused := x.admit()
	if x.ctx.Err() != nil || refused == nil {
		return false
	}
	x.conclude(x.key, refused, x.try)
	if x.outcome = refused; refused.status != event.Skipped {
		x.reporter.emit(x.resultEvent(event.HostResult, refused))
	}
	return refused.status == event.Skipped
}

// admit returns nil if the task's conditions hold, and otherwise a skip or a failure.
func (x *execution) admit() *outcome {
	when := x.task.Scope.When
	if x.admitted || len(when) == 0 {
		return nil
	}
	// Under the free strategy a condition may see other hosts further along than it first did.
	if _, begun := x.journal.Get(recordBegun + x.step); !begun {
		for _, condition := range when {
			holds, err := x.condition(condition.Value, condition.Pos)
			if err != nil {
				return failureOutcome(err)
			}
			if !holds {
				return x.conditionFalse(condition)
			}
		}
		if x.free && x.sawOtherHosts {
			x.journal.PutGuarded(recordBegun+x.step, nil)
		}
	}
	x.admitted = true
	return nil
}

func (x *execution) conditionFalse(condition playbook.Condition) *outcome {
	if x.task.Register == "" && x.task.Loop == nil {
		return &outcome{status: event.Skipped}
	}
	o := skipOutcome("Conditional result was False")
	o.result.Set("false_condition", condition.AsWritten())
	return o
}

func (x *execution) run() {
	start := time.Now()
	var o *outcome
	if x.task.Loop != nil {
		o = x.loop()
	} else {
		o, x.try = x.perform(x.key, x.try)
	}
	if o == nil || x.ctx.Err() != nil {
		return
	}
	x.conclude(x.key, o, x.try)
	x.outcome = o
	if !o.succeeded() || !x.task.Is("meta", "include_tasks", "include_role") {
		e := x.resultEvent(event.HostResult, o)
		e.Seconds = time.Since(start).Seconds()
		x.reporter.emit(e)
	}
}

// perform runs a task or item if its conditions hold, and returns the try that it ended on. The
// operator's answer also covers a command of an earlier turn that only now proves to be in doubt.
func (x *execution) perform(key string, try int) (*outcome, int) {
	if refused := x.admit(); refused != nil {
		return refused, try
	}
	o := x.attempts()
	switch {
	case o == nil || !o.leftByEarlier || !x.newAnswer || x.ctx.Err() != nil:
	case x.Retry.SkipFailed:
		return skipOutcome(skippedByOperator), try
	case x.Retry.RetryUnknown:
		// After a crash, the next try's receipts are found by way of this record.
		o.try, o.answer = try, x.Retry.Count-1
		x.journal.PutGuarded(recordOutcome+key, o.encode(true))
		x.enter(key, try+1)
		return x.perform(key, try+1)
	}
	return o, try
}

const skippedByOperator = "Skipped by the operator after it failed"

// conclude settles whether a failure is ignored, and records the outcome.
func (x *execution) conclude(key string, o *outcome, try int) {
	x.judge(o)
	x.record(key, o, try)
}

func (x *execution) judge(o *outcome) {
	if o.hasItems || o.status == event.Skipped && x.task.Loop == nil {
		return
	}
	o.noLog = x.noLog()
	k, settings := x.keywords(), &x.task.Scope.Settings
	switch o.status {
	case event.Failed:
		o.ignored = !o.unloadable && k.boolean("ignore_errors", settings[playbook.IgnoreErrors], false)
	case event.Unreachable:
		o.ignored = k.boolean("ignore_unreachable", settings[playbook.IgnoreUnreachable], false)
	}
	if k.err != nil {
		x.reporter.warn(x.host.name, k.err.Error())
	}
}

// noLog errs on the side of silence.
func (x *execution) noLog() bool {
	k := x.keywords()
	return k.boolean("no_log", x.task.Scope.Settings[playbook.NoLog], false) || k.err != nil
}

// all evaluates a list of conditions up to the first false one.
func (x *execution) all(conditions []playbook.Condition) (bool, error) {
	for _, condition := range conditions {
		if holds, err := x.condition(condition.Value, condition.Pos); !holds || err != nil {
			return false, err
		}
	}
	return true, nil
}
