package proxy

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
)

func TestPublishedAPINeedsTheTokenAndOutlivesTheHolder(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	holder, kubeconfig := startChild(t, home), filepath.Join(home, "kubeconfig")
	endpoint, err := connect(t, Options{Home: home}).Publish("localhost:0", kubeconfig)
	must(t, err)
	if info, err := os.Stat(kubeconfig); err != nil || info.Mode().Perm() != 0o600 {
		t.Fatal(info, err)
	}
	outside := connect(t, Options{Kubeconfig: kubeconfig})
	for _, token := range []string{"", "wrong", outside.Config.BearerToken[1:]} {
		config := rest.CopyConfig(outside.Config)
		config.BearerToken = token
		_, listErr := configMaps(&Connection{Config: config, Namespace: "default"}).List(t.Context(), metav1.ListOptions{})
		_, versionErr := discovery.NewDiscoveryClientForConfigOrDie(config).ServerVersion()
		if !apierrors.IsUnauthorized(listErr) || !apierrors.IsUnauthorized(versionErr) {
			t.Errorf("token %q gave %v and %v", token, listErr, versionErr)
		}
	}
	changes, err := configMaps(outside).Watch(t.Context(), metav1.ListOptions{})
	must(t, err)
	for _, name := range []string{"before", "after"} {
		create(t, outside, name)
		if got, ok := (<-changes.ResultChan()).Object.(metav1.Object); !ok || got.GetName() != name {
			t.Fatalf("the watch gave %v, not %s", got, name)
		}
		holder.kill()
	}
	must(t, endpoint.Close())
	if _, err := os.Stat(kubeconfig); err == nil {
		t.Error("the kubeconfig is still there")
	}
}

func TestOnlyLoopbackAddressesAreAccepted(t *testing.T) {
	for address, want := range map[string]bool{
		"127.0.0.1:0": true, "127.1.2.3:6443": true, "[::1]:0": true, "localhost:6443": true,
		":0": false, "0.0.0.0:0": false, "[::]:0": false, "192.0.2.1:0": false, "localhost.invalid:0": false, "127.0.0.1": false, "": false,
	} {
		if _, err := loopbackAddress(address); (err == nil) != want {
			t.Errorf("%q: %v", address, err)
		}
	}
}

func TestPublishReplacesOnlyItsOwnKubeconfig(t *testing.T) {
	t.Parallel()
	c := connect(t, Options{Home: t.TempDir()})
	theirs := writeFile(t, "config", twoClusters)
	if _, err := c.Publish("127.0.0.1:0", theirs); err == nil || !strings.Contains(err.Error(), "was not written by kk serve") {
		t.Errorf("got %v", err)
	}
	if text, _ := os.ReadFile(theirs); string(text) != twoClusters {
		t.Errorf("the file now holds %s", text)
	}
	ours := filepath.Join(t.TempDir(), "config")
	first, err := c.Publish("127.0.0.1:0", ours)
	must(t, err)
	second, err := c.Publish("127.0.0.1:0", ours)
	must(t, err)
	defer second.Close()
	must(t, first.Close())
	if got := connect(t, Options{Kubeconfig: ours}).Config.Host; got != second.URL {
		t.Errorf("the kubeconfig names %s, not %s", got, second.URL)
	}
}
