// Package kubetest gives a test an embedded API of its own.
package kubetest

import (
	"sync"
	"testing"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"kk.dev/kk/internal/kube"
	"kk.dev/kk/pkg/proxy"
)

// silence runs once, as SetLogger is not safe for parallel tests.
var silence = sync.OnceFunc(func() { log.SetLogger(logr.Discard()) })

// Start returns the way to an empty API, which ends with the test.
func Start(t testing.TB) (*rest.Config, client.WithWatch) {
	t.Helper()
	silence()
	connection, err := proxy.Connect(t.Context(), proxy.Options{Home: t.TempDir()})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, connection.Close()) })
	c, err := kube.NewClient(connection.Config)
	require.NoError(t, err)
	return connection.Config, c
}
