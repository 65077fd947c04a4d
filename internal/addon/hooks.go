package addon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	helm "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/rand"
)

// hooksFor returns an event's hooks in the order in which they run.
func hooksFor(release *helm.Release, event helm.HookEvent) []*helm.Hook {
	hooks := slices.DeleteFunc(slices.Clone(release.Hooks), func(hook *helm.Hook) bool { return !slices.Contains(hook.Events, event) })
	slices.SortStableFunc(hooks, func(a, b *helm.Hook) int {
		return cmp.Or(cmp.Compare(a.Weight, b.Weight), cmp.Compare(a.Name, b.Name))
	})
	return hooks
}

func runningHooks(event helm.HookEvent) string { return "Running " + event.String() + " hooks" }

// runHooks runs an event's hooks one by one. The release notes each step, so that after a kill a hook that
// has succeeded is not run again, and one that is running is waited for.
func (in *installation) runHooks(ctx context.Context, release storedRelease, event helm.HookEvent) error {
	hooks := hooksFor(release.Release, event)
	if len(hooks) == 0 {
		return nil
	}
	// A failure has cleaned up the hooks before it, which it may need.
	failed := slices.ContainsFunc(hooks, func(hook *helm.Hook) bool { return hook.LastRun.Phase == helm.HookPhaseFailed })
	if failed || release.Info.Description != runningHooks(event) {
		release.Info.Description = runningHooks(event)
		for _, hook := range hooks {
			hook.LastRun = helm.HookExecution{}
		}
	}
	for i, hook := range hooks {
		if hook.LastRun.Phase == helm.HookPhaseSucceeded {
			continue
		}
		if err := in.runHook(ctx, release, hook); err != nil {
			err = fmt.Errorf("%s hook: %w", event, err)
			if errors.Is(ctx.Err(), context.Canceled) {
				return err
			}
			ctx, cancel := withTimeout(context.WithoutCancel(ctx), 10*time.Second)
			defer cancel()
			hook.LastRun.Phase, hook.LastRun.CompletedAt = helm.HookPhaseFailed, time.Now()
			return errors.Join(err, in.saveRelease(ctx, release),
				in.cleanHooks(ctx, hooks[i:i+1], helm.HookFailed), in.cleanHooks(ctx, hooks[:i], helm.HookSucceeded))
		}
	}
	return in.cleanHooks(ctx, hooks, helm.HookSucceeded)
}

func (in *installation) runHook(ctx context.Context, release storedRelease, hook *helm.Hook) error {
	resumed := hook.LastRun.Phase == helm.HookPhaseRunning
	objects, err := hookObjects(hook)
	if err != nil {
		return err
	}
	if !resumed {
		// A finished Job or Pod would pass for this run's, whatever the policy.
		replace := len(hook.DeletePolicies) == 0 || slices.Contains(hook.DeletePolicies, helm.HookBeforeHookCreation)
		old := slices.DeleteFunc(refs(objects, in.Release), func(r ref) bool { return r.holdsData() || !replace && !r.runsOnce() })
		if err := in.deleteAll(ctx, old); err != nil {
			return err
		}
		if err := in.await(ctx, old, gone); err != nil {
			return err
		}
		hook.LastRun = helm.HookExecution{StartedAt: time.Now(), Phase: helm.HookPhaseRunning}
		if err := in.saveRelease(ctx, release); err != nil {
			return err
		}
	}
	var made []ref
	for _, o := range objects {
		r, err := in.write(ctx, o, in.Release, func(object, *unstructured.Unstructured) error { return nil })
		if err != nil {
			return err
		}
		made = append(made, r)
	}
	if err := in.await(ctx, made, finished); err != nil {
		return err
	}
	hook.LastRun.Phase, hook.LastRun.CompletedAt = helm.HookPhaseSucceeded, time.Now()
	return in.saveRelease(ctx, release)
}

// hookObjects names a hook that has only a generateName, and keeps the name for cleaning up.
func hookObjects(hook *helm.Hook) ([]object, error) {
	objects, err := parseRendered(hook.Path, hook.Manifest)
	for _, o := range objects {
		if o.GetName() == "" {
			hook.Name = cmp.Or(hook.Name, o.GetGenerateName()+rand.String(5))
			o.SetName(hook.Name)
		}
	}
	return objects, err
}

// cleanHooks deletes those of hooks that have a policy, last first.
func (in *installation) cleanHooks(ctx context.Context, hooks []*helm.Hook, policy helm.HookDeletePolicy) error {
	for _, hook := range slices.Backward(hooks) {
		if !slices.Contains(hook.DeletePolicies, policy) {
			continue
		}
		objects, err := hookObjects(hook)
		if err != nil {
			return err
		}
		if err := in.deleteAll(ctx, slices.DeleteFunc(refs(objects, in.Release), ref.holdsData)); err != nil {
			return err
		}
	}
	return nil
}

func (c *cluster) deleteAll(ctx context.Context, objects []ref) error {
	for _, r := range objects {
		err := retry(ctx, func() error {
			client, live, err := c.find(ctx, r)
			if live == nil {
				return err
			}
			return remove(ctx, client, live)
		})
		if err != nil {
			return fmt.Errorf("deleting %s: %w", r, err)
		}
	}
	return nil
}

// finished judges a hook's object. As in Helm, only Jobs, Pods and CRDs are waited for.
func finished(_ context.Context, r ref, live *unstructured.Unstructured, _ time.Duration) (state, error) {
	if live == nil && r.groupKind() == kindPod {
		return state{reason: "it was deleted before it finished", failed: true}, nil
	}
	if live == nil || !r.runsOnce() && r.groupKind() != kindCRD {
		return state{}, nil
	}
	own := ownState(r, live)
	if r.groupKind() == kindPod && !own.failed && nested[string](live.Object, "status", "phase") != "Succeeded" {
		return waiting("it has not finished"), nil
	}
	return own, nil
}
