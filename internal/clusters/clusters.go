// Package clusters is what commands do with KKClusters: it writes Plans and specs, starts a Manager for the one that is named, and watches.
package clusters

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kk.dev/kk/internal/blob"
	"kk.dev/kk/internal/kube"
	"kk.dev/kk/internal/suggest"
	"kk.dev/kk/pkg/apis/v1alpha1"
	"kk.dev/kk/pkg/controllers"
	"kk.dev/kk/pkg/controllers/pipeline"
)

// Client works on the clusters of one API.
type Client struct {
	Config *rest.Config
	API    client.WithWatch
	Blobs  blob.Store
	// Ask, if set, asks the operator for a secret that a host needs.
	Ask func(ctx context.Context, prompt string, echo bool) (answer string, ok bool, err error)
	// LocalState is a private folder for the receipts of the local connection.
	LocalState string
	// Warn hears of what went wrong without stopping the command.
	Warn func(string)
}

// Find returns a stored cluster. With no name, it returns the namespace's only one.
func (c *Client) Find(ctx context.Context, key types.NamespacedName) (*v1alpha1.KKCluster, error) {
	var all v1alpha1.KKClusterList
	if err := kube.Retry(ctx, func() error { return c.API.List(ctx, &all, client.InNamespace(key.Namespace)) }); err != nil {
		return nil, kube.Explain(err)
	}
	var names []string
	for i, cluster := range all.Items {
		if cluster.Name == key.Name || key.Name == "" && len(all.Items) == 1 {
			return &all.Items[i], nil
		}
		names = append(names, cluster.Name)
	}
	const remedy = "\n  If it runs already, `kk apply` of its file finds it again and changes nothing."
	switch {
	case key.Name != "":
		return nil, fmt.Errorf("there is no cluster %q in namespace %q%s%s", key.Name, key.Namespace, suggest.Hint(key.Name, names), remedy)
	case len(names) == 0:
		return nil, fmt.Errorf("there is no cluster in namespace %q%s", key.Namespace, remedy)
	}
	return nil, fmt.Errorf("name one of the clusters: %s", strings.Join(names, ", "))
}

// stored returns nil for a cluster that is not there.
func (c *Client) stored(ctx context.Context, key types.NamespacedName) (*v1alpha1.KKCluster, error) {
	var cluster v1alpha1.KKCluster
	if err := kube.Get(ctx, c.API, key, &cluster); apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, kube.Explain(err)
	}
	return &cluster, nil
}

// manage runs a Manager for as long as watch takes. It also ends with the first error that a reconciler
// reports. The Manager has stopped when it returns.
func (s *Session) manage(ctx context.Context, options controllers.ClusterOptions, watch func(context.Context) error) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	options.Blobs, options.Executor, options.Report = s.Blobs.Dir, s.executor, stop
	mgr, err := controllers.NewManager(s.Config, controllers.Options{Cluster: &options, Pipeline: pipeline.Options{
		Executor: s.executor, Blobs: s.Blobs.Dir, Ask: s.Ask, Keys: &s.keys, LocalState: s.LocalState,
		Report: func(err error) {
			if errors.Is(err, pipeline.ErrReceiptsLeft) {
				s.Warn(err.Error())
			} else {
				stop(err)
			}
		},
	}})
	if err != nil {
		return err
	}
	stopped := make(chan error, 1)
	go func() {
		stopped <- mgr.Start(ctx)
		stop(nil)
	}()
	if err = watch(ctx); err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	stop(nil)
	if managerErr := <-stopped; managerErr != nil {
		return managerErr
	}
	return err
}

func newID() string { return strings.ToLower(rand.Text()[:12]) }
