// Package supply fills a reconciler's blob store on demand, from a registry or from the copy on the cluster's control planes.
package supply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kk.dev/kk/internal/blob"
	"kk.dev/kk/internal/bundle"
	"kk.dev/kk/internal/childrun"
	"kk.dev/kk/internal/cluster/hostwork"
	"kk.dev/kk/internal/registry"
	"kk.dev/kk/internal/suggest"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

// Supply gets one cluster's blobs. It is safe for concurrent use.
type Supply struct {
	API   client.Client
	Store blob.Store
	// Run runs a Pipeline, which Owner owns, and which has Store as its blob store. Without it there is only the Registry.
	Run     func(context.Context, childrun.Request) (childrun.Result, error)
	Owner   client.Object
	Cluster string
	// Registry is spec.artifactsFrom, and is tried first.
	Registry *v1alpha1.OCISource
	// Planes are tried in order.
	Planes []childrun.Target

	// mu is held while fetching, so that steps which lack the same blob fetch it once.
	mu sync.Mutex
}

// Get returns once the store has the items. It reaches nothing if it has them already.
func (s *Supply) Get(ctx context.Context, items ...Item) error {
	if len(s.lacking(items)) == 0 {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if items = s.lacking(items); len(items) == 0 {
		return nil
	}
	for _, item := range items {
		if err := item.Digest.Check(); err != nil {
			return fmt.Errorf("%s: %w; `kk apply` of the cluster's file sets it", item.Of, err)
		}
	}
	var failures []error
	if s.Registry != nil {
		if err := s.pull(ctx, items); err != nil && !errors.Is(err, blob.ErrMissing) {
			failures = append(failures, fmt.Errorf("spec.artifactsFrom: %w", err))
		}
	}
	for _, plane := range slices.Clone(s.Planes) {
		if items = s.lacking(items); len(items) == 0 || ctx.Err() != nil {
			break
		}
		if err := s.fetch(ctx, plane, items); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", plane.Name, err))
			// One that is down must not be waited for each time.
			s.Planes = append(slices.DeleteFunc(s.Planes, func(t childrun.Target) bool { return t.Name == plane.Name }), plane)
		}
	}
	if items = s.lacking(items); len(items) == 0 || ctx.Err() != nil {
		return ctx.Err()
	}
	return s.missing(items, failures)
}

// lacking names each blob once.
func (s *Supply) lacking(items []Item) []Item {
	return slices.DeleteFunc(distinct(items), func(item Item) bool { return s.Store.Has(item.Digest) })
}

// missing says what lacks, and why each place that could not be asked failed.
func (s *Supply) missing(items []Item, failures []error) error {
	var owners []string
	for _, item := range items {
		if !slices.Contains(owners, item.Of) {
			owners = append(owners, item.Of)
		}
	}
	if s.Run == nil && len(failures) > 0 {
		return fmt.Errorf("%s: %w", suggest.List(owners), errors.Join(failures...))
	} else if s.Run == nil {
		return fmt.Errorf("%s: %w, nor in %s; fill the registry with `kk bundle push`", suggest.List(owners), blob.ErrMissing, s.Registry.Reference)
	}
	places, remedy := "on a control plane that answers", ""
	if s.Registry != nil {
		places, remedy = "in "+s.Registry.Reference+", nor "+places, "; or fill the registry with `kk bundle push`"
	}
	err := fmt.Errorf("%s: %w, nor %s. Run `kk apply` of the cluster's file, with its --bundle if it has one, "+
		"and with --kubeconfig and no --detach if the cluster was moved%s", suggest.List(owners), blob.ErrMissing, places, remedy)
	return errors.Join(append([]error{err}, failures...)...)
}

func (s *Supply) repository(ctx context.Context) (name.Repository, []remote.Option, error) {
	reference, options, err := registry.Options(ctx, s.API, s.Owner.GetNamespace(), *s.Registry)
	if err != nil {
		return name.Repository{}, nil, err
	}
	return reference.Context(), options, nil
}

func (s *Supply) pull(ctx context.Context, items []Item) error {
	repository, options, err := s.repository(ctx)
	if err != nil {
		return err
	}
	return bundle.Pull(ctx, repository, options, s.Store, Digests(items)...)
}

// fetch takes what one control plane has. Its Pipeline is not kept, as the error says all that the log would.
func (s *Supply) fetch(ctx context.Context, plane childrun.Target, items []Item) error {
	limits := map[blob.Digest]int64{}
	for _, item := range items {
		limits[item.Digest] = item.limit()
	}
	result, err := s.Run(ctx, childrun.Request{
		Owner: s.Owner, Cluster: s.Cluster, Purpose: "fetch", Targets: []childrun.Target{plane}, Job: hostwork.Fetch(limits),
	})
	if err != nil {
		return err
	}
	childrun.Discard(ctx, s.API, s.Owner.GetNamespace(), result.Pipeline)
	return result.Err()
}

// Verify is Get that also reads every byte, so that a damaged blob is found before any host needs it.
func (s *Supply) Verify(ctx context.Context, items ...Item) error {
	if err := s.Get(ctx, items...); err != nil {
		return err
	}
	for _, item := range distinct(items) {
		if err := cmp.Or(ctx.Err(), s.Store.CopyTo(io.Discard, item.Digest)); err != nil {
			return fmt.Errorf("%s: %w; `kk apply` of the cluster's file restores it", item.Of, err)
		}
	}
	return nil
}
