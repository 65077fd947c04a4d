package addon

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"kk.dev/kk/internal/clock"
	"kk.dev/kk/internal/kube"
)

// cluster is the API of the cluster that add-ons go to.
type cluster struct {
	config  *rest.Config
	typed   *kubernetes.Clientset
	dynamic dynamic.Interface
	// served is filled one group at a time: that is quicker than full discovery, and no other group can fail it.
	served map[schema.GroupVersion][]metav1.APIResource
}

func connect(config *rest.Config) (*cluster, error) {
	c := &cluster{config: rest.CopyConfig(config), served: map[schema.GroupVersion][]metav1.APIResource{}}
	c.config.QPS = -1
	client, err := rest.HTTPClientFor(c.config)
	if err != nil {
		return nil, err
	}
	if c.typed, err = kubernetes.NewForConfigAndClient(c.config, client); err != nil {
		return nil, err
	}
	c.dynamic, err = dynamic.NewForConfigAndClient(c.config, client)
	return c, err
}

var errUnserved = errors.New("the cluster does not serve this kind")

// resource returns the client for r's kind, and r without a namespace if the kind has none.
func (c *cluster) resource(ctx context.Context, r ref) (dynamic.ResourceInterface, ref, error) {
	version := schema.GroupVersion{Group: r.Group, Version: r.Version}
	found, ok := c.lookup(r)
	if !ok {
		list, err := c.typed.ServerResourcesForGroupVersionWithContext(ctx, version.String())
		if err == nil {
			c.served[version] = list.APIResources
		} else if !apierrors.IsNotFound(err) {
			return nil, r, err
		}
		if found, ok = c.lookup(r); !ok {
			return nil, r, fmt.Errorf("%w in %s; check its spelling, and that its CRD is in this add-on or an earlier one", errUnserved, version)
		}
	}
	if !found.Namespaced {
		r.Namespace = ""
	}
	return c.dynamic.Resource(version.WithResource(found.Name)).Namespace(r.Namespace), r, nil
}

func (c *cluster) lookup(r ref) (metav1.APIResource, bool) {
	for _, resource := range c.served[schema.GroupVersion{Group: r.Group, Version: r.Version}] {
		if resource.Kind == r.Kind && !strings.Contains(resource.Name, "/") {
			return resource, true
		}
	}
	return metav1.APIResource{}, false
}

// hasStatus reports whether a controller is meant to report on r, whose kind has been looked up.
func (c *cluster) hasStatus(r ref) bool {
	found, _ := c.lookup(r)
	return slices.ContainsFunc(c.served[schema.GroupVersion{Group: r.Group, Version: r.Version}],
		func(resource metav1.APIResource) bool { return resource.Name == found.Name+"/status" })
}

// find returns the object that r names, or nil. A record may name a version that is no longer served.
func (c *cluster) find(ctx context.Context, r ref) (dynamic.ResourceInterface, *unstructured.Unstructured, error) {
	client, _, err := c.resource(ctx, r)
	if errors.Is(err, errUnserved) {
		client, err = c.anyVersion(ctx, r)
	}
	if client == nil {
		return nil, nil, err
	}
	live, err := get(ctx, client, r.Name)
	return client, live, err
}

func (c *cluster) anyVersion(ctx context.Context, r ref) (dynamic.ResourceInterface, error) {
	groups, err := c.typed.ServerGroupsWithContext(ctx)
	if err != nil {
		return nil, err
	}
	for _, group := range groups.Groups {
		if group.Name != r.Group {
			continue
		}
		for _, version := range group.Versions {
			r.Version = version.Version
			if client, _, err := c.resource(ctx, r); !errors.Is(err, errUnserved) {
				return client, err
			}
		}
	}
	return nil, nil
}

// get returns nil for an object that does not exist.
func get(ctx context.Context, client dynamic.ResourceInterface, name string) (*unstructured.Unstructured, error) {
	live, err := client.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return live, err
}

// unservedPatience lets an operator register its own CRDs, and still reports a mistyped kind soon.
const unservedPatience = time.Minute

// errPending marks a state that should pass by itself.
var errPending = errors.New("still waiting")

// retry repeats a request for as long as its failure may pass, and ctx lasts. It returns the last real failure.
func retry(ctx context.Context, request func() error) error {
	var last error
	for start, pause := time.Now(), 25*time.Millisecond; ; pause = min(2*pause, time.Second) {
		err := request()
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil && last != nil:
			return fmt.Errorf("%w: %w", context.Cause(ctx), last)
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case !passing(err), errors.Is(err, errUnserved) && time.Since(start) > unservedPatience:
			return err
		}
		last = err
		if clock.Sleep(ctx, pause) != nil {
			return fmt.Errorf("%w: %w", context.Cause(ctx), last)
		}
	}
}

func passing(err error) bool {
	text := err.Error()
	return kube.Transient(err) || errors.Is(err, errUnserved) || errors.Is(err, errPending) || apierrors.IsConflict(err) ||
		strings.Contains(text, "failed calling webhook") || strings.Contains(text, "conversion webhook for") ||
		// A new namespace gets its ServiceAccount, and a new quota its figures, a moment later.
		apierrors.IsForbidden(err) && (strings.Contains(text, "error looking up service account") || strings.Contains(text, "status unknown for quota"))
}

func withTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, timeout, fmt.Errorf("gave up after %s", timeout))
}
