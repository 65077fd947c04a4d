package apitest

const (
	foreground = `propagationPolicy: Foreground`
	blocking   = `, blockOwnerDeletion: true`
	release    = `metadata: {finalizers: null}`
)

func (s *session) owner(name string) string {
	s.Helper()
	return s.post(pipelines, pipeline+"metadata: {name: "+name+"}\nspec: {inline: x}").is(201).reference()
}

// dependent makes a ConfigMap, and returns a reference to it. more is the rest of its metadata.
func (s *session) dependent(name, reference, more string) string {
	s.Helper()
	return s.post(configMaps, `metadata: {name: `+name+`, ownerReferences: [{`+reference+`}], `+more+`}`).is(201).reference()
}

// awaitCollector returns once a real garbage collector has heard of the dependents made so far. Before that, it would
// let their owner go as if it had none.
func (s *session) awaitCollector() {
	s.Helper()
	s.dependent("probe", `apiVersion: v1, kind: ConfigMap, name: none, uid: $ns`, "")
	s.await(configMaps+"/probe", 404)
}

var deletionCases = []testCase{
	{"dependents follow their owner", func(s *session) {
		child := s.dependent("child", s.owner("a"), "")
		s.post(secrets, `metadata: {name: grandchild, ownerReferences: [{`+child+`}]}`).is(201)
		s.dependent("unrelated", s.owner("b"), "")
		s.delete(pipelines+"/a", "").is(200)
		s.await(secrets+"/grandchild", 404)
		s.get(configMaps).is(200, `items: [{metadata: {name: unrelated, labels: null}}]`)
	}},
	{"an owner can be added and taken away", func(s *session) {
		owner := s.owner("a")
		s.dependent("freed", owner, "")
		s.post(configMaps, `metadata: {name: taken}`).is(201)
		s.merge(configMaps+"/freed", `metadata: {ownerReferences: null}`).is(200)
		s.merge(configMaps+"/taken", `metadata: {ownerReferences: [{`+owner+`}]}`).is(200)
		s.delete(pipelines+"/a", "").is(200)
		s.await(configMaps, 200, `items: [{metadata: {name: freed}}]`)
	}},
	{"a dependent of nobody is collected", func(s *session) {
		s.owner("a")
		s.dependent("unknown-kind", `apiVersion: t.dev/v1, kind: T, name: a, uid: $ns-1`, "")
		s.dependent("other-uid", `apiVersion: kk.dev/v1alpha1, kind: Pipeline, name: a, uid: $ns-2`, "")
		s.await(configMaps, 200, `items: [{metadata: {name: unknown-kind}}]`)
	}},
	{"the last owner takes a shared dependent", func(s *session) {
		s.dependent("shared", s.owner("a")+"}, {"+s.owner("b"), "")
		s.delete(pipelines+"/a", "").is(200)
		s.await(configMaps+"/shared", 200, `metadata: {ownerReferences: [{name: b}]}`)
		s.delete(pipelines+"/b", "").is(200)
		s.await(configMaps+"/shared", 404)
	}},
	{"dependents stay while a finalizer holds their owner", func(s *session) {
		s.dependent("child", s.owner("a"), "")
		s.merge(pipelines+"/a", `metadata: {finalizers: [t.dev/hold]}`).is(200)
		s.delete(pipelines+"/a", "").is(200)
		s.awaitCollector()
		s.get(configMaps + "/child").is(200)
		s.merge(pipelines+"/a", release).is(200)
		s.await(configMaps+"/child", 404)
	}},
	{"orphaning", func(s *session) {
		s.dependent("child", s.owner("a"), "")
		s.awaitCollector()
		s.delete(pipelines+"/a", `propagationPolicy: Orphan`).is(200, `metadata: {finalizers: [orphan]}`)
		s.await(pipelines+"/a", 404)
		s.get(configMaps+"/child").is(200, `metadata: {ownerReferences: null}`)
	}},
	{"foreground deletion waits for blocking dependents", func(s *session) {
		owner := s.owner("a")
		s.dependent("grandchild", s.dependent("child", owner+blocking, "")+blocking, "finalizers: [t.dev/hold]")
		s.dependent("slow", owner, "finalizers: [t.dev/hold]")
		s.awaitCollector()
		s.delete(pipelines+"/a", foreground).is(200)
		s.await(configMaps+"/grandchild", 200, `metadata: {deletionGracePeriodSeconds: 0}`)
		s.get(configMaps+"/child").is(200, `metadata: {finalizers: [foregroundDeletion]}`)
		s.get(pipelines+"/a").is(200, `metadata: {finalizers: [foregroundDeletion]}`)
		s.merge(configMaps+"/grandchild", release).is(200)
		s.await(pipelines+"/a", 404)
		s.await(configMaps, 200, `items: [{metadata: {name: slow, deletionGracePeriodSeconds: 0}}]`)
	}},
	{"foreground deletion of a cycle ends", func(s *session) {
		first := s.post(configMaps, `metadata: {name: a}`).is(201).reference()
		s.merge(configMaps+"/a", `metadata: {ownerReferences: [{`+s.dependent("b", first+blocking, "")+blocking+`}]}`).is(200)
		s.awaitCollector()
		s.delete(configMaps+"/a", foreground).is(200)
		s.await(configMaps, 200, `items: []`)
	}},
	{"a namespace is emptied before it goes", func(s *session) {
		s.owner("a")
		s.post(secrets, `metadata: {name: a}`).is(201)
		s.post(configMaps, `metadata: {name: held, finalizers: [t.dev/hold]}`).is(201)
		s.delete(namespace, "").is(200, `status: {phase: Terminating}`)
		s.await(pipelines, 200, `items: []`)
		s.await(secrets, 200, `items: []`)
		s.post(secrets, `metadata: {name: late}`).is(403, `details: {causes: [{reason: NamespaceTerminating}]}`)
		s.get(namespace).is(200)
		s.merge(configMaps+"/held", release).is(200)
		s.await(namespace, 404)
	}},
	{"a finalizer holds an empty namespace", func(s *session) {
		s.merge(namespace, `metadata: {finalizers: [t.dev/hold]}`).is(200)
		s.delete(namespace, "").is(200)
		s.await(namespace, 200, `spec: {finalizers: null}`)
		s.merge(namespace, release).is(200)
		s.await(namespace, 404)
	}},
}
