package addon

import (
	"context"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/kubernetes/scheme"
)

func capabilities(version string, apis []string) (*common.Capabilities, error) {
	parsed, err := common.ParseKubeVersion(version)
	if err != nil {
		return nil, err
	}
	slices.Sort(apis)
	return &common.Capabilities{KubeVersion: *parsed, APIVersions: slices.Compact(apis), HelmVersion: common.DefaultCapabilities.HelmVersion}, nil
}

// offlineAPIs lists what a new cluster serves, which is no alpha or beta version, and what the CRDs among objects add.
func offlineAPIs(objects []object) []string {
	var apis []string
	add := func(groupVersion, kind string) { apis = append(apis, groupVersion, groupVersion+"/"+kind) }
	add("apiextensions.k8s.io/v1", "CustomResourceDefinition")
	add("apiregistration.k8s.io/v1", "APIService")
	for kind := range scheme.Scheme.AllKnownTypes() {
		if strings.Trim(kind.Version, "v0123456789") == "" {
			add(kind.GroupVersion().String(), kind.Kind)
		}
	}
	for _, o := range objects {
		if o.ref("").groupKind() != kindCRD {
			continue
		}
		for _, item := range nested[[]any](o.Object, "spec", "versions") {
			if version, _ := item.(map[string]any); nested[bool](version, "served") {
				add(nested[string](o.Object, "spec", "group")+"/"+nested[string](version, "name"), nested[string](o.Object, "spec", "names", "kind"))
			}
		}
	}
	return apis
}

func (c *cluster) capabilities(ctx context.Context) (*common.Capabilities, error) {
	var version string
	var apis []string
	err := retry(ctx, func() error {
		info, err := c.typed.ServerVersionWithContext(ctx)
		if err != nil {
			return err
		}
		// An extension server that is down must not stop an install, which may be what mends it.
		_, lists, err := c.typed.ServerGroupsAndResourcesWithContext(ctx)
		if err != nil && !discovery.IsGroupDiscoveryFailedError(err) {
			return err
		}
		version = info.GitVersion
		for _, list := range lists {
			apis = append(apis, list.GroupVersion)
			for _, resource := range list.APIResources {
				apis = append(apis, list.GroupVersion+"/"+resource.Kind)
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return capabilities(version, apis)
}
