package kube

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
)

// failedDial returns the cause, if a server could not be dialled.
func failedDial(err error) (*net.OpError, bool) {
	dial, ok := errors.AsType[*net.OpError](err)
	return dial, ok && dial.Op == "dial" && dial.Net == "tcp"
}

// unreachableError rewords a failed dial. All that it wraps stays, for Transient and the like to find.
type unreachableError struct {
	dial *net.OpError
	err  error
}

func (e unreachableError) Unwrap() error { return e.err }

// Error leaves out the request's URL, which tells nobody anything, and keeps what callers have put before it.
func (e unreachableError) Error() string {
	var doing string
	if request, ok := errors.AsType[*url.Error](e.err); ok {
		doing, _, _ = strings.Cut(e.err.Error(), request.Error())
	}
	return fmt.Sprintf("%sthe API server that the kubeconfig names cannot be reached; see that it runs, or get a new kubeconfig: %v", doing, e.dial)
}

// failuresBeforeWarning is reached by Retry within a second, and not by a command that gives up at once.
const failuresBeforeWarning = 8

// WarnIfAway returns a wrapper for a client's transports. It speaks once if Retry is waiting for an API that has never answered.
func WarnIfAway(warn func(string)) func(http.RoundTripper) http.RoundTripper {
	watch := &awayWatch{warn: warn}
	return func(next http.RoundTripper) http.RoundTripper { return watchedTransport{next, watch} }
}

type awayWatch struct {
	warn     func(string)
	failures atomic.Int64
	// settled is true once the API has answered, or the warning has been given.
	settled atomic.Bool
}

type watchedTransport struct {
	next  http.RoundTripper
	watch *awayWatch
}

// WrappedRoundTripper lets client-go reach the dialler and the idle connections.
func (t watchedTransport) WrappedRoundTripper() http.RoundTripper { return t.next }

func (t watchedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	if dial, failed := failedDial(err); err == nil {
		t.watch.settled.Store(true)
	} else if failed && t.watch.failures.Add(1) >= failuresBeforeWarning && !t.watch.settled.Swap(true) {
		t.watch.warn(fmt.Sprintf("waiting for the API server, which cannot be reached: %v", dial))
	}
	return response, err
}
