//go:build e2e

package e2e

import (
	"testing"

	"kk.dev/kk/pkg/proxy"
	"kk.dev/kk/test/apitest"
)

// pkg/proxy runs the same table against the embedded API.
func TestAPITableOnKubeAPIServer(t *testing.T) {
	connection, err := proxy.Connect(t.Context(), proxy.Options{Kubeconfig: startAPIServer(t)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { connection.Close() })
	apitest.Run(t, connection.Config)
}
