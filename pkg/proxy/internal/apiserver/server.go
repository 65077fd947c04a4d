// Package apiserver serves the Kubernetes API from a store. Kubernetes' own request handlers and generic registry do
// the work; this package routes to them, and adds what a cluster gets from its controller manager.
package apiserver

import (
	"context"
	"fmt"
	"net/http"
	"runtime/debug"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/audit"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/filters"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/klog/v2"

	"kk.dev/kk/pkg/proxy/internal/kinds"
	"kk.dev/kk/pkg/store"
)

// Server is the API of one open store.
type Server struct {
	store *store.Store
	// opened is the store's revision when it was opened. It has no history from before.
	opened     uint64
	resources  []*resource
	namespaces *resource
	keys       keyLocks
	collector  *collector
	receipts   receipts
	handler    http.Handler
	documents  func() (map[string][]byte, error)
}

var requestInfos = request.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")}

// New starts a Server, which must be stopped before the store is closed. It keeps receipts in receiptDir.
func New(ctx context.Context, db *store.Store, served []*kinds.Kind, receiptDir string) (*Server, error) {
	s := &Server{store: db, receipts: receipts(receiptDir)}
	s.documents = sync.OnceValues(s.openAPI)
	s.handler = filters.WithWarningRecorder(http.HandlerFunc(s.route))
	for _, kind := range served {
		s.resources = append(s.resources, newResource(s, kind))
	}
	s.namespaces = s.find(corev1.SchemeGroupVersion.WithResource("namespaces"))
	var err error
	if s.opened, err = s.namespaces.stored.GetCurrentResourceVersion(ctx); err != nil {
		return nil, err
	}
	if err := s.settleReceipts(ctx); err != nil {
		return nil, err
	}
	if s.collector, err = newCollector(ctx, s); err != nil {
		return nil, err
	}
	if err := s.createDefaultNamespace(ctx); err != nil {
		return nil, err
	}
	s.collector.start()
	return s, nil
}

// Stop gives the garbage collector at most grace to finish. Whoever opens the store next does the rest.
func (s *Server) Stop(grace time.Duration) { s.collector.stop(grace) }

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	defer func() {
		if cause := recover(); cause != nil {
			klog.ErrorS(nil, "Request handler panicked", "path", r.URL.Path, "cause", cause, "stack", string(debug.Stack()))
			WriteError(w, r, apierrors.NewInternalError(fmt.Errorf("%v", cause)))
		}
	}()
	if id := r.Header.Get(WriteHeader); id != "" {
		s.serveOnce(w, r, id)
		return
	}
	s.handler.ServeHTTP(w, r)
}

func (s *Server) route(w http.ResponseWriter, r *http.Request) {
	info, err := requestInfos.NewRequestInfo(r)
	if err != nil {
		WriteError(w, r, apierrors.NewBadRequest(err.Error()))
		return
	}
	if !info.IsResourceRequest {
		s.serveDiscovery(w, r)
		return
	}
	target := s.find(schema.GroupVersionResource{Group: info.APIGroup, Version: info.APIVersion, Resource: info.Resource})
	if target == nil || !target.hasPath(info) {
		WriteError(w, r, errNoSuchPath)
		return
	}
	// The handlers expect each of these, and some panic without.
	ctx := audit.WithAuditContext(request.WithRequestInfo(r.Context(), info))
	ctx = request.WithReceivedTimestamp(request.WithUser(ctx, &user.DefaultInfo{Name: "kk"}), time.Now())
	if err := target.serve(w, r.WithContext(ctx), info); err != nil {
		WriteError(w, r, err)
	}
}

// IsWatch reports whether the answer to a request is a stream of events.
func IsWatch(r *http.Request) bool {
	if r.Method != http.MethodGet {
		return false
	}
	info, err := requestInfos.NewRequestInfo(r)
	return err == nil && info.Verb == "watch"
}

func (s *Server) find(wanted schema.GroupVersionResource) *resource {
	for _, r := range s.resources {
		if r.kind.Resource() == wanted {
			return r
		}
	}
	return nil
}

var errNoSuchPath = &apierrors.StatusError{ErrStatus: metav1.Status{
	Status: metav1.StatusFailure, Code: http.StatusNotFound, Reason: metav1.StatusReasonNotFound,
	Message: "the server could not find the requested resource",
}}

// WriteError answers with a Status.
func WriteError(w http.ResponseWriter, r *http.Request, err error) {
	responsewriters.ErrorNegotiated(err, kinds.Codecs(), corev1.SchemeGroupVersion, w, r)
}
