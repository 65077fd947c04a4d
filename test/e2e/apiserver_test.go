//go:build e2e

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

// startAPIServer starts a real etcd and kube-apiserver with kk's CRDs, and a controller manager that collects garbage
// and empties namespaces. It returns the path of an administrator's kubeconfig. All of it stops when the test ends.
func startAPIServer(t testing.TB) string {
	t.Helper()
	environment := &envtest.Environment{
		// Otherwise a variable could point the tests at somebody's cluster.
		UseExistingCluster:       ptr.To(false),
		CRDInstallOptions:        envtest.CRDInstallOptions{Paths: []string{"../../builtin/crds"}, ErrorIfPathMissing: true, MaxTime: time.Minute},
		ControlPlaneStartTimeout: 3 * time.Minute,
		ControlPlaneStopTimeout:  time.Minute,
		ControlPlane: envtest.ControlPlane{
			APIServer: &envtest.APIServer{Path: tool(t, "kube-apiserver")},
			Etcd:      &envtest.Etcd{Path: tool(t, "etcd")}, KubectlPath: tool(t, "kubectl"),
		},
	}
	// By default it looks for a route to the outside, which a test machine may not have.
	environment.ControlPlane.APIServer.Configure().Set("advertise-address", "127.0.0.1").Set("endpoint-reconciler-type", "none")
	t.Cleanup(func() {
		if err := environment.Stop(); err != nil {
			t.Log(err)
		}
	})
	if _, err := environment.Start(); err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	kubeconfig := filepath.Join(dir, "kubeconfig")
	if err := os.WriteFile(kubeconfig, environment.KubeConfig, 0o600); err != nil {
		t.Fatal(err)
	}
	log := filepath.Join(dir, "controllers.log")
	controllers := exec.Command(tool(t, "kube-controller-manager"), "--kubeconfig", kubeconfig, "--secure-port=0",
		"--leader-elect=false", "--controllers=garbagecollector,namespace", "--kube-api-qps=500", "--kube-api-burst=500",
		"--flex-volume-plugin-dir", dir)
	output, err := os.Create(log)
	if err != nil {
		t.Fatal(err)
	}
	defer output.Close()
	controllers.Stderr = output
	if err := controllers.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = controllers.Process.Kill()
		if _ = controllers.Wait(); controllers.ProcessState.Exited() {
			text, _ := os.ReadFile(log)
			t.Errorf("kube-controller-manager stopped early:\n%s", text)
		}
	})
	return kubeconfig
}
