// Package enrol makes a cluster a member of a set, and ends that.
package enrol

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kk.dev/kk/internal/fleet"
	"kk.dev/kk/internal/fleet/hub"
	"kk.dev/kk/internal/fleet/site"
	"kk.dev/kk/internal/kube"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

// Join stores wanted, which lacks only its Membership, and tells the cluster at, unless that is nil.
// For a member that is there already it changes the labels and the networks, so it can be repeated.
func Join(ctx context.Context, api client.Client, wanted *v1alpha1.Member, at *site.Site) (*v1alpha1.Member, error) {
	member, err := check(ctx, api, wanted, at)
	if err != nil {
		return nil, err
	}
	if member == nil {
		member = wanted.DeepCopy()
		member.Spec.Membership = strings.ToLower(rand.Text()[:16])
		err = create(ctx, api, member)
	} else {
		err = kube.Update(ctx, api, member, func(m *v1alpha1.Member) {
			m.Labels = labels.Merge(m.Labels, wanted.Labels)
			if len(wanted.Spec.PodCIDRs) > 0 {
				m.Spec.PodCIDRs = wanted.Spec.PodCIDRs
			}
		})
	}
	if err == nil {
		err = hub.Direct(api).Settle(ctx, member.Namespace)
	}
	if err != nil || at == nil {
		return member, err
	}
	if err := at.Prepare(ctx); err != nil {
		return nil, err
	}
	return member, at.Change(ctx, func(r *site.Record) error {
		err := free(r, member)
		*r = site.Record{Format: r.Format, MemberIdentity: fleet.Identity(member)}
		return err
	})
}

func create(ctx context.Context, api client.Client, member *v1alpha1.Member) error {
	err := api.Get(ctx, client.ObjectKey{Name: member.Namespace}, &corev1.Namespace{})
	if apierrors.IsNotFound(err) {
		err = api.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: member.Namespace}})
	}
	if err != nil {
		return err
	}
	return api.Create(ctx, member)
}

// check returns the Member if it is there already.
func check(ctx context.Context, api client.Reader, wanted *v1alpha1.Member, at *site.Site) (stored *v1alpha1.Member, _ error) {
	var all v1alpha1.MemberList
	if err := api.List(ctx, &all, client.InNamespace(wanted.Namespace)); err != nil {
		return nil, kube.Explain(err)
	}
	probed := wanted.DeepCopy()
	if at != nil && len(wanted.Spec.PodCIDRs) > 0 {
		probed.Status.Properties = at.Properties.Probe(ctx)
	}
	for i, m := range all.Items {
		sameName, sameCluster := m.Name == wanted.Name, m.Spec.ClusterID == wanted.Spec.ClusterID
		switch {
		case sameName && m.DeletionTimestamp != nil:
			return nil, fmt.Errorf("member %s is leaving; finish that with `kk fleet leave %[1]s`", m.Name)
		case sameName && !sameCluster:
			return nil, fmt.Errorf("member %s is another cluster, whose id is %s; choose another name, or let that one leave", m.Name, m.Spec.ClusterID)
		case sameName && (m.Spec.Carrier != wanted.Spec.Carrier || m.Spec.Key != wanted.Spec.Key):
			return nil, fmt.Errorf("member %s has joined with the carrier %s, or with another card; let it leave first", m.Name, m.Spec.Carrier)
		case sameName:
			stored = &all.Items[i]
		case sameCluster:
			return nil, fmt.Errorf("this cluster is member %s already", m.Name)
		case len(m.Spec.PodCIDRs) > 0 && len(wanted.Spec.PodCIDRs) > 0:
			if overlap := fleet.RangesOf(probed).Overlap(fleet.RangesOf(&m)); overlap != "" {
				return nil, errors.New("it cannot share Services: " + overlap)
			}
		}
	}
	if at == nil {
		return stored, nil
	}
	record, err := at.Record(ctx)
	if err != nil {
		return nil, err
	}
	return stored, free(record, stored)
}

// free refuses a cluster that is a member already, unless it is this one, which may be nil.
func free(r *site.Record, member *v1alpha1.Member) error {
	if r.Joined() && (member == nil || r.MemberIdentity != fleet.Identity(member)) {
		return fmt.Errorf("this cluster is member %s of the set %s, here or on another hub; let it leave first. "+
			"If that hub is gone or has removed it, run `kk fleet leave %[1]s --force` with its --member-kubeconfig", r.Member, r.Set)
	}
	return nil
}

// Leave asks a member to leave, and reports whether the hub has let it go. With at, the cluster is told at once.
// force does not wait for its answer, and takes a member that the hub no longer has.
func Leave(ctx context.Context, api client.Client, key client.ObjectKey, at *site.Site, force bool) (gone bool, _ error) {
	h, member := hub.Direct(api), &v1alpha1.Member{}
	err := api.Get(ctx, key, member)
	if apierrors.IsNotFound(err) && at != nil {
		return true, errors.Join(leaveAlone(ctx, at, key, force), h.Sweep(ctx, key.Namespace))
	} else if err != nil {
		return false, kube.Explain(err)
	}
	if at != nil && at.ClusterID != member.Spec.ClusterID {
		return false, fmt.Errorf("member %s has the cluster id %s, and the cluster of --member-kubeconfig has %s", member.Name, member.Spec.ClusterID, at.ClusterID)
	}
	if err := api.Delete(ctx, member, client.Preconditions{UID: &member.UID}); err != nil {
		return false, err
	}
	// This withdraws its exports.
	if err := h.Settle(ctx, key.Namespace); err != nil {
		return false, err
	}
	if at != nil {
		if err := dismiss(ctx, at, member); err != nil {
			return false, err
		}
	}
	if at == nil && !force {
		return false, nil
	}
	if err := h.Release(ctx, member); err != nil {
		return false, err
	}
	return true, h.Settle(ctx, key.Namespace)
}

// dismiss leaves alone a cluster that has joined elsewhere since.
func dismiss(ctx context.Context, at *site.Site, member *v1alpha1.Member) error {
	record, err := at.Record(ctx)
	if err != nil || record.MemberIdentity != fleet.Identity(member) {
		return err
	}
	return errors.Join(stopAgent(ctx, at), at.Alone(ctx, at.Leave))
}

func leaveAlone(ctx context.Context, at *site.Site, key client.ObjectKey, force bool) error {
	record, err := at.Record(ctx)
	switch {
	case err != nil:
		return err
	case record.Member != key.Name:
		return fmt.Errorf("there is no member %s in the set %s, and the cluster of --member-kubeconfig does not go by that name", key.Name, key.Namespace)
	case record.Joined() && !force:
		return fmt.Errorf("there is no member %s in the set %s; if its hub is gone or has removed it, give --force", key.Name, key.Namespace)
	}
	return errors.Join(stopAgent(ctx, at), at.Alone(ctx, at.Leave))
}
