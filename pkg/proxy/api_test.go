package proxy

import (
	"testing"

	"kk.dev/kk/test/apitest"
)

func connect(t testing.TB, options Options) *Connection {
	t.Helper()
	c, err := Connect(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := c.Close(); err != nil {
			t.Error(err)
		}
	})
	return c
}

func TestAPIAsTheHolder(t *testing.T) {
	t.Parallel()
	apitest.Run(t, connect(t, Options{Home: t.TempDir()}).Config)
}

func TestAPIOverTheSocket(t *testing.T) {
	t.Parallel()
	options := Options{Home: t.TempDir()}
	connect(t, options)
	apitest.Run(t, connect(t, options).Config)
}
