// Package kubetest gives a test an embedded API of its own.
package kubetest

import (
	"testing"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"kk.dev/kk/internal/kube"
	"kk.dev/kk/pkg/proxy"
)

// Start returns the way to an empty API, which ends with the test.
func Start(t testing.TB) (*rest.Config, client.WithWatch) {
	t.Helper()
	log.SetLogger(logr.Discard())
	connection, err := proxy.Connect(t.Context(), proxy.Options{Home: t.TempDir()})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, connection.Close()) })
	c, err := kube.NewClient(connection.Config)
	require.NoError(t, err)
	return connection.Config, c
}
