// Package pipeline reconciles Pipelines: it claims one, gives the engine a turn at it, and records how that ended.
package pipeline

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"kk.dev/kk/internal/host/login"
	"kk.dev/kk/internal/kube"
	"kk.dev/kk/internal/lease"
	"kk.dev/kk/pkg/apis/v1alpha1"
	consts "kk.dev/kk/pkg/const"
)

// Options set up the reconciler.
type Options struct {
	// Only is the Pipeline to reconcile.
	Only types.NamespacedName
	// Executor, if set, picks the Pipelines in Only's namespace that have it as their consts.ExecutorLabel, in place of one by name.
	Executor string
	// Blobs is the folder of the blob store, which builtin playbooks read.
	Blobs string
	// Report, if set, hears of what cannot be told through the API, which may itself be
	// what failed. The Pipeline is tried again later unless the Manager is stopped.
	Report func(error)
	// Ask, if set, puts a question to the operator, such as for a key's passphrase. ok is false if nobody is there.
	Ask func(ctx context.Context, prompt string, echo bool) (answer string, ok bool, err error)
	// Keys, if set, is shared by all runs, so that a cluster's many ask for a passphrase once.
	Keys *login.Keyring
	// LocalState is a private folder for the receipts of the local connection.
	LocalState string
	// RenewInterval is how often the Lease is renewed. The default is a third of its duration.
	RenewInterval time.Duration
}

type reconciler struct {
	Options
	// client has no cache: a stale Pipeline could start a turn twice, and Secrets are many.
	client client.WithWatch

	mu sync.Mutex
	// news holds the latest state of each Pipeline that is being reconciled, or nil once it is gone.
	news map[types.NamespacedName]chan *v1alpha1.Pipeline
}

// maxRuns is above the number of steps that a cluster takes at once, so that none waits for a worker.
const maxRuns = 256

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// Add puts the reconciler in a Manager.
func Add(mgr manager.Manager, options Options) error {
	c, err := kube.NewClient(mgr.GetConfig())
	if err != nil {
		return err
	}
	if options.Report == nil {
		options.Report = func(error) {}
	}
	if options.RenewInterval == 0 {
		options.RenewInterval = lease.Duration / 3
	}
	r := &reconciler{Options: options, client: c, news: map[types.NamespacedName]chan *v1alpha1.Pipeline{}}
	workers := 1
	if options.Executor != "" {
		workers = maxRuns
	}
	// A panic in the engine leaves its goroutines at work, so the process must not try again beside them.
	ctrl, err := controller.New("pipeline", mgr, controller.Options{Reconciler: r, MaxConcurrentReconciles: workers, RecoverPanic: new(false)})
	if err != nil {
		return err
	}
	return ctrl.Watch(source.Func(func(ctx context.Context, q queue) error { return r.watch(ctx, mgr.GetCache(), q) }))
}

// watch does not wait for the informer, which source.Kind does by polling ten times a second.
func (r *reconciler) watch(ctx context.Context, informers cache.Informers, q queue) error {
	informer, err := informers.GetInformer(ctx, &v1alpha1.Pipeline{}, cache.BlockUntilSynced(false))
	if err != nil {
		return err
	}
	changed := func(object any) {
		p := object.(*v1alpha1.Pipeline)
		if r.Executor != "" && p.Labels[consts.ExecutorLabel] != r.Executor {
			return
		}
		r.tell(client.ObjectKeyFromObject(p), p)
		q.Add(reconcile.Request{NamespacedName: client.ObjectKeyFromObject(p)})
	}
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc: changed,
		UpdateFunc: func(before, after any) {
			if before.(client.Object).GetGeneration() != after.(client.Object).GetGeneration() {
				changed(after)
			}
		},
		DeleteFunc: func(object any) {
			if name, err := toolscache.DeletionHandlingObjectToName(object); err == nil {
				r.tell(name.AsNamespacedName(), nil)
			}
		},
	})
	if r.Executor == "" {
		q.Add(reconcile.Request{NamespacedName: r.Only})
	}
	return err
}

// listen must come before the Pipeline is read, so that no change falls between the two.
func (r *reconciler) listen(key types.NamespacedName) (news <-chan *v1alpha1.Pipeline, stop func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.news[key] = make(chan *v1alpha1.Pipeline, 1)
	return r.news[key], func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.news, key)
	}
}

func (r *reconciler) tell(key types.NamespacedName, p *v1alpha1.Pipeline) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if news, ok := r.news[key]; ok {
		select {
		case <-news:
		default:
		}
		news <- p
	}
}
