package apiserver

import (
	"io"
	"net/http"
	"runtime"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	libraries "k8s.io/component-base/version"
)

func (s *Server) serveDiscovery(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodGet {
		WriteError(w, r, apierrors.NewMethodNotSupported(schema.GroupResource{Resource: r.URL.Path}, r.Method))
		return
	}
	answer := func(document any) { responsewriters.WriteRawJSON(http.StatusOK, document, w) }
	path := strings.TrimSuffix(r.URL.Path, "/")
	switch path {
	case "/livez", "/readyz", "/healthz":
		_, _ = io.WriteString(w, "ok")
		return
	case "/version":
		major, minor, _ := strings.Cut(libraries.DefaultKubeBinaryVersion, ".")
		answer(version.Info{
			Major: major, Minor: minor, GitVersion: "v" + major + "." + minor + ".0+kk",
			GoVersion: runtime.Version(), Compiler: runtime.Compiler, Platform: runtime.GOOS + "/" + runtime.GOARCH,
		})
		return
	case "/api":
		answer(metav1.APIVersions{TypeMeta: metav1.TypeMeta{Kind: "APIVersions"}, Versions: []string{"v1"}})
		return
	case "/apis":
		answer(metav1.APIGroupList{TypeMeta: typeMeta("APIGroupList"), Groups: s.groups()})
		return
	}
	if strings.HasPrefix(path, "/openapi/") {
		s.serveOpenAPI(w, r, path)
		return
	}
	if list := s.resourceList(path); len(list.APIResources) > 0 {
		answer(list)
		return
	}
	for _, group := range s.groups() {
		if path == "/apis/"+group.Name {
			group.TypeMeta = typeMeta("APIGroup")
			answer(group)
			return
		}
	}
	WriteError(w, r, errNoSuchPath)
}

func typeMeta(kind string) metav1.TypeMeta { return metav1.TypeMeta{APIVersion: "v1", Kind: kind} }

func (s *Server) groups() (groups []metav1.APIGroup) {
	for _, r := range s.resources {
		if r.kind.Group == "" {
			continue
		}
		served := metav1.GroupVersionForDiscovery{GroupVersion: r.kind.GroupVersion().String(), Version: r.kind.Version}
		i := slices.IndexFunc(groups, func(g metav1.APIGroup) bool { return g.Name == r.kind.Group })
		if i < 0 {
			i, groups = len(groups), append(groups, metav1.APIGroup{Name: r.kind.Group, PreferredVersion: served})
		}
		if !slices.Contains(groups[i].Versions, served) {
			groups[i].Versions = append(groups[i].Versions, served)
		}
	}
	return groups
}

func (s *Server) resourceList(path string) metav1.APIResourceList {
	list := metav1.APIResourceList{TypeMeta: typeMeta("APIResourceList")}
	for _, r := range s.resources {
		k := r.kind
		if k.Path() != path {
			continue
		}
		verbs := []string{"create", "delete", "get", "list", "patch", "update", "watch"}
		if r != s.namespaces {
			verbs = append(verbs, "deletecollection")
		}
		list.GroupVersion = k.GroupVersion().String()
		list.APIResources = append(list.APIResources, metav1.APIResource{
			Name: k.Plural, SingularName: k.Singular, Kind: k.Kind, Namespaced: k.Namespaced,
			ShortNames: k.ShortNames, Categories: k.Categories, Verbs: verbs,
		})
		if k.HasStatus {
			list.APIResources = append(list.APIResources, metav1.APIResource{
				Name: k.Plural + "/status", Kind: k.Kind, Namespaced: k.Namespaced, Verbs: []string{"get", "patch", "update"},
			})
		}
	}
	return list
}
