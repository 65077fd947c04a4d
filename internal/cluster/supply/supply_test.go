package supply_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kk.dev/kk/internal/blob"
	"kk.dev/kk/internal/bundle"
	"kk.dev/kk/internal/childrun"
	"kk.dev/kk/internal/cluster/supply"
	"kk.dev/kk/internal/kube/kubetest"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

func item(content string) supply.Item {
	return supply.Item{Digest: blob.Of([]byte(content)), Size: int64(len(content)), Of: "program " + content}
}

// site has the control planes c1, which is down, and c2, which holds stock. asked lists the runs.
type site struct {
	*supply.Supply
	asked []string
}

func newSite(t *testing.T, stock ...string) *site {
	_, api := kubetest.Start(t)
	s := &site{Supply: &supply.Supply{
		API: api, Store: blob.Store{Dir: t.TempDir()}, Owner: &v1alpha1.KKCluster{ObjectMeta: metav1.ObjectMeta{Namespace: "default"}},
		Planes: []childrun.Target{{ClusterHost: v1alpha1.ClusterHost{Name: "c1"}}, {ClusterHost: v1alpha1.ClusterHost{Name: "c2"}}},
	}}
	s.Run = func(_ context.Context, request childrun.Request) (childrun.Result, error) {
		host, limits := request.Targets[0].Name, request.Vars.(map[string]map[blob.Digest]int64)["limits"]
		s.asked = append(s.asked, fmt.Sprint(host, " ", len(limits)))
		if host == "c1" {
			return childrun.Result{Pipeline: "p", Hosts: map[string]childrun.HostResult{host: {Failure: &childrun.Failure{Task: "Fetch", Message: "no route"}}}}, nil
		}
		for _, content := range stock {
			if limits[item(content).Digest] > 0 {
				_, _, err := s.Store.PutUnsynced(strings.NewReader(content), "")
				assert.NoError(t, err)
			}
		}
		return childrun.Result{Pipeline: "p"}, nil
	}
	return s
}

func (s *site) push(t *testing.T, contents ...string) {
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	t.Cleanup(server.Close)
	s.Registry = &v1alpha1.OCISource{Reference: server.Listener.Addr().String() + "/kk/bundle", PlainHTTP: true}
	repository, err := name.NewRepository(s.Registry.Reference)
	require.NoError(t, err)
	for _, content := range contents {
		require.NoError(t, remote.WriteLayer(repository, static.NewLayer([]byte(content), "application/octet-stream")))
	}
}

func TestStepsSideBySideFetchEachBlobOnce(t *testing.T) {
	s := newSite(t, "a", "b", "c")
	var steps sync.WaitGroup
	for range 8 {
		steps.Go(func() { assert.NoError(t, s.Get(t.Context(), item("a"), item("b"), item("a"))) })
	}
	steps.Wait()
	require.NoError(t, s.Get(t.Context(), item("a"), item("c")))
	require.Equal(t, []string{"c1 2", "c2 2", "c2 1"}, s.asked)
}

func TestControlPlanesGiveWhatTheRegistryDoesNot(t *testing.T) {
	s := newSite(t, "a", "b")
	s.push(t, "a")
	require.NoError(t, s.Get(t.Context(), item("a")))
	require.Empty(t, s.asked)
	require.NoError(t, s.Get(t.Context(), item("b")))

	err := s.Get(t.Context(), item("lost"))
	require.ErrorIs(t, err, blob.ErrMissing)
	for _, want := range []string{"program lost", "`kk apply`", "`kk bundle push`", "c1: Fetch: no route"} {
		require.ErrorContains(t, err, want)
	}
	require.ErrorContains(t, s.Get(t.Context(), supply.Item{Digest: "../x", Of: "the list"}), `the list: "../x" is not`)
}

func TestARegistryThatCannotBeAskedIsNotSaidToLackAnything(t *testing.T) {
	s := newSite(t)
	s.Run, s.Planes = nil, nil
	s.push(t)
	require.ErrorContains(t, s.Get(t.Context(), item("a")), "fill the registry")

	untrusted := httptest.NewUnstartedServer(nil)
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()
	s.Registry = &v1alpha1.OCISource{Reference: untrusted.Listener.Addr().String() + "/kk/bundle"}
	err := s.Get(t.Context(), item("a"))
	require.ErrorContains(t, err, `put its CA in a Secret as "ca.crt"`)
	require.NotContains(t, err.Error(), "fill the registry")
}

func TestStockIsWhatSurveysReadAndWhatTheRegistryLacks(t *testing.T) {
	manifest := fmt.Sprintf(`{"schemaVersion":2,"config":{"digest":%q,"size":6},"layers":[{"digest":%q,"size":5}]}`, item("config").Digest, item("layer").Digest)
	s := newSite(t, manifest)
	spec := &v1alpha1.KKClusterSpec{Artifacts: string(item("list").Digest), Hooks: v1alpha1.Hooks{Sources: string(item("hooks").Digest)}}
	list := &bundle.Manifest{
		Files:  []bundle.File{{Kind: bundle.Program, Digest: item("kubelet").Digest}, {Kind: bundle.Chart, Digest: item("chart").Digest}},
		Images: []bundle.Image{{Name: "pause", Digest: item(manifest).Digest}},
	}
	requireStock := func(contents ...string) {
		t.Helper()
		var want []blob.Digest
		for _, content := range append(contents, "list", "hooks", "chart", manifest) {
			want = append(want, item(content).Digest)
		}
		stock, err := s.Stock(t.Context(), spec, list, nil)
		require.NoError(t, err)
		require.ElementsMatch(t, want, supply.Digests(stock.Items(func(d blob.Digest) bool { return d == item("config").Digest })))
	}
	requireStock("kubelet", "config", "layer")
	s.push(t, "kubelet", "config", "chart")
	requireStock("layer")

	s.Registry.SecretRef = &v1alpha1.Reference{Name: "absent"}
	requireStock("config")
	stock, err := s.Stock(t.Context(), spec, list)
	require.NoError(t, err)
	require.ErrorContains(t, stock.Doubt, "absent")
}
