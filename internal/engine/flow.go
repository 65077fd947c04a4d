package engine

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"slices"

	"kk.dev/kk/internal/event"
	"kk.dev/kk/internal/module/control"
	"kk.dev/kk/internal/playbook"
	"kk.dev/kk/internal/value"
)

// frame is a place in the run.
type frame struct {
	// key depends only on the way here, and not on what ran before, so it stays the
	// same when a retry brings back hosts that had failed.
	key string
	// rescued is true where a rescue section would take a failure.
	rescued bool
}

func (f frame) child(parts ...any) frame {
	f.key = childKey(f.key, parts...)
	return f
}

// childKey is stored in journals and receipts: changing it strands every unfinished run.
func childKey(parent string, parts ...any) string {
	text := []byte(parent)
	for _, part := range parts {
		text = fmt.Append(append(text, 0), part)
	}
	sum := sha256.Sum256(text)
	return base64.RawURLEncoding.EncodeToString(sum[:12])
}

// tasks takes hosts through a list together, leaving behind those that drop out.
func (b *batch) tasks(f frame, tasks []*playbook.Task, hosts []*hostState) error {
	for i, task := range tasks {
		if hosts = keep(hosts, (*hostState).active); len(hosts) == 0 {
			return nil
		}
		var err error
		switch {
		case task.Body != nil:
			err = b.role(f.child(i, task.Pos), task, hosts)
		case task.Call == nil:
			err = b.block(f.child(i, task.Pos), task, hosts)
		case b.selects(task) && !b.beforeStart[task]:
			err = b.task(f.child(i, task.Pos), task, hosts)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *run) selects(task *playbook.Task) bool {
	return task.Handler || task.Selected(r.Options.Tags, r.Options.SkipTags)
}

func (b *batch) block(f frame, block *playbook.Task, hosts []*hostState) error {
	body := f.child("block")
	rescues := slices.ContainsFunc(playbook.Leaves(block.Rescue), b.selects)
	body.rescued = body.rescued || rescues
	if err := b.tasks(body, block.Block, hosts); err != nil {
		return err
	}
	if rescues {
		failed := keep(hosts, func(h *hostState) bool { return h.failed && h.present() && !b.tooManyFailed })
		for _, h := range failed {
			h.failed = false
		}
		b.shared = nil
		if err := b.tasks(f.child("rescue"), block.Rescue, failed); err != nil {
			return err
		}
	}
	return despiteFailure(hosts, func(hosts []*hostState) error { return b.tasks(f.child("always"), block.Always, hosts) })
}

// despiteFailure lets failed hosts through do, and leaves them failed.
func despiteFailure(hosts []*hostState, do func([]*hostState) error) error {
	failed := keep(hosts, (*hostState).isFailed)
	for _, h := range failed {
		h.failed = false
	}
	err := do(hosts)
	for _, h := range failed {
		h.failed = true
	}
	return err
}

func (b *batch) role(f frame, body *playbook.Task, hosts []*hostState) error {
	role := body.Body
	hosts = keep(hosts, func(h *hostState) bool { return role.AllowDuplicates || !h.rolesDone[role.Identity] })
	err := b.tasks(f, body.Block, hosts)
	for _, h := range hosts {
		if h.leftRole == role {
			h.leftRole = nil
		}
		if h.active() && h.rolesRun[role.Identity] {
			h.rolesDone[role.Identity] = true
		}
	}
	return err
}

// inclusion is one file or role, with one loop item, and the hosts that asked for it.
type inclusion struct {
	key    string
	effect effect
	hosts  []*hostState
}

// include runs what an include named, in the order in which hosts first asked for it.
func (b *batch) include(f frame, task *playbook.Task, done []*execution) error {
	var inclusions []*inclusion
	byKey := map[string]*inclusion{}
	for _, x := range done {
		repeats := map[string]int{}
		for _, e := range x.outcome.effects {
			same := value.Repr(e.data)
			key := childKey(f.key, same, repeats[same])
			repeats[same]++
			if byKey[key] == nil {
				byKey[key] = &inclusion{key: key, effect: e}
				inclusions = append(inclusions, byKey[key])
			}
			byKey[key].hosts = append(byKey[key].hosts, x.host)
		}
	}
	live := slices.ContainsFunc(done, func(x *execution) bool { return !x.outcome.recalled })
	loaded := make([]*playbook.Included, len(inclusions))
	for i, in := range inclusions {
		var include playbook.Include
		include.Vars, _ = in.effect.data.At("loop").(*value.Map)
		if in.effect.kind == control.IncludeRole {
			include.Role = control.RoleUseOf(in.effect.data)
		} else {
			include.File = value.String(in.effect.data.At("file"))
		}
		var err error
		if loaded[i], err = b.loader.Include(b.ctx, task, include); err != nil {
			return mistake{err, ExitInvalid}
		}
		b.roles, b.handlers, b.shared = append(b.roles, loaded[i].Roles...), append(b.handlers, loaded[i].Handlers...), nil
		for _, h := range in.hosts {
			h.stats.OK++
		}
		if live {
			b.reporter.emit(event.Event{Type: event.Included, Source: task.Pos.String(), Text: include.File + include.Role.Name, Hosts: names(in.hosts)})
		}
	}
	for i, in := range inclusions {
		if err := b.tasks(frame{key: in.key, rescued: f.rescued}, loaded[i].Tasks, in.hosts); err != nil {
			return err
		}
	}
	return nil
}

// meta does what a meta task asked for on the hosts whose condition held.
func (b *batch) meta(f frame, task *playbook.Task, done []*execution) error {
	var flushing []*hostState
	for _, x := range done {
		for _, e := range x.outcome.effects {
			switch action := e.data.At("action"); action {
			case "flush_handlers":
				flushing = append(flushing, x.host)
			case "end_host":
				b.end(x.host)
			case "end_role":
				if x.host.leftRole = task.Scope.Role; task.Scope.Role == nil || task.Handler {
					return mistake{value.Errorf(task.Pos, "end_role is for the tasks of a role"), ExitInvalid}
				}
			case "end_batch", "end_play":
				b.end(b.hosts...)
				b.endedPlay = action == "end_play"
			case "clear_facts":
				for _, h := range b.hosts {
					h.clearFacts()
				}
			case "clear_host_errors":
				// The hosts come back with the next play.
				for _, h := range keep(b.playRun.hosts, (*hostState).lost) {
					h.failed, h.unreachable, h.failure, h.detour, h.ended = false, false, nil, "", true
				}
			}
		}
	}
	b.shared = nil
	return b.flush(f.child("flush"), flushing)
}

func (b *batch) end(hosts ...*hostState) {
	for _, h := range hosts {
		h.ended = true
	}
}
