package apitest

import (
	"regexp"
	"strings"
	"time"
)

// objectCases are about what all kinds share.
var objectCases = []testCase{
	{"create, read, update and delete", func(s *session) {
		s.get(configMaps+"/a").is(404, `{reason: NotFound, message: 'configmaps "a" not found'}`)
		made := s.post(configMaps, `{metadata: {name: a, uid: mine}, data: {k: one}}`).
			is(201, `{apiVersion: v1, kind: ConfigMap, metadata: {namespace: $ns, generation: null}, data: {k: one}}`)
		if len(made.meta("uid")) != 36 || made.meta("creationTimestamp") == "" {
			s.Fatal(made.text)
		}
		s.post(configMaps, `metadata: {name: a}`).is(409, `{reason: AlreadyExists, message: 'configmaps "a" already exists'}`)
		s.put(configMaps+"/a", `{metadata: {name: a}, data: {k: two}}`).is(200, `metadata: {uid: "`+made.meta("uid")+`"}`)
		s.put(configMaps+"/b", `metadata: {name: b}`).is(404)
		s.get(configMaps+"/a").is(200, `data: {k: two}`)
		s.delete(configMaps+"/a", "").is(200, `{kind: Status, status: Success, details: {name: a, kind: configmaps}}`)
		s.delete(configMaps+"/a", "").is(404)
	}},
	{"a stale write conflicts", func(s *session) {
		first := s.post(configMaps, `metadata: {name: a}`).is(201)
		s.put(configMaps+"/a", `{metadata: {name: a, `+first.version()+`}, data: {k: v}}`).is(200)
		s.put(configMaps+"/a", `metadata: {name: a, `+first.version()+`}`).is(409, `reason: Conflict`)
		s.merge(configMaps+"/a", `{metadata: {`+first.version()+`}, data: {k: w}}`).is(409, `reason: Conflict`)
		s.delete(configMaps+"/a", `preconditions: {`+first.version()+`}`).is(409, `reason: Conflict`)
		s.delete(configMaps+"/a", `preconditions: {uid: other}`).is(409, `reason: Conflict`)
	}},
	{"a write that changes nothing keeps the version", func(s *session) {
		applied := map[string]string{
			configMaps:  configMap + "metadata: {name: a}\ndata: {k: v}",
			secrets:     "{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {k: v}}",
			inventories: inventory + "metadata: {name: a}\nspec: {hosts: [{name: h}]}",
		}
		same := map[string]string{}
		for path, body := range applied {
			same[path] = `metadata: {` + s.apply(path+"/a?fieldManager=m", body).is(201).version() + `}`
		}
		// Managed fields carry the time, to the second.
		time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second)))
		for path, body := range applied {
			s.apply(path+"/a?fieldManager=m", body).is(200, same[path])
			s.merge(path+"/a", `{}`).is(200, same[path])
			s.put(path+"/a", s.get(path+"/a").text).is(200, same[path])
		}
	}},
	{"names", func(s *session) {
		if name := s.post(configMaps, `metadata: {generateName: run-}`).is(201).meta("name"); !regexp.MustCompile(`^run-\w{5}$`).MatchString(name) {
			s.Fatalf("generated %q", name)
		}
		s.post(configMaps, `metadata: {}`).invalid("metadata.name")
		s.post(configMaps, `metadata: {name: Not_DNS}`).invalid("metadata.name")
		s.post(pipelines, pipeline+"metadata: {name: ../x}\nspec: {inline: x}").invalid("metadata.name")
		s.post(configMaps, `metadata: {name: a, labels: {"a b": c}}`).invalid("metadata.labels")
		s.post(configMaps, `metadata: {name: a, finalizers: [plain]}`).is(422).says("metadata.finalizers")
		s.post(configMaps, `metadata: {name: a, namespace: other}`).is(400)
		s.put(configMaps+"/a", `metadata: {name: b}`).is(400)
	}},
	{"paths and methods that do not exist", func(s *session) {
		s.post(configMaps, `metadata: {name: a}`).is(201)
		s.get(namespace + "/nothings").is(404)
		s.get(configMaps + "/a/status").is(404)
		s.get("/api/v1/configmaps/a").is(404)
		s.post(configMaps+"/a", `metadata: {name: a}`).is(405)
		s.delete("/api/v1/namespaces?labelSelector=none", "").is(405)
		s.write("POST", configMaps, "xml", `{}`).is(415)
		s.post(configMaps, `{apiVersion: v1, kind: Secret, metadata: {name: b}}`).is(400)
	}},
	{"a dry run stores nothing", func(s *session) {
		s.post(configMaps+"?dryRun=All", `metadata: {name: a}`).is(201)
		s.post(pipelines+"?dryRun=All", pipeline+"metadata: {name: a}\nspec: {inline: x}").is(201, `spec: {inline: x}`)
		s.get(configMaps + "/a").is(404)
		s.get(pipelines + "/a").is(404)
		s.post(configMaps, `metadata: {name: a}`).is(201)
		s.post(configMaps+"?dryRun=All", `metadata: {name: a}`).is(409)
		s.merge(configMaps+"/a?dryRun=All", `data: {k: v}`).is(200, `data: {k: v}`)
		s.delete(configMaps+"/a", `dryRun: [All]`).is(200)
		s.delete(namespace, `dryRun: [All]`).is(200, `status: {phase: Terminating}`)
		s.get(configMaps+"/a").is(200, `data: null`)
		s.get(namespace).is(200, `status: {phase: Active}`)
	}},
	{"JSON, merge and strategic patches", func(s *session) {
		s.post(configMaps, `{metadata: {name: a, finalizers: [t.dev/a]}, data: {k: v, gone: x}}`).is(201)
		s.write("PATCH", configMaps+"/a", "json-patch+json", `[{op: replace, path: /data/k, value: w}]`).is(200, `data: {k: w}`)
		s.write("PATCH", configMaps+"/a", "json-patch+json", `[{op: test, path: /data/k, value: v}]`).is(422)
		s.merge(configMaps+"/a", `data: {gone: null}`).is(200, `data: {k: w, gone: null}`)
		s.write("PATCH", configMaps+"/a", "strategic-merge-patch+json", `metadata: {finalizers: [t.dev/b]}`).
			is(200, `metadata: {finalizers: [t.dev/b, t.dev/a]}`)
		s.merge(configMaps+"/missing", `{}`).is(404)

		s.post(inventories, inventory+"metadata: {name: a}\nspec: {hosts: [{name: h}]}").is(201)
		s.write("PATCH", inventories+"/a", "json-patch+json", `[{op: add, path: /spec/hosts/-, value: {name: i}}]`).
			is(200, `spec: {hosts: [{name: h}, {name: i}]}`)
		s.write("PATCH", inventories+"/a", "strategic-merge-patch+json", `{}`).is(415)
	}},
	{"server-side apply tracks managers", func(s *session) {
		at := func(manager string) string { return configMaps + "/a?fieldManager=" + manager }
		head := configMap + "metadata: {name: a}\n"
		s.apply(configMaps+"/a", head).is(422)
		s.apply(at("one"), head+`data: {k: v, old: v}`).
			is(201, `metadata: {managedFields: [{manager: one, operation: Apply, fieldsV1: {"f:data": {"f:k": {}}}}]}`)
		s.apply(at("two"), head+`data: {k: w}`).is(409, `details: {causes: [{reason: FieldManagerConflict, field: .data.k}]}`)
		s.apply(at("two&force=true"), head+`data: {k: w}`).is(200, `data: {k: w, old: v}`)
		s.apply(at("one"), head).is(200, `data: {k: w, old: null}`)
		s.merge(configMaps+"/a", `data: {more: v}`).is(200, `metadata: {managedFields: [{manager: two}, {manager: apitest, operation: Update}]}`)
		for _, name := range []string{"a", "b"} {
			s.apply(at(name), configMap+`metadata: {name: a, finalizers: [t.dev/`+name+`], ownerReferences: [{apiVersion: t.dev/v1, kind: T, name: t, uid: `+name+`}]}`).is(200)
		}
		s.get(configMaps+"/a").is(200, `metadata: {finalizers: [t.dev/a, t.dev/b], ownerReferences: [{uid: a}, {uid: b}]}`)
	}},
	{"unknown fields are refused, reported or dropped", func(s *session) {
		for path, head := range map[string]string{configMaps: configMap, inventories: inventory + "spec: {}\n"} {
			body := head + "metadata: {generateName: a, lables: {}}\nextra: 1"
			s.post(path+"?fieldValidation=Strict", body).is(400).says(`unknown field \"extra\"`).says(`unknown field \"metadata.lables\"`)
			warned := s.post(path, body).is(201, `{extra: null, metadata: {lables: null}}`)
			if got := warned.header.Values("Warning"); len(got) != 2 || !strings.Contains(got[0], "unknown field") {
				s.Errorf("%s: warnings %q", path, got)
			}
			if got := s.post(path+"?fieldValidation=Ignore", body).is(201, `extra: null`).header.Get("Warning"); got != "" {
				s.Errorf("%s: warning %q", path, got)
			}
			s.merge(path+"/"+warned.meta("name")+"?fieldValidation=Strict", `extra: 1`).is(422).says(`unknown field \"extra\"`)
		}
	}},
	{"finalizers hold an object", func(s *session) {
		s.post(pipelines, pipeline+"metadata: {name: a, finalizers: [t.dev/hold]}\nspec: {inline: x}").is(201)
		if s.delete(pipelines+"/a", "").is(200, `{kind: Pipeline, metadata: {generation: 2}}`).meta("deletionTimestamp") == "" {
			s.Fatal("no deletionTimestamp")
		}
		s.merge(pipelines+"/a", `metadata: {finalizers: [t.dev/hold, t.dev/late]}`).invalid("metadata.finalizers")
		s.post(pipelines, pipeline+"metadata: {name: a}\nspec: {inline: x}").is(409).says("object is being deleted")
		s.merge(pipelines+"/a", `metadata: {finalizers: null}`).is(200)
		s.get(pipelines + "/a").is(404)
	}},
}
