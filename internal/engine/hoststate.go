package engine

import (
	"strings"
	"sync"

	"kk.dev/kk/internal/event"
	"kk.dev/kk/internal/playbook"
	"kk.dev/kk/internal/value"
)

// hostState is what a run knows of one inventory host.
type hostState struct {
	name string
	hostVars

	// The rest belongs to whoever holds run.flow.
	stats event.Stats
	// reported is the data of the host's last set_stats.
	reported *value.Map
	// failed hosts run only rescue and always sections, and unreachable ones nothing.
	failed, unreachable bool
	// failure is the result that no rescue section took.
	failure *event.Event
	// detour names that failure. It goes into the keys of the always sections and forced
	// handlers that follow it, so that they run again after the failed task is retried.
	detour string
	playProgress
}

// playProgress starts afresh in each play.
type playProgress struct {
	ended    bool
	leftRole *playbook.Role
	// notified holds names and topics until a flush turns them into due handlers.
	notified map[string]bool
	due      map[*playbook.Task]bool
	// rolesRun and rolesDone are by Role.Identity: some task ran; the role ended after that.
	rolesRun, rolesDone map[string]bool
}

func newPlayProgress() playProgress {
	return playProgress{notified: map[string]bool{}, due: map[*playbook.Task]bool{}, rolesRun: map[string]bool{}, rolesDone: map[string]bool{}}
}

func (r *run) host(name string) *hostState {
	h, ok := r.hosts.Load(name)
	if !ok {
		h, _ = r.hosts.LoadOrStore(name, &hostState{name: name, stats: event.Stats{Host: name}})
	}
	return h.(*hostState)
}

// present reports whether the host is still in the play, failed or not.
func (h *hostState) present() bool { return !h.unreachable && !h.ended && h.leftRole == nil }

func (h *hostState) active() bool { return h.present() && !h.failed }

func (h *hostState) isFailed() bool { return h.failed }

// lost reports whether the host has failed beyond rescue.
func (h *hostState) lost() bool { return h.unreachable || h.detour != "" }

func keep(hosts []*hostState, wanted func(*hostState) bool) []*hostState {
	kept := make([]*hostState, 0, len(hosts))
	for _, h := range hosts {
		if wanted(h) {
			kept = append(kept, h)
		}
	}
	return kept
}

func names(hosts []*hostState) []string {
	list := make([]string, len(hosts))
	for i, h := range hosts {
		list[i] = h.name
	}
	return list
}

// layer is one of a host's own layers of variables.
type layer int

const (
	gatheredLayer layer = iota
	includedLayer
	setLayer
)

// hostVars are the variables that a host gains during the run. Other hosts read them too.
type hostVars struct {
	mu     sync.RWMutex
	layers [3]value.Map
	// facts is ansible_facts. It is replaced, never changed.
	facts   *value.Map
	version int
}

func (v *hostVars) get(l layer, name string) (value.Value, bool) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	if l == gatheredLayer && name == "ansible_facts" {
		if v.facts == nil {
			return value.NewMap(), true
		}
		return v.facts, true
	}
	return v.layers[l].Get(name)
}

func (v *hostVars) keys() []string {
	v.mu.RLock()
	defer v.mu.RUnlock()
	keys := []string{"ansible_facts"}
	for i := range v.layers {
		keys = append(keys, v.layers[i].Names()...)
	}
	return keys
}

func (v *hostVars) currentVersion() int {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.version
}

func (v *hostVars) set(l layer, vars *value.Map) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.layers[l].Update(vars)
	if l == gatheredLayer {
		v.facts = withFacts(v.facts, vars)
	}
	v.version++
}

func (v *hostVars) clearFacts() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.layers[gatheredLayer], v.facts = value.Map{}, nil
	v.version++
}

// withFacts returns ansible_facts with gathered added, under names without their prefix.
func withFacts(facts, gathered *value.Map) *value.Map {
	facts = facts.Clone()
	for _, name := range gathered.Names() {
		short := name
		if name != "ansible_local" {
			short = strings.TrimPrefix(name, "ansible_")
		}
		facts.Set(short, gathered.At(name))
	}
	return facts
}
