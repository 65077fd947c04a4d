// Package loop puts a cluster's reconcilers in a Manager, all in the same way.
package loop

import (
	"context"
	"errors"
	"time"

	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"kk.dev/kk/internal/lease"
	consts "kk.dev/kk/pkg/const"
)

// lookAgain is the wait for the holder of a Lease.
const lookAgain = time.Second

// Loop reconciles the objects of one kind that the Manager's cache selects, whenever their generation or request changes.
type Loop struct {
	Name    string
	Kind    client.Object
	Workers int
	// Work reads the object afresh. It lasts as long as the work does, and stops soon after ctx ends.
	Work func(context.Context, client.ObjectKey) error
	// Report, if set, hears of Work's errors. The object is then tried again.
	Report func(error)
}

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// Add puts the loop in a Manager.
func (l Loop) Add(mgr manager.Manager) error {
	// A panic leaves other goroutines at work, so the process must not try again beside them.
	ctrl, err := controller.New(l.Name, mgr, controller.Options{
		Reconciler: reconcile.Func(l.reconcile), MaxConcurrentReconciles: l.Workers, RecoverPanic: new(false),
	})
	if err != nil {
		return err
	}
	return ctrl.Watch(source.Func(func(ctx context.Context, q queue) error { return l.watch(ctx, mgr.GetCache(), q) }))
}

// watch does not wait for the informer, which source.Kind does by polling ten times a second.
func (l Loop) watch(ctx context.Context, informers cache.Informers, q queue) error {
	informer, err := informers.GetInformer(ctx, l.Kind, cache.BlockUntilSynced(false))
	if err != nil {
		return err
	}
	enqueue := func(object any) {
		q.Add(reconcile.Request{NamespacedName: client.ObjectKeyFromObject(object.(client.Object))})
	}
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc: enqueue,
		UpdateFunc: func(before, after any) {
			if asksAnew(before.(client.Object), after.(client.Object)) {
				enqueue(after)
			}
		},
	})
	return err
}

func asksAnew(before, after client.Object) bool {
	return before.GetUID() != after.GetUID() || before.GetGeneration() != after.GetGeneration() ||
		before.GetAnnotations()[consts.RequestAnnotation] != after.GetAnnotations()[consts.RequestAnnotation]
}

func (l Loop) reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	if ctx.Err() != nil {
		return reconcile.Result{}, nil
	}
	err := l.Work(ctx, request.NamespacedName)
	if err == nil || ctx.Err() != nil {
		return reconcile.Result{}, nil
	}
	if l.Report != nil {
		l.Report(err)
	}
	if _, held := errors.AsType[*lease.HeldError](err); held {
		return reconcile.Result{RequeueAfter: lookAgain}, nil
	}
	return reconcile.Result{}, err
}
