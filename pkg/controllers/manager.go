// Package controllers builds the Manager that runs kk's reconcilers, on any API.
package controllers

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrlconfig "sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"kk.dev/kk/internal/blob"
	"kk.dev/kk/internal/cluster/survey"
	"kk.dev/kk/internal/cluster/tunnel"
	"kk.dev/kk/internal/host/login"
	"kk.dev/kk/internal/kube"
	"kk.dev/kk/pkg/apis/v1alpha1"
	consts "kk.dev/kk/pkg/const"
	"kk.dev/kk/pkg/controllers/cluster"
	"kk.dev/kk/pkg/controllers/machine"
	"kk.dev/kk/pkg/controllers/pipeline"
	"kk.dev/kk/pkg/controllers/plan"
)

// Options say what a Manager reconciles.
type Options struct {
	Pipeline pipeline.Options
	// Cluster, if set, adds the cluster reconcilers. It then decides which Pipelines are reconciled: their children.
	Cluster *ClusterOptions
}

// ClusterOptions name a KKCluster, a Plan, or one of each in the same namespace. They need not exist yet.
type ClusterOptions struct {
	Cluster, Plan types.NamespacedName
	// Blobs is the folder of the blob store.
	Blobs string
	// Executor tells this Manager from all others, past and present. It must be a valid value for a label.
	Executor string
	// Report, if set, hears of what cannot be told through the API, such as that another process
	// is at work on the cluster. The object is tried again later unless the Manager is stopped.
	Report func(error)
}

// NewManager returns a Manager that listens on no port and elects no leader: each object is claimed by its own Lease.
func NewManager(config *rest.Config, options Options) (manager.Manager, error) {
	watched := map[client.Object]cache.ByObject{}
	if c := options.Cluster; c != nil {
		if c.Executor == "" {
			return nil, errors.New("a Manager of clusters needs the name of its executor")
		}
		options.Pipeline.Only = types.NamespacedName{Namespace: cmp.Or(c.Cluster.Namespace, c.Plan.Namespace)}
		options.Pipeline.Executor, options.Pipeline.Blobs = c.Executor, c.Blobs
		watched[&v1alpha1.KKCluster{}] = named(c.Cluster.Name)
		watched[&v1alpha1.Plan{}] = named(c.Plan.Name)
		watched[&v1alpha1.KKMachine{}] = handedTo(c.Executor)
	}
	if executor := options.Pipeline.Executor; executor != "" {
		watched[&v1alpha1.Pipeline{}] = handedTo(executor)
	} else {
		watched[&v1alpha1.Pipeline{}] = named(options.Pipeline.Only.Name)
	}
	mgr, err := manager.New(config, manager.Options{
		Scheme:         kube.Scheme(),
		MapperProvider: func(*rest.Config, *http.Client) (meta.RESTMapper, error) { return kube.Mapper(), nil },
		Metrics:        metricsserver.Options{BindAddress: "0"},
		// One process may start several Managers in turn.
		Controller: ctrlconfig.Controller{SkipNameValidation: new(true)},
		// Reconcilers bound their own way out, and must not be left halfway through it.
		GracefulShutdownTimeout: new(time.Duration(-1)),
		Cache: cache.Options{
			DefaultNamespaces:           map[string]cache.Config{options.Pipeline.Only.Namespace: {}},
			ReaderFailOnMissingInformer: true,
			ByObject:                    watched,
		},
	})
	if err != nil {
		return nil, err
	}
	if c := options.Cluster; c != nil {
		if err := c.add(mgr, login.Options{Ask: options.Pipeline.Ask, Keys: options.Pipeline.Keys}); err != nil {
			return nil, err
		}
	}
	return mgr, pipeline.Add(mgr, options.Pipeline)
}

func (o *ClusterOptions) add(mgr manager.Manager, logins login.Options) error {
	api, err := kube.NewClient(mgr.GetConfig())
	if err != nil {
		return err
	}
	life, closeTunnels := context.WithCancel(context.Background())
	err = mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		<-ctx.Done()
		closeTunnels()
		return nil
	}))
	newAccess := func() survey.Access {
		return survey.NewAccess(api, blob.Store{Dir: o.Blobs}, o.Executor, tunnel.NewSet(life, api, logins))
	}
	if o.Plan.Name != "" {
		err = errors.Join(err, plan.Add(mgr, newAccess(), o.Report))
	}
	if o.Cluster.Name != "" {
		// A join uses the tunnels that its cluster's survey aimed.
		access := newAccess()
		err = errors.Join(err, cluster.Add(mgr, access, o.Report), machine.Add(mgr, access, o.Report))
	}
	return err
}

func named(name string) cache.ByObject {
	return cache.ByObject{Field: fields.OneTermEqualSelector("metadata.name", name)}
}

func handedTo(executor string) cache.ByObject {
	return cache.ByObject{Label: labels.SelectorFromSet(labels.Set{consts.ExecutorLabel: executor})}
}
