package engine

import (
	"slices"

	"kk.dev/kk/internal/playbook"
	"kk.dev/kk/internal/suggest"
	"kk.dev/kk/internal/value"
)

// flush runs the handlers that are due, in the order in which they are defined.
func (b *batch) flush(f frame, hosts []*hostState) error {
	hosts = keep(hosts, func(h *hostState) bool { return h.active() && len(h.notified)+len(h.due) > 0 })
	if len(hosts) == 0 {
		return nil
	}
	repeats := map[string]int{}
	for _, handler := range slices.Concat(b.handlers...) {
		// The list depends on which roles were included, so a place in it would be no lasting key.
		identity := handler.Pos.String()
		if role := handler.Scope.Role; role != nil {
			identity += role.Identity
		}
		repeats[identity]++

		due := keep(hosts, func(h *hostState) bool { return h.active() && b.takeDue(h, handler) })
		if len(due) > 0 {
			if err := b.task(f.child(identity, repeats[identity]), handler, due); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *batch) takeDue(h *hostState, handler *playbook.Task) bool {
	for notification := range h.notified {
		for _, notified := range b.handlersFor(notification) {
			h.due[notified] = true
		}
	}
	clear(h.notified)
	defer delete(h.due, handler)
	return h.due[handler]
}

func (b *batch) notify(h *hostState, task *playbook.Task, notifications []string) error {
	for _, notification := range notifications {
		if len(b.handlersFor(notification)) == 0 {
			var known []string
			for _, handler := range slices.Concat(b.handlers...) {
				known = append(append(known, b.handlerName(handler)), handler.Listen...)
			}
			return mistake{value.Errorf(task.Pos, "there is no handler %q%s", notification, suggest.Hint(notification, known)), ExitError}
		}
		h.notified[notification] = true
	}
	return nil
}

// handlersFor returns the handler of that name from the last role or play to define one, and those that listen.
func (b *batch) handlersFor(notification string) []*playbook.Task {
	var found []*playbook.Task
	named, listening := false, map[string]bool{}
	for _, group := range slices.Backward(b.handlers) {
		for _, handler := range group {
			name := b.handlerName(handler)
			if !named && name != "" && answersTo(handler, name, notification) {
				found, named = append(found, handler), true
			}
			if slices.Contains(handler.Listen, notification) && (name == "" || !listening[name]) {
				found, listening[name] = append(found, handler), true
			}
		}
	}
	return found
}

func answersTo(handler *playbook.Task, name, notification string) bool {
	role := handler.Scope.Role
	return notification == name || role != nil && (notification == role.Name+" : "+name || notification == role.ShortName()+" : "+name)
}

func (b *batch) handlerName(handler *playbook.Task) string {
	name, ok := b.handlerNames[handler]
	if !ok && handler.Name != nil {
		rendered, err := b.evaluator(nil, handler, childKey(b.key, handler.Pos)).env.Resolve(handler.Name)
		if err == nil {
			name = value.String(rendered)
		} else if len(handler.Listen) == 0 {
			b.reporter.warn("", "a handler cannot be notified, as its name cannot be rendered without a host: "+err.Error())
		}
		b.handlerNames[handler] = name
	}
	return name
}
