package clusters

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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
	Secrets []*corev1.Secret
	// MachineConfigs will be stored, or deleted, then too.
	MachineConfigs          []v1alpha1.ProposedConfig
	Delete, SkipUnreachable bool
	AcceptHostKeys          []string
	// TakeOver shuts out the hosts' present manager.
	TakeOver bool
	// Detach leaves the work to the controller manager.
	Detach bool
	// Rehearse makes the Plan as a manager in a cluster would, with nothing of this machine.
	Rehearse bool
	// WhilePaused lets a Plan be made of a paused cluster.
	WhilePaused bool
}

// Session takes one Proposal from its Plan to its end. Close it.
type Session struct {
	*Client
	Proposal
	// Plan is set by Propose.
	Plan *v1alpha1.Plan
	// Operation is the last that Execute has followed, as it came to rest.
	Operation *v1alpha1.Operation
	// Executor names the Session's Managers.
	Executor string
	keys     login.Keyring
	// keyFiles, if set, holds the SSH keys that the spec had named as files.
	keyFiles *corev1.Secret
	// unheard is true from the commit until the cluster's status shows what became of the Plan.
	unheard bool
}

// Begin returns a Session that has done nothing yet.
func (c *Client) Begin(proposal Proposal) *Session {
	return &Session{Client: c, Proposal: proposal, Executor: newID()}
}

// Propose writes a Plan and waits for it to be worked out. It changes no host. waiting is told why it takes long.
func (s *Session) Propose(ctx context.Context, waiting func(why string)) error {
	stored, err := s.Stored(ctx, client.ObjectKeyFromObject(s.Cluster))
	if err != nil {
		return err
	}
	if err := s.adapt(ctx, stored); err != nil {
		return err
	}
	return s.workOut(ctx, waiting)
}

// ProposeAgain replaces the Plan, after a change to the Proposal's spec.
func (s *Session) ProposeAgain(ctx context.Context, waiting func(why string)) error {
	s.Close(ctx)
	return s.workOut(ctx, waiting)
}

func (s *Session) workOut(ctx context.Context, waiting func(why string)) error {
	if err := s.createPlan(ctx); err != nil {
		return err
	}
	return s.manage(ctx, controllers.ClusterOptions{Plan: client.ObjectKeyFromObject(s.Plan)}, func(ctx context.Context) error { return s.awaitPlan(ctx, waiting) })
}

func (s *Session) awaitPlan(ctx context.Context, waiting func(why string)) error {
	key, said := client.ObjectKeyFromObject(s.Plan), ""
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
}

// adapt fits the proposal to the stored cluster, which is nil if there is none.
func (s *Session) adapt(ctx context.Context, stored *v1alpha1.KKCluster) (err error) {
	portable := s.Rehearse || s.Detach && !s.Embedded
	if stored != nil {
		manager, _ := records.Manager(stored)
		switch {
		case stored.DeletionTimestamp != nil && !s.Delete && !s.WhilePaused:
			return fmt.Errorf("the cluster %s is being deleted; finish that first with `kk delete cluster %[1]s`", stored.Name)
		case portable && s.Detach && stored.Annotations[consts.ManagerAnnotation] == consts.Commands:
			return fmt.Errorf("the cluster %s is not the controller manager's; leave out --detach, or hand it over with `kk move`", stored.Name)
		}
		if err := s.checkPause(stored); err != nil && !s.WhilePaused {
			return err
		}
		spec := &s.Cluster.Spec
		spec.KKImage = cmp.Or(spec.KKImage, stored.Spec.KKImage)
		if manager != consts.Commands {
			keepLogin(&spec.SSH, stored.Spec.SSH)
			portable = portable || !s.TakeOver && !s.WhilePaused
		}
	}
	if !portable {
		return nil
	}
	if s.keyFiles, err = makePortable(ctx, s.Cluster); s.keyFiles != nil {
		s.Secrets = append(slices.Clone(s.Secrets), s.keyFiles)
	}
	return err
}

// checkPause lets a take-over through, and the session that set the pause.
func (s *Session) checkPause(cluster *v1alpha1.KKCluster) error {
	if s.TakeOver || cluster.Annotations[consts.PausedAnnotation] == s.Executor {
		return nil
	}
	return records.CheckPause(cluster)
}

func (s *Session) createPlan(ctx context.Context) error {
	configs, err := s.proposedConfigs(ctx)
	if err != nil {
		return err
	}
	plan := &v1alpha1.Plan{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: s.Cluster.Namespace, Name: runstore.NewName(s.Cluster.Name), Labels: map[string]string{consts.ClusterLabel: s.Cluster.Name},
		},
		Spec: v1alpha1.PlanSpec{
			ClusterName: s.Cluster.Name, Cluster: *s.Cluster.Spec.DeepCopy(), MachineConfigs: configs,
			Delete: s.Delete, SkipUnreachable: s.SkipUnreachable, AcceptHostKeys: s.AcceptHostKeys, TakeOver: s.TakeOver,
		},
	}
	if !s.Detach {
		plan.Labels[consts.ExecutorLabel] = s.Executor
	}
	copies := map[string]*corev1.Secret{}
	for _, ref := range append(clusterspec.SecretRefs(&plan.Spec.Cluster), contentRefs(configs...)...) {
		if i := slices.IndexFunc(s.Secrets, func(secret *corev1.Secret) bool { return secret.Name == ref.Name && s.replaces(secret, ref.Key) }); i >= 0 {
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

// replaces is false of an entry that a Secret of the cluster's own will keep from the stored one.
func (s *Session) replaces(secret *corev1.Secret, key string) bool {
	_, has := secret.Data[key]
	return has || secret.Labels[consts.ClusterLabel] != s.Cluster.Name
}

// Refused reports whether the Plan has a problem that forbids it.
func (s *Session) Refused() bool {
	return slices.ContainsFunc(s.Plan.Status.Problems, func(p v1alpha1.Problem) bool { return !p.Warning })
}

// Close deletes the Plan, with those that killed commands left long ago. A Plan that was committed and
// not yet taken up stays, so that a controller manager is held to it.
func (s *Session) Close(ctx context.Context) {
	if s.Plan == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	var plans v1alpha1.PlanList
	err := s.API.List(ctx, &plans, client.InNamespace(s.Plan.Namespace), client.HasLabels{consts.ClusterLabel})
	for _, plan := range plans.Items {
		if plan.Name == s.Plan.Name && !s.unheard || time.Since(plan.CreationTimestamp.Time) > planLife {
			err = errors.Join(err, client.IgnoreNotFound(s.API.Delete(ctx, &plan)))
		}
	}
	if err != nil {
		s.Warn("the plan could not be deleted: " + err.Error())
	}
}
