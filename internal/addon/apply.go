package addon

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

// Apply makes the add-on's objects, runs a chart's hooks, and deletes what the add-on no longer has.
// It finishes whatever an earlier call left.
func (a *Addon) Apply(ctx context.Context, config *rest.Config) error {
	if a.chart != nil && a.chart.incomplete {
		return a.fail(errors.New("the Secret that its valuesRef names was not found"))
	}
	ctx, cancel := withTimeout(ctx, a.timeout)
	defer cancel()
	in, err := open(ctx, config, a.Name)
	if err == nil {
		err = in.install(ctx, a)
	}
	return a.fail(err)
}

// installation is one add-on in one cluster.
type installation struct {
	*cluster
	*record
	// written holds the objects of this run, which no other name for them may get pruned.
	written map[types.UID]bool
}

func open(ctx context.Context, config *rest.Config, name string) (*installation, error) {
	c, err := connect(config)
	if err != nil {
		return nil, err
	}
	r, err := c.readRecord(ctx, name)
	return &installation{cluster: c, record: r, written: map[types.UID]bool{}}, err
}

func (in *installation) install(ctx context.Context, a *Addon) error {
	release := ""
	if a.chart != nil {
		release = a.namespace
	}
	in.Applied, in.Ready, in.TimeoutSeconds = "", "", int(a.timeout/time.Second)
	// A release cannot move to another namespace, or turn into manifests.
	if in.Release != "" && in.Release != release {
		if err := in.removeObjects(ctx); err != nil {
			return err
		}
	}
	in.Release = release
	var err error
	if a.chart != nil {
		err = in.installChart(ctx, a)
	} else if err = in.announce(ctx, a.objects, a.namespace); err == nil {
		err = in.converge(ctx, a.objects, a.namespace)
	}
	if err != nil {
		return err
	}
	in.Applied = a.Revision
	return in.saveRecord(ctx, in.record)
}

// announce records objects before they are made, so that a killed run leaves none unknown, and makes their namespace.
func (in *installation) announce(ctx context.Context, objects []object, namespace string) error {
	in.Objects = append(in.Objects, without(refs(objects, namespace), in.Objects)...)
	if err := in.saveRecord(ctx, in.record); err != nil {
		return err
	}
	return retry(ctx, func() error {
		namespaces := in.typed.CoreV1().Namespaces()
		live, err := namespaces.Get(ctx, namespace, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			_, err = namespaces.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}, metav1.CreateOptions{})
		} else if err == nil && live.DeletionTimestamp != nil {
			err = fmt.Errorf("%w for namespace %s to be deleted", errPending, namespace)
		}
		if apierrors.IsAlreadyExists(err) {
			return nil
		}
		return err
	})
}

// converge makes objects the whole of the add-on.
func (in *installation) converge(ctx context.Context, objects []object, namespace string) error {
	applied, err := in.writeAll(ctx, objects, namespace)
	if err != nil {
		return err
	}
	if err := in.prune(ctx, without(in.Objects, refs(objects, namespace))); err != nil {
		return err
	}
	in.Objects = without(applied, nil)
	return nil
}

// writeAll applies Namespaces and CRDs, waits until those are served, and applies the rest in order.
func (in *installation) writeAll(ctx context.Context, objects []object, namespace string) ([]ref, error) {
	var applied []ref
	for _, foundation := range []bool{true, false} {
		for _, o := range objects {
			if o.ref(namespace).foundation() != foundation {
				continue
			}
			r, err := in.write(ctx, o, namespace, in.claim)
			if err != nil {
				return nil, err
			}
			applied = append(applied, r)
		}
		if foundation {
			if err := in.await(ctx, slices.Clone(applied), in.readiness); err != nil {
				return nil, err
			}
		}
	}
	return applied, nil
}
