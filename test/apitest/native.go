package apitest

import "strings"

// nativeCases are about the rules of Kubernetes' own kinds.
var nativeCases = []testCase{
	{"a Secret's stringData joins its data", func(s *session) {
		s.post(secrets, `{metadata: {name: a}, data: {k: b2xk, kept: b2xk}, stringData: {k: new}}`).
			is(201, `{type: Opaque, data: {k: bmV3, kept: b2xk}, stringData: null}`)
		s.merge(secrets+"/a", `stringData: {more: new}`).is(200, `{data: {k: bmV3, more: bmV3}, stringData: null}`)
		s.apply(secrets+"/b?fieldManager=m", `{apiVersion: v1, kind: Secret, metadata: {name: b}, stringData: {k: new}}`).
			is(201, `{type: Opaque, data: {k: bmV3}, stringData: null}`)
	}},
	{"a Secret's type is fixed, and names its keys", func(s *session) {
		s.post(secrets, `{metadata: {name: a}, type: kubernetes.io/ssh-auth}`).invalid("data[ssh-privatekey]")
		s.post(secrets, `{metadata: {name: a}, type: kubernetes.io/tls, stringData: {tls.crt: x}}`).invalid("data[tls.key]")
		s.post(secrets, `{metadata: {name: a}, type: kubernetes.io/basic-auth}`).invalid("data[password]")
		s.post(secrets, `{metadata: {name: a}, type: kubernetes.io/dockerconfigjson, stringData: {.dockerconfigjson: x}}`).
			invalid("data[.dockerconfigjson]")
		s.post(secrets, `{metadata: {name: a}, type: kubernetes.io/basic-auth, stringData: {password: x}}`).is(201)
		s.merge(secrets+"/a", `type: Opaque`).invalid("type")
	}},
	{"immutable data", func(s *session) {
		for _, path := range []string{secrets, configMaps} {
			s.post(path, `{metadata: {name: a}, immutable: true, data: {k: b2xk}}`).is(201)
			s.merge(path+"/a", `data: {k: bmV3}`).invalid("data")
			s.merge(path+"/a", `immutable: false`).invalid("immutable")
			s.merge(path+"/a", `metadata: {labels: {k: v}}`).is(200)
			s.delete(path+"/a", "").is(200)
		}
	}},
	{"keys of data", func(s *session) {
		s.post(secrets, `{metadata: {name: a}, stringData: {a/b: x}}`).invalid("data[a/b]")
		s.post(configMaps, `{metadata: {name: a}, data: {"..": x}}`).invalid("data[..]")
		s.post(configMaps, `{metadata: {name: a}, data: {k: x}, binaryData: {k: eA==}}`).invalid("data[k]")
	}},
	{"sizes", func(s *session) {
		mebibyte := strings.Repeat("x", 1<<20)
		s.post(secrets, `{metadata: {name: a}, stringData: {k: `+mebibyte+`}}`).is(201)
		s.post(configMaps, `{metadata: {name: a}, data: {k: `+mebibyte+`}}`).is(201)
		s.merge(secrets+"/a", `stringData: {more: x}`).is(422, `details: {causes: [{reason: FieldValueTooLong}]}`)
		s.merge(configMaps+"/a", `binaryData: {more: eA==}`).is(422, `details: {causes: [{reason: FieldValueTooLong}]}`)
		s.post(configMaps, `{metadata: {name: b}, data: {k: `+strings.Repeat(mebibyte, 3)+`}}`).is(413)
	}},
	{"a Lease is never overwritten blindly", func(s *session) {
		made := s.put(leases+"/a", `{metadata: {name: a}, spec: {holderIdentity: one, renewTime: "2030-01-02T03:04:05.000006Z"}}`).
			is(201, `spec: {renewTime: "2030-01-02T03:04:05.000006Z"}`)
		s.put(leases+"/a", `{metadata: {name: a}, spec: {holderIdentity: two}}`).invalid("metadata.resourceVersion")
		s.put(leases+"/a", `{metadata: {name: a, `+made.version()+`}, spec: {holderIdentity: two}}`).is(200)
		s.merge(leases+"/a", `spec: {leaseDurationSeconds: 0}`).invalid("spec.leaseDurationSeconds")
		s.merge(leases+"/a", `spec: {leaseTransitions: -1}`).invalid("spec.leaseTransitions")
	}},
	{"both Event APIs show the same objects", func(s *session) {
		s.post(events, `{metadata: {name: old}, involvedObject: {namespace: $ns, name: x}, message: m, count: 2}`).is(201)
		s.post(events, `{metadata: {name: stray}, involvedObject: {namespace: other, name: x}}`).invalid("involvedObject.namespace")
		const rest = `regarding: {namespace: $ns, name: z}, note: m, type: Normal, reason: R, action: A, reportingController: t.dev/c, reportingInstance: i}`
		s.post(newEvents, `{metadata: {name: new}, `+rest).invalid("eventTime")
		s.post(newEvents, `{metadata: {name: new}, eventTime: "2030-01-02T03:04:05.000000Z", `+rest).is(201)
		s.write("PATCH", newEvents+"/new", "strategic-merge-patch+json", `series: {count: 2, lastObservedTime: "2030-01-02T03:04:06.000000Z"}`).is(200)
		s.get(events+"?fieldSelector=involvedObject.name=z").is(200, `items: [{message: m, reportingComponent: t.dev/c, series: {count: 2}}]`)
		s.get(newEvents+"?fieldSelector=regarding.name=x").is(200, `{apiVersion: events.k8s.io/v1, items: [{note: m, deprecatedCount: 2}]}`)
	}},
	{"namespaces", func(s *session) {
		s.get("/api/v1/namespaces/default").
			is(200, `{metadata: {labels: {kubernetes.io/metadata.name: default}}, spec: {finalizers: [kubernetes]}, status: {phase: Active}}`)
		s.delete("/api/v1/namespaces/default", "").is(403)
		s.post("/api/v1/namespaces", `metadata: {name: a.b}`).invalid("metadata.name")
		s.merge(namespace, `{metadata: {labels: {k: v}}, status: {phase: Terminating}}`).is(200, `{metadata: {labels: {k: v}}, status: {phase: Active}}`)
		const missing = `{reason: NotFound, message: 'namespaces "$ns-not" not found'}`
		s.post(namespace+"-not/configmaps", `metadata: {name: a}`).is(404, missing)
		s.post(namespace+"-not/configmaps?dryRun=All", `metadata: {name: a}`).is(404, missing)
		s.apply(namespace+"-not/configmaps/a?fieldManager=m", configMap+`metadata: {name: a}`).is(404, missing)
		s.get(namespace+"-not/configmaps").is(200, `items: []`)
	}},
}
