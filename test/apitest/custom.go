package apitest

// customCases are about what kk's CRDs ask for.
var customCases = []testCase{
	{"status is apart from spec, and generation counts the spec", func(s *session) {
		const a = pipelines + "/a"
		s.post(pipelines, pipeline+"metadata: {name: a}\nspec: {inline: x}\nstatus: {message: early}").
			is(201, `{metadata: {generation: 1}, status: {message: null}}`)
		s.merge(a+"/status", `{spec: {paused: true}, metadata: {labels: {k: v}}, status: {phase: Running}}`).
			is(200, `{metadata: {generation: 1, labels: null}, spec: {paused: null}, status: {phase: Running}}`)
		s.merge(a, `{metadata: {labels: {k: v}}, status: {phase: Failed}}`).is(200, `{metadata: {generation: 1}, status: {phase: Running}}`)
		s.merge(a, `spec: {paused: true}`).is(200, `metadata: {generation: 2}`)
		s.get(a+"/status").is(200, `{kind: Pipeline, spec: {paused: true}}`)
		s.put(a, pipeline+"metadata: {name: a}\nspec: {inline: x}").invalid("metadata.resourceVersion")
		s.delete(a+"/status", "").is(405)
		s.get(inventories + "/a/status").is(404)
	}},
	{"conditions merge by type under apply", func(s *session) {
		condition := func(name string) string {
			return pipeline + "metadata: {name: a}\nstatus: {conditions: [{type: " + name +
				`, status: "True", reason: R, message: m, lastTransitionTime: "2030-01-02T03:04:05Z"}]}`
		}
		s.apply(pipelines+"/a/status?fieldManager=one", condition("One")).is(404)
		s.post(pipelines, pipeline+"metadata: {name: a}\nspec: {inline: x}").is(201)
		s.apply(pipelines+"/a/status?fieldManager=one", condition("One")).is(200)
		s.apply(pipelines+"/a/status?fieldManager=two", condition("Two")).
			is(200, `status: {conditions: [{type: One}, {type: Two}]}`).says(`"subresource":"status"`)
	}},
	{"defaults", func(s *session) {
		s.post(pipelines, pipeline+"metadata: {name: a}\nspec: {inline: x, paused: null}").is(201, `status: {phase: Pending}`)
		s.get(pipelines+"/a").is(200, `{spec: {paused: null}, status: {phase: Pending}}`)
	}},
	{"the schema is enforced", func(s *session) {
		const head = pipeline + "metadata: {name: a}\n"
		s.post(pipelines, head).invalid("spec")
		s.post(pipelines, head+`spec: {inline: 3}`).invalid("spec.inline")
		s.post(pipelines, head+`spec: {inline: x, options: {forks: 0}}`).invalid("spec.options.forks")
		s.post(pipelines, inventory+"metadata: {name: a}\nspec: {inline: x}").invalid("kind")
		s.post(pipelines, "apiVersion: kk.dev/v9\nkind: Pipeline\nmetadata: {name: a}").is(400)
		s.post(pipelines, head+`spec: {inline: x}`).is(201)
		s.merge(pipelines+"/a/status", `status: {phase: Dancing}`).is(422).says("Unsupported value")
	}},
	{"CEL rules are enforced", func(s *session) {
		s.post(pipelines, pipeline+"metadata: {name: a}\nspec: {inline: x}").is(201)
		s.merge(pipelines+"/a", `spec: {inline: other}`).is(422).says("a different run needs a new Pipeline")
		s.merge(pipelines+"/a", `spec: {cancelled: true}`).is(200)
	}},
	{"variables are kept as they are", func(s *session) {
		const vars = `{any: {depth: [1, 2.5, "3", true, {big: 9007199254740993}]}}`
		s.post(inventories, inventory+"metadata: {name: a}\nspec: {vars: "+vars+"}").is(201)
		s.get(inventories+"/a").is(200, `spec: {vars: `+vars+`}`).says("9007199254740993")
	}},
}
