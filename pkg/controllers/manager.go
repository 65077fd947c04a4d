// Package controllers builds the Manager that runs kk's reconcilers, on any API.
package controllers

import (
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrlconfig "sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"kk.dev/kk/internal/kube"
	"kk.dev/kk/pkg/apis/v1alpha1"
	"kk.dev/kk/pkg/controllers/pipeline"
)

// Options say what a Manager reconciles.
type Options struct {
	Pipeline pipeline.Options
}

// NewManager returns a Manager that listens on no port and elects no leader: each object is claimed by its own Lease.
func NewManager(config *rest.Config, options Options) (manager.Manager, error) {
	only := options.Pipeline.Only
	mgr, err := manager.New(config, manager.Options{
		Scheme:         kube.Scheme(),
		MapperProvider: func(*rest.Config, *http.Client) (meta.RESTMapper, error) { return kube.Mapper(), nil },
		Metrics:        metricsserver.Options{BindAddress: "0"},
		// One process may start several Managers in turn.
		Controller: ctrlconfig.Controller{SkipNameValidation: new(true)},
		// Reconcilers bound their own way out, and must not be left halfway through it.
		GracefulShutdownTimeout: new(time.Duration(-1)),
		Cache: cache.Options{
			DefaultNamespaces:           map[string]cache.Config{only.Namespace: {}},
			ReaderFailOnMissingInformer: true,
			ByObject: map[client.Object]cache.ByObject{
				&v1alpha1.Pipeline{}: {Field: fields.OneTermEqualSelector("metadata.name", only.Name)},
			},
		},
	})
	if err != nil {
		return nil, err
	}
	return mgr, pipeline.Add(mgr, options.Pipeline)
}
