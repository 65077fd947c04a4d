package proxy

import (
	"testing"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kk.dev/kk/internal/kube"
	"kk.dev/kk/pkg/apis/v1alpha1"
	consts "kk.dev/kk/pkg/const"
)

func TestClustersAreCheckedUntilTheyAreDeleted(t *testing.T) {
	t.Parallel()
	api, err := kube.NewClient(connect(t, Options{Home: t.TempDir()}).Config)
	require.NoError(t, err)
	ctx, cluster := t.Context(), &v1alpha1.KKCluster{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "a", Finalizers: []string{consts.HostsFinalizer}},
		Spec: v1alpha1.KKClusterSpec{
			Version: "1.34", Hosts: []v1alpha1.ClusterHost{{Name: "a", Address: "10.244.0.1", Role: v1alpha1.RoleControlPlane}},
		},
	}
	err = api.Create(ctx, cluster)
	require.True(t, apierrors.IsInvalid(err), err)
	require.ErrorContains(t, err, "spec.version")
	require.ErrorContains(t, err, "spec.network.podCIDR")

	cluster.Spec.Version, cluster.Spec.Hosts[0].Address = "v1.34.3", "10.0.0.1"
	require.NoError(t, api.Create(ctx, cluster))
	cluster.Spec.Version = "1.34"
	require.ErrorContains(t, api.Update(ctx, cluster), "spec.version")

	require.NoError(t, api.Delete(ctx, cluster))
	require.NoError(t, api.Get(ctx, client.ObjectKeyFromObject(cluster), cluster))
	cluster.Spec.Version = "1.34"
	require.NoError(t, api.Update(ctx, cluster))
	cluster.Finalizers = nil
	require.NoError(t, api.Update(ctx, cluster))
	require.True(t, apierrors.IsNotFound(api.Get(ctx, client.ObjectKeyFromObject(cluster), cluster)))
}
