// Package move hands a cluster from one API to another. Each step can be repeated, and at most one copy is ever not paused.
package move

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kk.dev/kk/internal/cluster/records"
	"kk.dev/kk/internal/clusters"
	"kk.dev/kk/internal/kube"
	"kk.dev/kk/pkg/apis/v1alpha1"
	consts "kk.dev/kk/pkg/const"
)

// What consts.PausedAnnotation says of a copy, until it names the executor that hands the hosts over.
const (
	leaving = "leaving"
	// arriving marks a copy that may lack some of its objects. No host has heard of it.
	arriving = "arriving"
)

// Move is one cluster's way from one API to another.
type Move struct {
	From, To *clusters.Client
	Key      client.ObjectKey
	// Inward is true if the controller manager at To is to look after the cluster. Otherwise commands are.
	Inward bool
	// TakeOver needs no write to From to succeed, and shuts its manager out.
	TakeOver bool
	Hosts    Hosts
}

// Hosts is the part of a move that reaches the cluster's hosts.
type Hosts interface {
	// Rehearse shows, and changes nothing, that the next manager can log in. It returns the term that the hosts obey.
	Rehearse(ctx context.Context, m *Move, at *clusters.Client, cluster *v1alpha1.KKCluster) (int32, error)
	// HandOver has the hosts record the manager of a cluster at m.To, which stays paused for all others.
	HandOver(ctx context.Context, m *Move, target *v1alpha1.KKCluster) error
}

// ErrDone means that there was nothing left to move.
var ErrDone = errors.New("it has been moved already")

// Run makes the move, or finishes or reverses one that was cut off.
func (m *Move) Run(ctx context.Context) error { return m.Advise(m.run(ctx)) }

// Advise adds the other way back, if an error shows that this one is shut.
func (m *Move) Advise(err error) error {
	switch {
	case m.Inward:
	case kube.Transient(err):
		return fmt.Errorf("%w\n  If the cluster's API is down, `kk move --take-over -f FILE` needs only SSH", err)
	case apierrors.IsInternalError(err) && !m.TakeOver:
		return fmt.Errorf("%w\n  If its manager's webhook is down, add --take-over", err)
	}
	return err
}

func (m *Move) run(ctx context.Context) error {
	source, err := m.From.Stored(ctx, m.Key)
	if err != nil {
		return err
	}
	target, err := m.To.Stored(ctx, m.Key)
	switch {
	case err != nil:
		return err
	case source == nil && target == nil:
		_, err := m.From.Find(ctx, m.Key)
		return err
	case source == nil:
		return m.finishAlone(ctx, target)
	}
	if err := sameCluster(source, target); err != nil {
		return err
	}
	if pauseOf(source) == arriving {
		if target == nil {
			return errors.New("this copy of the cluster is unfinished; run the `kk move` that was making it again")
		}
		// The target may be what another move left half-way.
		if err := m.release(ctx, source); err != nil {
			return err
		}
		return m.finishAlone(ctx, target)
	}
	if target == nil || termOf(target) <= termOf(source) || pauseOf(target) == arriving {
		if target, err = m.copy(ctx, source, target != nil); err != nil {
			return err
		}
	} else if err := m.pause(ctx, source); err != nil {
		return err
	}
	if _, paused := target.Annotations[consts.PausedAnnotation]; paused {
		if err := m.handOver(ctx, target); err != nil {
			return err
		}
	}
	return m.bear(m.release(ctx, source))
}

// finishAlone is for a cluster that only the target holds.
func (m *Move) finishAlone(ctx context.Context, target *v1alpha1.KKCluster) error {
	manager, _ := records.Manager(target)
	_, paused := target.Annotations[consts.PausedAnnotation]
	switch {
	case pauseOf(target) == arriving:
		return errors.New("only an unfinished copy of the cluster is left; `kk apply` of its file with --take-over finds the rest on the hosts")
	case m.Inward && manager == consts.Commands:
		term, err := m.Hosts.Rehearse(ctx, m, m.To, target)
		if err != nil {
			return err
		}
		if err := pause(ctx, m.To, target, leaving); err != nil {
			return err
		}
		if err := kube.Update(ctx, m.To.API, target, func(c *v1alpha1.KKCluster) { m.sign(c, term) }); err != nil {
			return err
		}
	case !paused:
		return ErrDone
	}
	return m.handOver(ctx, target)
}

func sameCluster(source, target *v1alpha1.KKCluster) error {
	switch {
	case source.Status.ID == "" && pauseOf(source) != arriving:
		return fmt.Errorf("the cluster %s has not been created yet; `kk apply` its file first", source.Name)
	case target == nil || pauseOf(source) == arriving:
	case target.Status.ID != source.Status.ID && (target.Status.ID != "" || pauseOf(target) != arriving):
		return fmt.Errorf("another cluster is called %s in namespace %q there", target.Name, target.Namespace)
	}
	return nil
}

// copy leaves both copies paused, and the target under a name and term that no host has heard of.
func (m *Move) copy(ctx context.Context, source *v1alpha1.KKCluster, olderCopy bool) (*v1alpha1.KKCluster, error) {
	_, wasPaused := source.Annotations[consts.PausedAnnotation]
	if err := m.checkOperations(ctx, wasPaused); err != nil {
		return nil, err
	}
	term := termOf(source)
	if !m.TakeOver {
		var err error
		if term, err = m.Hosts.Rehearse(ctx, m, m.From, source); err != nil {
			return nil, err
		}
	}
	if err := checkSecrets(ctx, m.From.API, m.To.API, source); err != nil {
		return nil, err
	}
	if err := checkCompanions(ctx, m.From.API, m.To.API, m.Key, olderCopy); err != nil {
		return nil, err
	}
	generation := source.Generation
	if err := m.pause(ctx, source); err != nil {
		return nil, err
	}
	// One that has begun meanwhile could never end while the cluster is paused.
	if !wasPaused && !m.TakeOver {
		if err := m.checkOperations(ctx, true); err != nil {
			return nil, errors.Join(err, unpause(ctx, m.From, source))
		}
	}
	if err := kube.Get(ctx, m.From.API, m.Key, source); err != nil {
		return nil, err
	}
	if source.Generation != generation {
		return nil, fmt.Errorf("the cluster %s was changed meanwhile, and is now paused; run the command again", source.Name)
	}
	arrival := source.DeepCopy()
	m.sign(arrival, term)
	metav1.SetMetaDataAnnotation(&arrival.ObjectMeta, consts.PausedAnnotation, arriving)
	return copyObjects(ctx, m.From.API, m.To.API, arrival)
}

// sign names the next manager. A take-over's Plan raises the term again, above that of every host.
func (m *Move) sign(cluster *v1alpha1.KKCluster, term int32) {
	manager := consts.Commands
	if m.Inward {
		manager = records.NewManagerName()
	}
	records.SetManager(cluster, manager, term+1)
}

// handOver lets the target's manager work once the hosts know it.
func (m *Move) handOver(ctx context.Context, target *v1alpha1.KKCluster) error {
	if err := m.Hosts.HandOver(ctx, m, target); err != nil {
		return fmt.Errorf("%w\n  The cluster is paused in the middle of its move: the same command finishes that, and the opposite one undoes it", err)
	}
	return unpause(ctx, m.To, target)
}
