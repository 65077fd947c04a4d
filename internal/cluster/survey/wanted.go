package survey

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"kk.dev/kk/internal/blob"
	"kk.dev/kk/internal/bundle"
	"kk.dev/kk/internal/cluster/clusterspec"
	"kk.dev/kk/internal/cluster/nodeconfig"
	"kk.dev/kk/internal/kube"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

// Wanted is a spec, with all that it refers to.
type Wanted struct {
	Name string
	// Spec is resolved.
	Spec *v1alpha1.KKClusterSpec
	// Artifacts is nil if the spec names none.
	Artifacts *bundle.Manifest
	secrets   map[v1alpha1.SecretKey][]byte
}

// Load resolves a cluster's spec, and reads its Secrets and its list of artifacts.
func (a Access) Load(ctx context.Context, cluster *v1alpha1.KKCluster) (*Wanted, error) {
	spec, err := clusterspec.Resolve(&cluster.Spec)
	if err != nil {
		return nil, err
	}
	w := &Wanted{Name: cluster.Name, Spec: spec, secrets: map[v1alpha1.SecretKey][]byte{}}
	var errs []error
	reader := kube.NewSecretReader(a.API, cluster.Namespace)
	for _, ref := range clusterspec.SecretRefs(spec) {
		if _, known := w.secrets[*ref]; !known {
			w.secrets[*ref], err = reader.Read(ctx, *ref)
			errs = append(errs, err)
		}
	}
	if spec.Artifacts != "" {
		if w.Artifacts, err = bundle.LoadManifest(a.Blobs, blob.Digest(spec.Artifacts)); err != nil {
			errs = append(errs, fmt.Errorf("reading spec.artifacts, which `kk apply` of the cluster's file restores: %w", err))
		}
	}
	return w, errors.Join(errs...)
}

// Node returns what one host's configuration is made from.
func (w *Wanted) Node(host v1alpha1.ClusterHost, info v1alpha1.HostInfo) nodeconfig.Input {
	return nodeconfig.Input{ClusterName: w.Name, Spec: w.Spec, Host: host, Info: info, Artifacts: w.Artifacts, Secrets: w.secrets}
}

// suits is false for an architecture that the artifacts lack, which the planner reports.
func (w *Wanted) suits(arch string) bool {
	return w.Artifacts == nil || slices.Contains(w.Artifacts.Architectures, arch)
}
