package apiserver

import (
	"context"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
)

func deletingWith(o object, finalizer string) bool {
	return o.GetDeletionTimestamp() != nil && slices.Contains(o.GetFinalizers(), finalizer)
}

func awaitsCollector(o object) bool {
	return deletingWith(o, metav1.FinalizerOrphanDependents) || deletingWith(o, metav1.FinalizerDeleteDependents) || needsEmptying(o)
}

// sweep does what can be done now about an object's deletion. found is nil if the object is gone.
func (c *collector) sweep(ctx context.Context, i identity, found object) error {
	switch {
	case found == nil:
		return i.eachDependent(ctx, func(r *resource, dependent object) error { return c.abandon(ctx, i, false, r, dependent) })
	case deletingWith(found, metav1.FinalizerOrphanDependents):
		c.awaitWrites()
		err := i.eachDependent(ctx, func(r *resource, dependent object) error { return disown(ctx, i, r, dependent) })
		if err != nil {
			return err
		}
		return removeFinalizer(ctx, i.resource, found, metav1.FinalizerOrphanDependents)
	case needsEmptying(found):
		c.awaitWrites()
		return c.server.emptyNamespace(ctx, found.(*corev1.Namespace))
	case deletingWith(found, metav1.FinalizerDeleteDependents):
		var blocked atomic.Bool
		err := i.eachDependent(ctx, func(r *resource, dependent object) error {
			if slices.ContainsFunc(dependent.GetOwnerReferences(), func(reference metav1.OwnerReference) bool {
				return reference.UID == i.uid && ptr.Deref(reference.BlockOwnerDeletion, false)
			}) {
				blocked.Store(true)
			}
			return c.abandon(ctx, i, true, r, dependent)
		})
		if err != nil || blocked.Load() {
			// Each change to a dependent brings another sweep.
			return err
		}
		return removeFinalizer(ctx, i.resource, found, metav1.FinalizerDeleteDependents)
	}
	return nil
}

// awaitWrites returns when the writes that are under way have been committed.
func (c *collector) awaitWrites() {
	c.writes.Lock()
	defer c.writes.Unlock()
}

// abandon deletes a dependent whose owner is gone, or is waiting for it, unless another owner keeps it.
func (c *collector) abandon(ctx context.Context, owner identity, waiting bool, r *resource, dependent object) error {
	if dependent.GetDeletionTimestamp() != nil && !deletingWith(dependent, metav1.FinalizerDeleteDependents) {
		return nil
	}
	for _, reference := range dependent.GetOwnerReferences() {
		other, known := c.server.resolve(dependent.GetNamespace(), reference)
		if other == owner {
			continue
		}
		if !known {
			return disown(ctx, owner, r, dependent)
		}
		if found, err := other.get(ctx); err != nil {
			return err
		} else if found != nil && !deletingWith(found, metav1.FinalizerDeleteDependents) {
			return disown(ctx, owner, r, dependent)
		}
	}
	if dependent.GetDeletionTimestamp() != nil {
		return c.breakCycle(ctx, owner, r, dependent)
	}
	var policy *metav1.DeletionPropagation
	if isOwner, err := c.owners.has(ctx, r.identify(dependent)); err != nil {
		return err
	} else if isOwner && waiting {
		policy = ptr.To(metav1.DeletePropagationForeground)
	}
	return r.remove(ctx, dependent, policy)
}

// breakCycle frees an owner from a dependent that is, through other objects or none, waiting for that owner.
func (c *collector) breakCycle(ctx context.Context, owner identity, r *resource, dependent object) error {
	seen := map[identity]bool{}
	for queue := []identity{owner}; len(queue) > 0; queue = queue[1:] {
		if queue[0] == r.identify(dependent) {
			return disown(ctx, owner, r, dependent)
		}
		found, err := queue[0].get(ctx)
		if err != nil {
			return err
		}
		if !seen[queue[0]] && found != nil && deletingWith(found, metav1.FinalizerDeleteDependents) {
			seen[queue[0]] = true
			queue = append(queue, c.server.ownersOf(found)...)
		}
	}
	return nil
}

func disown(ctx context.Context, owner identity, r *resource, dependent object) error {
	return r.edit(ctx, dependent, func(o object) {
		kept := slices.DeleteFunc(o.GetOwnerReferences(), func(reference metav1.OwnerReference) bool {
			meant, _ := r.server.resolve(o.GetNamespace(), reference)
			return meant == owner
		})
		o.SetOwnerReferences(nilIfEmpty(kept))
	})
}

func removeFinalizer(ctx context.Context, r *resource, o object, finalizer string) error {
	return r.edit(ctx, o, func(o object) {
		o.SetFinalizers(nilIfEmpty(slices.DeleteFunc(o.GetFinalizers(), func(name string) bool { return name == finalizer })))
	})
}

// nilIfEmpty keeps an empty list out of a custom object's metadata.
func nilIfEmpty[T any](list []T) []T {
	if len(list) == 0 {
		return nil
	}
	return list
}

// eachObject visits the objects of every kind that match, several at once so that their writes share a sync.
func (s *Server) eachObject(ctx context.Context, namespace string, selector labels.Selector, visit func(*resource, object) error) error {
	for _, r := range s.resources {
		if r.kind.ViewOf != nil || namespace != "" && !r.kind.Namespaced {
			continue
		}
		err := r.eachPage(ctx, namespace, selector, func(page []object) error {
			var group errgroup.Group
			group.SetLimit(deleteWorkers)
			for _, o := range page {
				group.Go(func() error { return visit(r, o) })
			}
			return group.Wait()
		})
		if err != nil {
			return err
		}
	}
	return nil
}
