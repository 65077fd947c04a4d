package engine

import (
	"slices"

	"kk.dev/kk/internal/event"
	"kk.dev/kk/internal/jinja"
	"kk.dev/kk/internal/lookup"
	"kk.dev/kk/internal/module/control"
	"kk.dev/kk/internal/value"
	"kk.dev/kk/internal/valuecodec"
)

// loopControl is loop_control, rendered.
type loopControl struct {
	itemVar, indexVar  string
	pause              float64
	extended, allItems bool
}

func (x *execution) loop() *outcome {
	spec := x.task.Loop
	items, err := x.loopItems()
	if err != nil {
		// `when: xs is defined` may guard `loop: "{{ xs }}"`, and any condition a lookup that kk lacks.
		if jinja.IsUndefined(err) || spec.Lookup != "" && !slices.Contains(lookup.Names(), spec.Lookup) {
			if refused := x.admit(); refused != nil && refused.status == event.Skipped {
				return refused
			}
		}
		return failureOutcome(err)
	}
	if len(items) == 0 {
		return &outcome{status: event.Skipped, result: value.NewMap(
			"changed", false, "skipped", true, "skipped_reason", "No items in the list", "results", value.List{})}
	}
	k := x.keywords()
	c := loopControl{
		itemVar: k.text("loop_var", spec.Var, "item"), indexVar: k.text("index_var", spec.IndexVar, ""), pause: k.number("pause", spec.Pause, 0),
		extended: k.boolean("extended", spec.Extended, false), allItems: k.boolean("extended_allitems", spec.AllItems, true),
	}
	if k.err != nil {
		return failureOutcome(k.err)
	}

	var outcomes []*outcome
	repeats := map[string]int{}
	for i, item := range items {
		// An item is known by its value, as a retry may find the list changed.
		same := string(valuecodec.Encode(item))
		key := childKey(x.key, same, repeats[same])
		repeats[same]++
		pause := c.pause
		if i == 0 {
			pause = 0
		}
		o, last := x.item(key, c.vars(items, i), c.itemVar, pause)
		if o == nil {
			return nil
		}
		if outcomes = append(outcomes, o); last {
			break
		}
	}
	return summarize(outcomes)
}

func (x *execution) loopItems() (value.List, error) {
	spec := x.task.Loop
	items, err := x.loopTerms()
	if err != nil {
		return nil, err
	}
	if spec.Lookup != "" {
		terms, isList := items.(value.List)
		if !isList {
			terms = value.List{items}
		}
		found, err := x.loopLookup(spec.Lookup, terms)
		if err != nil {
			return nil, value.Errorf(spec.Pos, "with_%s: %w", spec.Lookup, err)
		}
		return found, nil
	}
	if list, ok := items.(value.List); ok {
		return list, nil
	}
	return nil, value.Errorf(spec.Pos, "`loop` needs a list, not %s; for a mapping use dict2items", value.Repr(items))
}

func (x *execution) loopTerms() (value.Value, error) {
	if spec := x.task.Loop; lookup.Lenient(spec.Lookup) {
		return x.env.ResolveDefined(spec.Items)
	}
	return x.env.Resolve(x.task.Loop.Items)
}

func (c loopControl) vars(items value.List, i int) *value.Map {
	vars := value.NewMap(c.itemVar, items[i], "ansible_loop_var", c.itemVar)
	if c.indexVar != "" {
		vars.Update(value.NewMap(c.indexVar, i, "ansible_index_var", c.indexVar))
	}
	if c.extended {
		n := len(items)
		about := value.NewMap("index", i+1, "index0", i, "first", i == 0, "last", i == n-1, "length", n, "revindex", n-i, "revindex0", n-i-1)
		if c.allItems {
			about.Set("allitems", items)
		}
		if i < n-1 {
			about.Set("nextitem", items[i+1])
		}
		if i > 0 {
			about.Set("previtem", items[i-1])
		}
		vars.Set("ansible_loop", about)
	}
	return vars
}

// item runs one turn of a loop, and reports whether it is the last.
func (x *execution) item(key string, vars *value.Map, itemVar string, pause float64) (o *outcome, last bool) {
	x.locals.Update(vars)
	o, try := x.standing(key)
	x.enter(key, try)
	if o == nil {
		if x.interruption() != nil || pause > 0 && !x.sleep(pause) {
			return nil, true
		}
		x.admitted = false
		if o, try = x.perform(key, try); o == nil || x.ctx.Err() != nil {
			return nil, true
		}
		x.concludeItem(key, o, try, vars, itemVar)
	}
	o.result = o.result.Clone()
	o.result.Update(vars)
	x.see(o)

	if o.stopsHost() && o.status != event.Failed {
		return o, true
	}
	if breakWhen := x.task.Loop.BreakWhen; len(breakWhen) > 0 {
		x.enter(key+"/break", try)
		stop, err := x.all(breakWhen)
		if err != nil {
			o = failureOutcome(err)
			x.judge(o)
		}
		return o, stop || err != nil
	}
	return o, false
}

func (x *execution) concludeItem(key string, o *outcome, try int, vars *value.Map, itemVar string) {
	label := vars.At(itemVar)
	if raw := x.task.Loop.Label; raw != nil {
		var err error
		if label, err = x.env.Resolve(raw); err != nil {
			label = vars.At(itemVar)
			if o.succeeded() {
				o.status = event.Failed
				o.result.Update(value.NewMap("failed", true, "msg", "loop_control's label: "+err.Error()))
			}
		}
	}
	o.label = value.String(label)
	for _, e := range o.effects {
		if e.kind == control.IncludeTasks || e.kind == control.IncludeRole {
			e.data.Set("loop", vars)
		}
	}
	x.judge(o)
	// What touches no host can be worked out again, and a fact that grows with each item would fill the journal.
	if o.stopsHost() || !x.task.Is("set_fact", "debug", "assert") {
		x.record(key, o, try)
	}
	if !o.succeeded() || !x.task.Is("include_tasks", "include_role") {
		x.reporter.emit(x.resultEvent(event.ItemResult, o))
	}
}

// severity orders statuses by which of them a loop as a whole takes.
var severity = []event.Status{event.Skipped, event.OK, event.Changed, event.Failed, event.Unreachable, event.Unknown}

func summarize(items []*outcome) *outcome {
	total := &outcome{status: event.Skipped, hasItems: true}
	stops := slices.ContainsFunc(items, (*outcome).stopsHost)
	results := make(value.List, len(items))
	for i, o := range items {
		results[i] = o.result
		if slices.Index(severity, o.status) > slices.Index(severity, total.status) && (!stops || !o.ignored) {
			total.status, total.ignored = o.status, o.ignored
		}
		total.changed, total.noLog = total.changed || o.changed, total.noLog || o.noLog
		total.notify = append(total.notify, o.notify...)
		for _, e := range o.effects {
			total.addEffect(e)
		}
	}
	total.notify = slices.Compact(slices.Sorted(slices.Values(total.notify)))
	total.result = value.NewMap("results", results, "skipped", total.status == event.Skipped, "msg", "All items completed", "changed", total.changed)
	if slices.ContainsFunc(items, func(o *outcome) bool { return o.result.At("failed") == true }) {
		total.result.Update(value.NewMap("failed", true, "msg", "One or more items failed"))
	}
	switch total.status {
	case event.Skipped:
		total.result.Set("msg", "All items skipped")
	case event.Unreachable, event.Unknown:
		total.result.Update(value.NewMap("unreachable", true, "msg", items[len(items)-1].result.At("msg")))
	}
	return total
}

// addEffect merges variables into the effect before, where that is of the same kind.
func (o *outcome) addEffect(e effect) {
	if _, sets := effectLayers[e.kind]; sets {
		if n := len(o.effects) - 1; n >= 0 && o.effects[n].kind == e.kind && o.effects[n].host == e.host {
			o.effects[n].data.Update(e.data)
			return
		}
		e.data = e.data.Clone()
	}
	o.effects = append(o.effects, e)
}
