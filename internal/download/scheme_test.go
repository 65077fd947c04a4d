package download

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestASecureRegistryCannotSendALoginToAPlainServer(t *testing.T) {
	plain := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) }))
	defer plain.Close()
	client := &http.Client{Transport: FixScheme(plain.Client().Transport, "registry.example", "https")}
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, plain.URL, nil)
	require.NoError(t, err)
	response, err := client.Do(request)
	require.NoError(t, err, "a blob may come from there")
	require.NoError(t, response.Body.Close())

	request.SetBasicAuth("me", "secret")
	_, err = client.Do(request) //nolint:bodyclose // there is no response
	require.ErrorContains(t, err, "without TLS")
	_, err = client.Post(plain.URL, "text/plain", nil) //nolint:bodyclose // there is no response
	require.ErrorContains(t, err, "without TLS")
}
