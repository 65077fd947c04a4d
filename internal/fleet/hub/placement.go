package hub

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"kk.dev/kk/internal/fleet/content"
	"kk.dev/kk/internal/kube"
	"kk.dev/kk/pkg/apis/v1alpha1"
	consts "kk.dev/kk/pkg/const"
)

// placing is one pass over a Placement.
type placing struct {
	hub *Hub
	*v1alpha1.Placement
	members []v1alpha1.Member
	// works are by namespace. They share their contents with the cache.
	works map[string]*v1alpha1.Work
	// hubStands is true once this pass has found that the hub is not being dismantled.
	hubStands bool
}

// Placement takes a Placement's roll as far as it can go now. It returns the time until a soak may have ended.
func (h *Hub) Placement(ctx context.Context, key client.ObjectKey) (time.Duration, error) {
	p := &placing{hub: h, Placement: &v1alpha1.Placement{}, works: map[string]*v1alpha1.Work{}}
	var works v1alpha1.WorkList
	err := h.Cache.List(ctx, &works, client.MatchingLabels{consts.FleetLabel: key.Namespace, consts.PlacementLabel: key.Name}, client.UnsafeDisableDeepCopy)
	if err != nil {
		return 0, err
	}
	for i := range works.Items {
		p.works[works.Items[i].Namespace] = &works.Items[i]
	}
	if p.members, err = h.members(ctx, key.Namespace); err != nil {
		return 0, err
	}
	// It is read last, and with no cache, so that it is no older than any Work: that would be rolled back.
	if err := h.API.Get(ctx, key, p.Placement); apierrors.IsNotFound(err) {
		return 0, p.dropOrphans(ctx)
	} else if err != nil {
		return 0, err
	}
	if p.DeletionTimestamp != nil {
		return 0, client.IgnoreNotFound(p.withdraw(ctx))
	}
	if controllerutil.AddFinalizer(p.Placement, consts.MemberFinalizer) {
		if err := h.API.Update(ctx, p.Placement); err != nil {
			return 0, err
		}
	}
	if err := p.number(ctx); err != nil {
		return 0, err
	}
	chosen, _, retireErr := p.retire(ctx, content.Chooser(p.Spec.Members))
	plan := planRoll(p.Placement, chosen, p.works, h.Now())
	errs := []error{retireErr}
	for _, start := range plan.starts {
		errs = append(errs, p.give(ctx, start))
	}
	return plan.again, errors.Join(append(errs, p.record(ctx, plan.status))...)
}

// number stores a new revision before any member gets it.
func (p *placing) number(ctx context.Context) error {
	digest := content.Digest(p.Spec.PlacementContent)
	if digest == p.Status.Digest {
		return nil
	}
	revision, err := content.Number(ctx, p.hub.API, p.Placement)
	if err != nil {
		return err
	}
	next := p.Status
	next.Revision, next.Digest, next.Stages, next.Phase, next.Message = revision, digest, nil, v1alpha1.PlacementProgressing, ""
	return p.record(ctx, next)
}

// record fails on a conflict: a stage that has passed for one revision must not be written into another's status.
func (p *placing) record(ctx context.Context, status v1alpha1.PlacementStatus) error {
	next := p.DeepCopy()
	next.Status = *status.DeepCopy()
	next.Status.ObservedGeneration, next.Status.Message = p.Generation, kube.Clip(status.Message, 4*maxMessage)
	setCondition(&next.Status.Conditions, p.Generation, v1alpha1.ConditionAvailable, kube.Truth(status.Phase == v1alpha1.PlacementAvailable), string(status.Phase), status.Message)
	if equality.Semantic.DeepEqual(next.Status, p.Status) {
		return nil
	}
	if err := p.hub.API.Status().Update(ctx, next); err != nil {
		return err
	}
	p.Placement = next
	return nil
}

func (p *placing) give(ctx context.Context, s start) error {
	work := p.works[s.member.Status.Namespace]
	spec := v1alpha1.WorkSpec{DeliveryPolicy: p.Spec.DeliveryPolicy, Revision: p.Status.Revision, Digest: s.share.Digest, Manifests: s.share.Manifests}
	if work != nil {
		return p.rewrite(ctx, work, func(w *v1alpha1.Work) { w.Spec = *spec.DeepCopy() })
	}
	work = &v1alpha1.Work{ObjectMeta: ownedBy(s.member, p.Name), Spec: *spec.DeepCopy()}
	work.Labels[consts.PlacementLabel], work.Finalizers = p.Name, []string{consts.MemberFinalizer}
	return p.hub.API.Create(ctx, work)
}

// rewrite fails on a conflict, since the change followed from the Work as it was read.
func (p *placing) rewrite(ctx context.Context, work *v1alpha1.Work, change func(*v1alpha1.Work)) error {
	next := work.DeepCopy()
	change(next)
	err := p.hub.API.Update(ctx, next)
	if err == nil {
		*work = *next
	}
	return err
}
