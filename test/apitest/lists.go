package apitest

import "net/url"

const (
	asTable        = "application/json;as=Table;g=meta.k8s.io;v=v1"
	asMetadata     = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
	asMetadataList = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
)

// eachKind runs a case with one kind of Kubernetes' and one of kk's. head starts an object, up to its metadata.
func eachKind(run func(s *session, path, head string)) func(*session) {
	return func(s *session) {
		run(s, secrets, "metadata: ")
		run(s, inventories, inventory+"spec: {}\nmetadata: ")
	}
}

var listCases = []testCase{
	{"selectors", eachKind(func(s *session, path, head string) {
		for _, metadata := range []string{`{name: a, labels: {k: one}}`, `{name: b, labels: {k: two}}`, `{name: c}`} {
			s.post(path, head+metadata).is(201)
		}
		s.get(path+"?labelSelector=k=two").is(200, `items: [{metadata: {name: b}}]`)
		s.get(path+"?labelSelector=!k").is(200, `items: [{metadata: {name: c}}]`)
		s.get(path+"?labelSelector=k+in+(one,two)&fieldSelector=metadata.name!=b").is(200, `items: [{metadata: {name: a}}]`)
		s.get(path+"?fieldSelector=metadata.name=none").is(200, `items: []`)
		s.get(path + "?fieldSelector=spec.x=y").is(400).says("field label not supported: spec.x")
		s.get(path + "?labelSelector=((").is(400)
		s.delete(path+"?labelSelector=k", "").is(200)
		s.get(path).is(200, `items: [{metadata: {name: c}}]`)
	})},
	{"lists across namespaces", func(s *session) {
		s.post(secrets, `{metadata: {name: a}, type: t.dev/$ns}`).is(201)
		s.post(secrets, `metadata: {name: b}`).is(201)
		s.get("/api/v1/secrets?fieldSelector=type=t.dev/$ns").is(200, `{kind: SecretList, items: [{metadata: {name: a, namespace: $ns}}]}`)
		s.get("/api/v1/secrets?fieldSelector=metadata.namespace=$ns").is(200, `items: [{}, {}]`)
	}},
	{"pages are of one moment", eachKind(func(s *session, path, head string) {
		for _, name := range []string{"c", "a", "b"} {
			s.post(path, head+`{name: `+name+`}`).is(201)
		}
		first := s.get(path+"?limit=2").is(200, `{metadata: {remainingItemCount: 1}, items: [{metadata: {name: a}}, {metadata: {name: b}}]}`)
		s.delete(path+"/c", "").is(200)
		s.post(path, head+`{name: d}`).is(201)
		s.get(path+"?limit=2&continue="+url.QueryEscape(first.meta("continue"))).
			is(200, `{metadata: {`+first.version()+`}, items: [{metadata: {name: c}}]}`)
		s.get(path + "?limit=2&continue=nonsense").is(400)
	})},
	{"a watch follows on from a list", eachKind(func(s *session, path, head string) {
		s.post(path, head+`{name: before, labels: {k: v}}`).is(201)
		from := s.get(path).meta("resourceVersion")
		s.post(path, head+`{name: a, labels: {k: v}}`).is(201)
		next := s.watch(path+"?watch=true&labelSelector=k&resourceVersion="+from, "application/json")
		s.post(path, head+`{name: unselected}`).is(201)
		changed := s.merge(path+"/a", `metadata: {labels: {k: w}}`).is(200)
		s.merge(path+"/a", `metadata: {labels: null}`).is(200)
		s.delete(path+"/before", "").is(200)
		next().is(200, `{type: ADDED, object: {metadata: {name: a}}}`)
		next().is(200, `{type: MODIFIED, object: {metadata: {`+changed.version()+`}}}`)
		next().is(200, `{type: DELETED, object: {metadata: {name: a, labels: {k: w}}}}`)
		next().is(200, `{type: DELETED, object: {metadata: {name: before}}}`)
	})},
	{"a watch can start with the present state", eachKind(func(s *session, path, head string) {
		s.post(path, head+`{name: a}`).is(201)
		next := s.watch(path+"?watch=true", "application/json")
		next().is(200, `{type: ADDED, object: {metadata: {name: a}}}`)
		s.post(path, head+`{name: b}`).is(201)
		next().is(200, `{type: ADDED, object: {metadata: {name: b}}}`)
	})},
	{"metadata alone", eachKind(func(s *session, path, head string) {
		made := s.post(path, head+`{name: a}`).is(201)
		const bare = `{kind: PartialObjectMetadata, metadata: {name: a}, spec: null, type: null}`
		s.getAs(path+"/a", asMetadata).is(200, bare)
		s.getAs(path, asMetadataList).is(200, `{kind: PartialObjectMetadataList, items: [`+bare+`]}`)
		next := s.watch(path+"?watch=true&resourceVersion="+made.meta("resourceVersion"), asMetadata)
		s.delete(path+"/a", "").is(200)
		next().is(200, `{type: DELETED, object: `+bare+`}`)
	})},
	{"tables", func(s *session) {
		s.post(secrets, `{metadata: {name: a}, stringData: {k: v}}`).is(201)
		s.post(leases, `{metadata: {name: a}, spec: {holderIdentity: me}}`).is(201)
		s.post(events, `{metadata: {name: a}, involvedObject: {kind: Lease, namespace: $ns, name: a}, reason: R, type: Normal, message: m}`).is(201)
		s.post(pipelines, pipeline+"metadata: {name: a}\nspec: {inline: x}").is(201)
		s.getAs(secrets, asTable).is(200, `columnDefinitions: [{name: Name, format: name}, {name: Type}, {name: Data}, {name: Age}]`,
			`rows: [{object: {kind: PartialObjectMetadata, metadata: {name: a}}}]`).says(`["a","Opaque",1,`)
		s.getAs(configMaps, asTable).is(200, `{columnDefinitions: [{name: Name}, {name: Data}, {name: Age}], rows: []}`)
		s.getAs(leases+"/a", asTable).is(200).says(`["a","me",`)
		s.getAs(namespace, asTable).is(200).says(`"Active"`)
		s.getAs(events, asTable).is(200).says(`"Normal","R","lease/a","","","m",`)
		s.getAs(pipelines, asTable).is(200).says(`{"name":"Phase"`).says(`["a","Pending",`)
		s.watch(pipelines+"?watch=true", asTable)().is(200, `{type: ADDED, object: {kind: Table, rows: [{}]}}`)
	}},
}
