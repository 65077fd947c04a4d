package proxy

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"kk.dev/kk/pkg/store"
)

const twoClusters = `
current-context: one
clusters: [{name: one, cluster: {server: "https://one.invalid"}}, {name: two, cluster: {server: "https://two.invalid"}}]
contexts: [{name: one, context: {cluster: one}}, {name: two, context: {cluster: two, namespace: work}}]
`

func writeFile(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestChoosingTheAPI(t *testing.T) {
	file := writeFile(t, "config", twoClusters)
	t.Setenv("KUBECONFIG", file)
	for _, c := range []struct {
		options         Options
		host, namespace string
	}{
		{Options{Home: t.TempDir()}, embeddedHost, "default"},
		{Options{Home: t.TempDir(), Kubeconfig: file}, "https://one.invalid", "default"},
		{Options{Kubeconfig: file, Context: "two"}, "https://two.invalid", "work"},
		{Options{Context: "two"}, "https://two.invalid", "work"},
	} {
		got := connect(t, c.options)
		if got.Config.Host != c.host || got.Namespace != c.namespace || got.Embedded != (c.host == embeddedHost) {
			t.Errorf("%+v gave %s, %+v", c.options, got.Config.Host, got)
		}
	}
}

func TestBadOptionsAreErrors(t *testing.T) {
	for want, options := range map[string]Options{
		"no such file":     {Home: t.TempDir(), Kubeconfig: filepath.Join(t.TempDir(), "missing")},
		"broken":           {Home: t.TempDir(), Kubeconfig: writeFile(t, "broken", "clusters: [")},
		"names no cluster": {Home: t.TempDir(), Kubeconfig: writeFile(t, "empty", "")},
		"three":            {Home: t.TempDir(), Kubeconfig: writeFile(t, "config", twoClusters), Context: "three"},
		"is not a folder":  {Home: writeFile(t, "home", "")},
		"set KK_HOME":      {},
	} {
		if _, err := Connect(t.Context(), options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
	damaged := Options{Home: filepath.Dir(writeFile(t, "store.db", "not a store"))}
	if _, err := Connect(t.Context(), damaged); !errors.Is(err, store.ErrDamaged) {
		t.Errorf("a damaged store gave %v", err)
	}
}

func TestSecretsLastAndAreNotOnDiskInTheClear(t *testing.T) {
	const password = "a-password-to-look-for"
	options := Options{Home: t.TempDir()}
	holder, other := connect(t, options), connect(t, options)
	_, err := corev1client.NewForConfigOrDie(other.Config).Secrets("default").Create(t.Context(),
		&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "a"}, StringData: map[string]string{"k": password}}, metav1.CreateOptions{})
	must(t, errors.Join(err, other.Close(), holder.Close()))
	if file, err := os.ReadFile(filepath.Join(options.Home, "store.db")); err != nil || bytes.Contains(file, []byte(password)) {
		t.Errorf("the store holds the password, or %v", err)
	}
	got, err := corev1client.NewForConfigOrDie(connect(t, options).Config).Secrets("default").Get(t.Context(), "a", metav1.GetOptions{})
	if err != nil || string(got.Data["k"]) != password {
		t.Error(got, err)
	}
}
