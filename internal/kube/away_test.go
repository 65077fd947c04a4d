package kube

import (
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAnUnreachableAPIKeepsWhatWasBeingDone(t *testing.T) {
	request := &url.Error{Op: "Get", URL: "https://api.invalid/apis?limit=500", Err: &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}}
	err := Explain(fmt.Errorf("placement shop: %w", request))
	require.EqualError(t, err, "placement shop: the API server that the kubeconfig names cannot be reached; "+
		"see that it runs, or get a new kubeconfig: dial tcp: connection refused")
	require.True(t, Transient(err))
	require.Equal(t, err, Explain(err))
}

type scripted struct{ err error }

func (s *scripted) RoundTrip(*http.Request) (*http.Response, error) {
	if s.err != nil {
		return nil, s.err
	}
	return &http.Response{Body: http.NoBody}, nil
}

func TestWaitingIsSaidOnceAndOnlyOfAnAPIThatNeverAnswered(t *testing.T) {
	refused := &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}
	warnings := func(outcomes ...error) (said []string) {
		server := &scripted{}
		transport := WarnIfAway(func(text string) { said = append(said, text) })(server)
		for _, server.err = range outcomes {
			if response, err := transport.RoundTrip(&http.Request{}); err == nil {
				require.NoError(t, response.Body.Close())
			}
		}
		return said
	}
	outage := slices.Repeat([]error{refused}, 30)
	require.Equal(t, []string{"waiting for the API server, which cannot be reached: dial tcp: connection refused"}, warnings(outage...))
	require.Empty(t, warnings(refused, refused))
	require.Empty(t, warnings(append([]error{nil}, outage...)...))
}
