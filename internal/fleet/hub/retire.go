package hub

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"kk.dev/kk/internal/kube"
	"kk.dev/kk/internal/suggest"
	"kk.dev/kk/pkg/apis/v1alpha1"
	consts "kk.dev/kk/pkg/const"
)

// retire deletes the Works of the members that are not chosen, and gives the others' the present policy.
// It returns those that are chosen, and the names of those that have yet to answer a deletion.
func (p *placing) retire(ctx context.Context, chooses func(*v1alpha1.Member) bool) (chosen []*v1alpha1.Member, awaited []string, _ error) {
	var errs []error
	// A choice of nobody is more likely a slip than a wish to empty the fleet.
	holds := p.DeletionTimestamp == nil && (p.Spec.Paused || !slices.ContainsFunc(p.members, func(m v1alpha1.Member) bool { return staying(&m) && chooses(&m) }))
	for i := range p.members {
		m := &p.members[i]
		if !staying(m) {
			continue
		}
		work, stays := p.works[m.Status.Namespace], chooses(m)
		if stays {
			chosen = append(chosen, m)
		}
		switch {
		case work == nil:
		case work.DeletionTimestamp != nil && work.Status.Removed:
			errs = append(errs, p.hub.releaseWork(ctx, work))
			delete(p.works, work.Namespace)
		case work.DeletionTimestamp != nil:
			errs, awaited = append(errs, p.remove(ctx, work)), append(awaited, m.Name)
		case !stays && !holds:
			// The cache may lack a label that was set just before the choice changed.
			fresh := &v1alpha1.Member{}
			err := p.hub.API.Get(ctx, client.ObjectKeyFromObject(m), fresh)
			if err == nil && staying(fresh) && !chooses(fresh) {
				err = p.remove(ctx, work)
			}
			errs, awaited = append(errs, client.IgnoreNotFound(err)), append(awaited, m.Name)
		case work.Spec.DeliveryPolicy != p.Spec.DeliveryPolicy:
			errs = append(errs, p.rewrite(ctx, work, func(w *v1alpha1.Work) { w.Spec.DeliveryPolicy = p.Spec.DeliveryPolicy }))
		}
	}
	return chosen, awaited, errors.Join(errs...)
}

// remove confirms a Work's deletion to its member, unless that only follows from the dismantling of the hub.
func (p *placing) remove(ctx context.Context, work *v1alpha1.Work) error {
	if work.Annotations[consts.RemoveAnnotation] == "" || work.Spec.DeliveryPolicy != p.Spec.DeliveryPolicy {
		if dismantled, err := p.dismantled(ctx, work); dismantled || err != nil {
			return client.IgnoreNotFound(err)
		}
		err := p.rewrite(ctx, work, func(w *v1alpha1.Work) {
			w.Spec.DeliveryPolicy = p.Spec.DeliveryPolicy
			metav1.SetMetaDataAnnotation(&w.ObjectMeta, consts.RemoveAnnotation, "true")
		})
		if err != nil {
			return client.IgnoreNotFound(err)
		}
	}
	if work.DeletionTimestamp != nil {
		return nil
	}
	err := p.hub.API.Delete(ctx, work, client.Preconditions{UID: &work.UID})
	if apierrors.IsConflict(err) {
		return nil
	}
	return client.IgnoreNotFound(err)
}

// dismantled reports whether the namespace or the CRD of the Placement or of a Work is being deleted.
// What all Works have in common is asked once a pass: it would have begun before the deletions that the pass has read.
func (p *placing) dismantled(ctx context.Context, work *v1alpha1.Work) (bool, error) {
	if ending, err := p.hub.namespaceEnds(ctx, work.Namespace); ending || p.hubStands {
		return ending, err
	}
	if ending, err := p.hub.namespaceEnds(ctx, p.Namespace); ending {
		return true, err
	}
	for _, blank := range []client.Object{
		&v1alpha1.Placement{ObjectMeta: metav1.ObjectMeta{Namespace: p.Namespace, Name: p.Name}},
		&v1alpha1.Work{ObjectMeta: metav1.ObjectMeta{Namespace: work.Namespace, Name: work.Name}},
	} {
		// While a CRD is being deleted, a creation is refused before it is looked at.
		if err := p.hub.API.Create(ctx, blank, client.DryRunAll); client.IgnoreAlreadyExists(err) != nil && !apierrors.IsInvalid(err) {
			return true, fmt.Errorf("no member is told of a deletion: %w", err)
		}
	}
	p.hubStands = true
	return false, nil
}

// namespaceEnds is also true if that cannot be found out.
func (h *Hub) namespaceEnds(ctx context.Context, name string) (bool, error) {
	var namespace corev1.Namespace
	err := h.API.Get(ctx, client.ObjectKey{Name: name}, &namespace)
	return err != nil || namespace.DeletionTimestamp != nil, err
}

// dropOrphans ends the Works of a Placement that went without them. Their objects stay.
func (p *placing) dropOrphans(ctx context.Context) error {
	var errs []error
	for _, work := range p.works {
		err := p.hub.releaseWork(ctx, work)
		if err == nil {
			err = p.hub.API.Delete(ctx, work, client.Preconditions{UID: &work.UID})
		}
		errs = append(errs, client.IgnoreNotFound(err))
	}
	return errors.Join(errs...)
}

// withdraw lets a Placement go once each member has answered. A Work that the cache lacks would be left behind, so the last look has none.
func (p *placing) withdraw(ctx context.Context) error {
	_, awaited, err := p.retire(ctx, func(*v1alpha1.Member) bool { return false })
	switch {
	case err != nil:
		return err
	case len(awaited) > 0:
		status := p.Status
		status.Phase, status.Stages, status.Message = v1alpha1.PlacementDeleting, nil, fmt.Sprintf("waiting for %s to answer", suggest.List(awaited))
		return p.record(ctx, status)
	case p.hub.Cache != client.Reader(p.hub.API):
		direct := *p.hub
		direct.Cache = p.hub.API
		_, err := direct.Placement(ctx, client.ObjectKeyFromObject(p.Placement))
		return err
	}
	return kube.Update(ctx, p.hub.API, p.Placement, func(o *v1alpha1.Placement) { controllerutil.RemoveFinalizer(o, consts.MemberFinalizer) })
}
