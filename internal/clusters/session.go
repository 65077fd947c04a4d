package clusters

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"kk.dev/kk/internal/cluster/clusterspec"
	"kk.dev/kk/internal/cluster/records"
	"kk.dev/kk/internal/host/login"
	"kk.dev/kk/internal/kube"
	"kk.dev/kk/internal/lease"
	"kk.dev/kk/internal/runstore"
	"kk.dev/kk/pkg/apis/v1alpha1"
	consts "kk.dev/kk/pkg/const"
	"kk.dev/kk/pkg/controllers"
)

// planLife is how long a Plan that a killed command left is kept, and so how long an operator has to agree to one.
const planLife = 24 * time.Hour

// Proposal is a change that the operator asks for.
type Proposal struct {
	Cluster *v1alpha1.KKCluster
	// Secrets will be stored if the plan is agreed to. Until then the Plan has copies.
	Secrets                 []*corev1.Secret
	Delete, SkipUnreachable bool
	AcceptHostKeys          []string
}

// Session takes one Proposal from its Plan to its end. Close it.
type Session struct {
	*Client
	Proposal
	// Plan is set by Propose.
	Plan     *v1alpha1.Plan
	executor string
	keys     login.Keyring
}

// Begin returns a Session that has done nothing yet.
func (c *Client) Begin(proposal Proposal) *Session {
	return &Session{Client: c, Proposal: proposal, executor: newID()}
}

// Propose writes a Plan and waits for it to be worked out. It changes no host. waiting is told why it takes long.
func (s *Session) Propose(ctx context.Context, waiting func(why string)) error {
	stored, err := s.stored(ctx, client.ObjectKeyFromObject(s.Cluster))
	if err != nil {
		return err
	}
	if stored != nil && stored.DeletionTimestamp != nil && !s.Delete {
		return fmt.Errorf("the cluster %s is being deleted; finish that first with `kk delete cluster %[1]s`", stored.Name)
	}
	if err := s.createPlan(ctx); err != nil {
		return err
	}
	key, said := client.ObjectKeyFromObject(s.Plan), ""
	return s.manage(ctx, controllers.ClusterOptions{Plan: key}, func(ctx context.Context) error {
		return kube.Await(ctx, s.API, &v1alpha1.PlanList{}, key, func(now *v1alpha1.Plan) (bool, error) {
			if now == nil {
				return true, errors.New("the plan was deleted")
			}
			s.Plan = now
			ready := meta.FindStatusCondition(now.Status.Conditions, v1alpha1.ConditionReady)
			if ready == nil || ready.Status == metav1.ConditionTrue {
				return ready != nil, nil
			}
			if stalled := meta.FindStatusCondition(now.Status.Conditions, v1alpha1.ConditionStalled); stalled != nil && stalled.Status == metav1.ConditionTrue {
				return true, errors.New(stalled.Message)
			}
			if ready.Message != "" && ready.Message != said {
				said = ready.Message
				waiting(said)
			}
			return false, nil
		})
	})
}

func (s *Session) createPlan(ctx context.Context) error {
	plan := &v1alpha1.Plan{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: s.Cluster.Namespace, Name: runstore.NewName(s.Cluster.Name), Labels: map[string]string{consts.ClusterLabel: s.Cluster.Name},
		},
		Spec: v1alpha1.PlanSpec{
			ClusterName: s.Cluster.Name, Cluster: *s.Cluster.Spec.DeepCopy(),
			Delete: s.Delete, SkipUnreachable: s.SkipUnreachable, AcceptHostKeys: s.AcceptHostKeys,
		},
	}
	copies := map[string]*corev1.Secret{}
	for _, ref := range clusterspec.SecretRefs(&plan.Spec.Cluster) {
		if i := slices.IndexFunc(s.Secrets, func(secret *corev1.Secret) bool { return secret.Name == ref.Name }); i >= 0 {
			ref.Name = fmt.Sprintf("%s-%.200s", plan.Name, ref.Name)
			copies[ref.Name] = &corev1.Secret{Data: s.Secrets[i].Data, StringData: s.Secrets[i].StringData}
		}
	}
	if err := client.IgnoreAlreadyExists(kube.Retry(ctx, func() error { return s.API.Create(ctx, plan) })); err != nil {
		return kube.Explain(err)
	}
	s.Plan = plan
	for name, secret := range copies {
		secret.Namespace, secret.Name = plan.Namespace, name
		err := controllerutil.SetOwnerReference(plan, secret, kube.Scheme())
		if err == nil {
			err = client.IgnoreAlreadyExists(kube.Retry(ctx, func() error { return s.API.Create(ctx, secret) }))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Refused reports whether the Plan has a problem that forbids it.
func (s *Session) Refused() bool {
	return slices.ContainsFunc(s.Plan.Status.Problems, func(p v1alpha1.Problem) bool { return !p.Warning })
}

// Commit stores the proposed spec, if the Plan is still current. For a deletion it then deletes the object.
// owned, if set, is a Secret to store with the cluster, and to delete with it.
func (s *Session) Commit(ctx context.Context, owned *corev1.Secret) error {
	cluster, err := s.stored(ctx, client.ObjectKeyFromObject(s.Cluster))
	if err != nil {
		return err
	}
	// Without its Plan, the reconciler could not hold itself to the steps that were shown.
	if err := kube.Get(ctx, s.API, client.ObjectKeyFromObject(s.Plan), &v1alpha1.Plan{}); err != nil {
		return fmt.Errorf("the plan is no longer there, so run the command again: %w", err)
	}
	store := func() error { return s.API.Update(ctx, cluster) }
	if cluster == nil {
		cluster = &v1alpha1.KKCluster{ObjectMeta: metav1.ObjectMeta{Namespace: s.Cluster.Namespace, Name: s.Cluster.Name}}
		store = func() error { return s.API.Create(ctx, cluster) }
	}
	if cluster.Generation != s.Plan.Status.BaseGeneration {
		return fmt.Errorf("the cluster %s was changed after the plan was made; run the command again for a new plan", cluster.Name)
	}
	if cluster.UID != "" {
		if err := lease.Check(ctx, s.API, records.Lease(cluster)); err != nil {
			return fmt.Errorf("cluster %s: %w", cluster.Name, err)
		}
	}
	cluster.Spec = s.Cluster.Spec
	cluster.Labels = merged(cluster.Labels, s.Cluster.Labels)
	cluster.Annotations = merged(cluster.Annotations, s.Cluster.Annotations, map[string]string{consts.RequestAnnotation: s.Plan.Name})
	if s.Delete && cluster.DeletionTimestamp == nil {
		controllerutil.AddFinalizer(cluster, consts.HostsFinalizer)
	}
	if err := kube.Retry(ctx, store); err != nil {
		return fmt.Errorf("storing the cluster: %w", err)
	}
	if owned != nil {
		secret := &corev1.Secret{ObjectMeta: *owned.ObjectMeta.DeepCopy()}
		_, err := controllerutil.CreateOrUpdate(ctx, s.API, secret, func() error {
			secret.Data = owned.Data
			return controllerutil.SetOwnerReference(cluster, secret, kube.Scheme())
		})
		if err != nil {
			return fmt.Errorf("storing the passwords: %w", err)
		}
	}
	if s.Cluster = cluster; s.Delete {
		return kube.Retry(ctx, func() error { return s.API.Delete(ctx, cluster) })
	}
	return nil
}

func merged(layers ...map[string]string) map[string]string {
	all := map[string]string{}
	for _, layer := range layers {
		maps.Copy(all, layer)
	}
	return all
}

// Close deletes the Plan, with those that killed commands left long ago.
func (s *Session) Close(ctx context.Context) {
	if s.Plan == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	var plans v1alpha1.PlanList
	err := s.API.List(ctx, &plans, client.InNamespace(s.Plan.Namespace), client.HasLabels{consts.ClusterLabel})
	for _, plan := range plans.Items {
		if plan.Name == s.Plan.Name || time.Since(plan.CreationTimestamp.Time) > planLife {
			err = errors.Join(err, client.IgnoreNotFound(s.API.Delete(ctx, &plan)))
		}
	}
	if err != nil {
		s.Warn("the plan could not be deleted: " + err.Error())
	}
}
