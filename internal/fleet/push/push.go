// Package push syncs members from a machine that reaches both them and their hub.
package push

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"kk.dev/kk/internal/clock"
	"kk.dev/kk/internal/fleet"
	"kk.dev/kk/internal/fleet/hub"
	"kk.dev/kk/internal/fleet/overview"
	"kk.dev/kk/internal/fleet/site"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

// Pause is the wait between two syncs of a member that is waited for.
const Pause = time.Second

// Target is a member, and the way to it.
type Target struct {
	Member *v1alpha1.Member
	Site   *site.Site
}

// Find tells by its cluster id which of a set's members a cluster is.
func Find(members []v1alpha1.Member, set string, at *site.Site) (Target, error) {
	switch i := slices.IndexFunc(members, func(m v1alpha1.Member) bool { return m.Spec.ClusterID == at.ClusterID }); {
	case i < 0:
		return Target{}, fmt.Errorf("its cluster is no member of the set %s; `kk fleet join` makes it one", set)
	case members[i].Spec.Carrier == v1alpha1.CarrierAgent:
		return Target{}, fmt.Errorf("member %s has the carrier Agent, which syncs by itself; `kk fleet status` shows how far it is", members[i].Name)
	case members[i].Spec.Carrier != v1alpha1.CarrierPush:
		return Target{}, fmt.Errorf("member %s has the carrier File; `kk fleet export %[1]s` writes what it is to have", members[i].Name)
	default:
		return Target{&members[i], at}, nil
	}
}

// Sync makes one.
func (t Target) Sync(ctx context.Context, api client.Client) error {
	return t.Site.Alone(ctx, func(ctx context.Context) error {
		_, err := t.Site.SyncWith(ctx, fleet.Link{Hub: api, Namespace: fleet.Namespace(fleet.Identity(t.Member))})
		return err
	})
}

// All syncs members, by name, until none can be given anything, and for up to patience while a Placement rolls on them.
// It says what it waits for, whenever that changes. The set is returned as it was last seen, if the hub answered to the end.
func All(ctx context.Context, h *hub.Hub, set string, targets map[string]Target, patience time.Duration, say func(string)) (*overview.Set, error) {
	if err := h.Settle(ctx, set); err != nil {
		return nil, err
	}
	r := rounds{api: h.API, targets: maps.Clone(targets), reached: map[string]bool{}, failed: map[string]error{}}
	for deadline, due := time.Now().Add(patience), r.names(); ; {
		r.sync(ctx, due)
		if err := h.Settle(ctx, set); err != nil {
			return nil, r.failures(err)
		}
		seen, err := overview.Read(ctx, h.API, set)
		if err != nil {
			return nil, r.failures(err)
		}
		answering := slices.DeleteFunc(r.names(), func(name string) bool { return r.failed[name] != nil })
		if due = seen.Unanswered(answering); len(due) > 0 {
			continue
		}
		awaited := seen.Rolling(r.names())
		if len(awaited) == 0 || time.Now().After(deadline) {
			if len(awaited) > 0 && patience > 0 {
				err = fmt.Errorf("the roll has not ended within %s; the same command goes on from here", patience)
			}
			return seen, r.failures(err, seen.Failures(answering))
		}
		r.tell(awaited, say)
		if due = r.names(); clock.Sleep(ctx, Pause) != nil {
			return nil, r.failures(ctx.Err())
		}
	}
}

// rounds remembers how each member's last sync went, and what was last waited for.
type rounds struct {
	api     client.Client
	targets map[string]Target
	reached map[string]bool
	failed  map[string]error
	awaited []string
}

func (r *rounds) names() []string { return slices.Sorted(maps.Keys(r.targets)) }

// sync drops a member whose first sync fails. One that fails later stays, as its own upgrade takes its API away for a while.
func (r *rounds) sync(ctx context.Context, due []string) {
	for _, name := range due {
		delete(r.failed, name)
		switch err := r.targets[name].Sync(ctx, r.api); {
		case err == nil:
			r.reached[name] = true
		case errors.Is(err, fleet.ErrRemoved):
			delete(r.targets, name)
		default:
			if r.failed[name] = fmt.Errorf("member %s: %w", name, err); !r.reached[name] {
				delete(r.targets, name)
			}
		}
	}
}

// tell says only what is new.
func (r *rounds) tell(awaited []string, say func(string)) {
	for _, line := range awaited {
		if !slices.Contains(r.awaited, line) {
			say(line)
		}
	}
	r.awaited = awaited
}

func (r *rounds) failures(more ...error) error {
	var all []error
	for _, name := range slices.Sorted(maps.Keys(r.failed)) {
		all = append(all, r.failed[name])
	}
	return errors.Join(append(all, more...)...)
}
