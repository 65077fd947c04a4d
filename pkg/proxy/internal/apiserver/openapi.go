package apiserver

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	openapiv2 "github.com/google/gnostic-models/openapiv2"
	"google.golang.org/protobuf/proto"
	"k8s.io/kube-openapi/pkg/handler3"
	"k8s.io/kube-openapi/pkg/spec3"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"kk.dev/kk/pkg/proxy/internal/kinds"
)

const (
	openAPIV2 = "/openapi/v2"
	openAPIV3 = "/openapi/v3"
)

var openAPIInfo = &spec.Info{InfoProps: spec.InfoProps{Title: "kk", Version: "unversioned"}}

func (s *Server) serveOpenAPI(w http.ResponseWriter, r *http.Request, path string) {
	documents, err := s.documents()
	document, contentType := documents[path], "application/json"
	if err == nil && document == nil {
		err = errNoSuchPath
	}
	if err == nil && path == openAPIV2 && strings.Contains(r.Header.Get("Accept"), "protobuf") {
		var parsed *openapiv2.Document
		if parsed, err = openapiv2.ParseDocument(document); err == nil {
			document, err = proto.Marshal(parsed)
			contentType = "application/com.github.proto-openapi.spec.v2.v1.0+protobuf"
		}
	}
	if err != nil {
		WriteError(w, r, err)
		return
	}
	w.Header().Set("Content-Type", contentType)
	_, _ = w.Write(document)
}

// openAPI returns the documents by path. Version 2 has only the schemas: kubectl checks a List's items against it.
func (s *Server) openAPI() (map[string][]byte, error) {
	older, groups := kinds.Models{V2: true}, map[string]*spec3.OpenAPI{}
	for _, r := range s.resources {
		rules, err := r.kind.Load()
		if err != nil {
			return nil, err
		}
		group := groups[r.kind.Path()]
		if group == nil {
			group = &spec3.OpenAPI{
				Version: "3.0.0", Info: openAPIInfo, Paths: &spec3.Paths{Paths: map[string]*spec3.Path{}},
				Components: &spec3.Components{Schemas: map[string]*spec.Schema{}},
			}
			groups[r.kind.Path()] = group
		}
		models := kinds.Models{Schemas: group.Components.Schemas}
		rules.Describe(&models)
		rules.Describe(&older)
		addPaths(group.Paths.Paths, r.kind, models.Ref(r.kind.ModelName()))
	}
	documents, index := map[string][]byte{}, handler3.OpenAPIV3Discovery{Paths: map[string]handler3.OpenAPIV3DiscoveryGroupVersion{}}
	for path, group := range groups {
		text, err := json.Marshal(group)
		if err != nil {
			return nil, err
		}
		documents[openAPIV3+path] = text
		index.Paths[path[1:]] = handler3.OpenAPIV3DiscoveryGroupVersion{
			ServerRelativeURL: fmt.Sprintf("%s%s?hash=%X", openAPIV3, path, sha256.Sum256(text)),
		}
	}
	swagger := spec.SwaggerProps{Swagger: "2.0", Info: openAPIInfo, Paths: &spec.Paths{}, Definitions: spec.Definitions{}}
	for name, model := range older.Schemas {
		swagger.Definitions[name] = *model
	}
	var err error
	if documents[openAPIV2], err = json.Marshal(&spec.Swagger{SwaggerProps: swagger}); err != nil {
		return nil, err
	}
	documents[openAPIV3], err = json.Marshal(index)
	return documents, err
}

// addPaths describes the writes and the read of one object. From these kubectl learns a resource's kind, its patch
// types, and that the server checks for unknown fields.
func addPaths(paths map[string]*spec3.Path, kind *kinds.Kind, model *spec.Schema) {
	content := func(schema *spec.Schema, mediaTypes ...string) map[string]*spec3.MediaType {
		byType := map[string]*spec3.MediaType{}
		for _, name := range mediaTypes {
			byType[name] = &spec3.MediaType{MediaTypeProps: spec3.MediaTypeProps{Schema: schema}}
		}
		return byType
	}
	parameters := func(in string, names ...string) (all []*spec3.Parameter) {
		for _, name := range names {
			all = append(all, &spec3.Parameter{ParameterProps: spec3.ParameterProps{Name: name, In: in, Required: in == "path", Schema: spec.StringProperty()}})
		}
		return all
	}
	whole := content(model, "application/json", "application/yaml")
	operation := func(action string, code int, body map[string]*spec3.MediaType) *spec3.Operation {
		o := &spec3.Operation{}
		o.AddExtension("x-kubernetes-action", action)
		o.AddExtension("x-kubernetes-group-version-kind", map[string]string{"group": kind.Group, "version": kind.Version, "kind": kind.Kind})
		o.Responses = &spec3.Responses{ResponsesProps: spec3.ResponsesProps{StatusCodeResponses: map[int]*spec3.Response{
			code: {ResponseProps: spec3.ResponseProps{Description: http.StatusText(code), Content: whole}},
		}}}
		if body != nil {
			o.RequestBody = &spec3.RequestBody{RequestBodyProps: spec3.RequestBodyProps{Content: body, Required: true}}
			o.Parameters = parameters("query", "dryRun", "fieldManager", "fieldValidation")
		}
		return o
	}
	collection, inPath := kind.Path()+"/"+kind.Plural, []string{}
	if kind.Namespaced {
		collection, inPath = kind.Path()+"/namespaces/{namespace}/"+kind.Plural, []string{"namespace"}
	}
	paths[collection] = &spec3.Path{PathProps: spec3.PathProps{
		Parameters: parameters("path", inPath...), Post: operation("post", http.StatusCreated, whole),
	}}
	paths[collection+"/{name}"] = &spec3.Path{PathProps: spec3.PathProps{
		Parameters: parameters("path", append(inPath, "name")...),
		Get:        operation("get", http.StatusOK, nil),
		Put:        operation("put", http.StatusOK, whole),
		Patch:      operation("patch", http.StatusOK, content(&spec.Schema{}, kind.PatchTypes()...)),
	}}
}
