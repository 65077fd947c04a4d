//go:build e2e

package e2e

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kk.dev/kk/internal/bundle/bundletest"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

// shopPlacement lists each object before what it needs.
const shopPlacement = `
apiVersion: kk.dev/v1alpha1
kind: Placement
metadata: {name: shop}
spec:
  members: {selector: {}}
  takeOver: IfSame
  onDrift: Repair
  stages:
    - {name: canary, members: {selector: {matchLabels: {ring: canary}}}, soakSeconds: 1}
    - {name: prod, members: {names: [b]}, approval: true}
  patches:
    - members: {names: [b]}
      target: {kind: Deployment}
      merge: {spec: {replicas: 2, template: {spec: {containers: [{name: web, env: [{name: SITE, value: b}]}]}}}}
  manifests:
    - {apiVersion: shop.example/v1, kind: Till, metadata: {name: first, namespace: shop}, spec: {open: true}}
    - apiVersion: apps/v1
      kind: Deployment
      metadata: {name: web, namespace: shop}
      spec:
        selector: {matchLabels: {app: web}}
        template:
          metadata: {labels: {app: web}}
          spec: {containers: [{name: web, image: "busybox:1.35", resources: {requests: {cpu: "0.5"}}}]}
    - {apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: shop}, data: {colour: red, text: "{{ stays }} $HOME"}}
    - {apiVersion: v1, kind: Secret, metadata: {name: login, namespace: shop}, stringData: {password: hunter2}}
    - {apiVersion: v1, kind: ConfigMap, metadata: {name: earlier}, data: {owner: hub}}
    - {apiVersion: v1, kind: ConfigMap, metadata: {name: old, namespace: shop}} # dropped
    - {apiVersion: v1, kind: ConfigMap, metadata: {name: replaced, namespace: shop}} # dropped
    - {apiVersion: v1, kind: Namespace, metadata: {name: shop}}
    - apiVersion: apiextensions.k8s.io/v1
      kind: CustomResourceDefinition
      metadata: {name: tills.shop.example}
      spec:
        group: shop.example
        scope: Namespaced
        names: {kind: Till, plural: tills}
        versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
`

func TestFleetByAgent(t *testing.T) { fleetScenario(t, v1alpha1.CarrierAgent) }
func TestFleetByPush(t *testing.T)  { fleetScenario(t, v1alpha1.CarrierPush) }
func TestFleetByFile(t *testing.T)  { fleetScenario(t, v1alpha1.CarrierFile) }

const jobPlacement = `
apiVersion: kk.dev/v1alpha1
kind: Placement
metadata: {name: migrate}
spec:
  members: {names: [a]}
  manifests:
    - {apiVersion: batch/v1, kind: Job, metadata: {name: migrate}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}}
    - {apiVersion: v1, kind: ConfigMap, metadata: {name: precious}}
`

// Member b is the hub here.
func TestFleetTakesNoDisappearanceForAWord(t *testing.T) {
	r := newFleetRig(t, v1alpha1.CarrierPush)
	r.hub, r.away["b"] = r.members["b"], true
	r.hub.kubectl("apply --server-side -f", r.Write("crds.yaml", r.KK("crds")))
	r.hub.kubectl("wait --for condition=Established crds --all")
	r.join("a")
	r.kk("apply -f", r.Write("job.yaml", jobPlacement))
	r.until(`migrate +1 +Progressing`)
	r.members["a"].kubectl("delete job migrate")
	r.until(`migrate +1 +Blocked .*it is gone, and was not seen to succeed`)

	r.hub.kubectl("delete crd placements.kk.dev --wait=false")
	managerEventually(t, func(c *assert.CollectT) { assert.Contains(c, r.kk("get placements -o yaml"), "deletionTimestamp") })
	r.refused("custom resource definition is terminating", "fleet sync", r.reach("a"))
	require.NotContains(t, r.hub.kubectl("get works -A -o yaml"), "deletionTimestamp")
	require.Equal(t, "precious", r.field("a", "configmap precious", ".metadata.name"))
}

// shopFleet has the Placement's file as it was last applied.
type shopFleet struct {
	*fleetRig
	file string
}

func fleetScenario(t *testing.T, carrier v1alpha1.Carrier) {
	r := &shopFleet{newFleetRig(t, carrier), shopPlacement}
	r.join("a", "--label", "ring=canary")
	r.join("b")
	r.until(`a +`+string(carrier)+` +Healthy .* 1\.34\.\d+ +1/1 +4 +8\.0 GiB`, `b +\w+ +Healthy`)
	r.refused("still has the members a, b", "delete namespace shops")
	r.refused("this cluster is member a already", "fleet join twin", cmp.Or(map[v1alpha1.Carrier]string{v1alpha1.CarrierFile: "--card=a.card"}[carrier], r.reach("a")))

	r.rollsOutInStages()
	r.meetsDrift()
	r.stopsAtTheCanary()
	r.outlastsACutLink()
	r.keepsWorksApart()
	switch carrier {
	case v1alpha1.CarrierAgent:
		r.confinesItsAgents()
	case v1alpha1.CarrierFile:
		r.guardsItsFiles()
	}
	r.letsMembersGo()
}

func (r *shopFleet) change(pairs ...string) {
	r.t.Helper()
	r.file = strings.NewReplacer(pairs...).Replace(r.file)
	r.kk("apply -f", r.Write("shop.yaml", r.file))
}

func (r *shopFleet) rollsOutInStages() {
	t := r.t
	r.members["a"].kubectl("create configmap earlier --from-literal owner=hub --from-literal more=kept")
	r.members["b"].kubectl("create configmap earlier --from-literal owner=local")
	r.change()
	r.until(`shop +1 +AwaitingApproval +canary 1/1, prod 0/1`, `kk fleet approve shop -n shops`)
	require.Equal(t, "true", r.field("a", "till first -n shop", ".spec.open"))
	require.Equal(t, "{{ stays }} $HOME", r.field("a", "configmap settings -n shop", ".data.text"))
	require.Equal(t, "1", r.field("a", "deployment web -n shop", ".status.availableReplicas"))
	require.Equal(t, "shop", r.field("a", "configmap earlier", `.metadata.annotations.kk\.dev/work`))
	require.Equal(t, "absent", r.field("b", "namespace shop", ".metadata.name"))

	r.kk("fleet approve shop")
	r.until(`shop +1 +Blocked .*ConfigMap default/earlier: it exists already, and differs`, `data.owner: wanted "hub", found "local"`)
	require.Equal(t, "local", r.field("b", "configmap earlier", ".data.owner"))
	r.change("takeOver: IfSame", "takeOver: Always")
	t.Log(r.until(`shop +1 +Available +canary 1/1, prod 1/1`))
	require.Equal(t, "hub", r.field("b", "configmap earlier", ".data.owner"))
	require.Equal(t, "2 b busybox:1.35", r.field("b", "deployment web -n shop", ".spec.replicas} {..env[0].value} {..containers[0].image"))
	require.NotContains(t, r.kk("fleet status"), "repaired", "a default or another spelling was taken for drift")
}

func (r *shopFleet) meetsDrift() {
	t, a := r.t, r.members["a"]
	a.kubectl("patch secret login -n shop -p", `{"stringData": {"password": "swordfish"}}`)
	a.kubectl("delete configmap old -n shop")
	status := r.until(`Secret shop/login: it has been changed, and was repaired`, `data.password: wanted \(hidden\), found \(hidden\)`, `shop/old: it has been deleted, and was repaired`)
	require.NotRegexp(t, "hunter2|swordfish|aHVudGVyMg|c3dvcmRmaXNo", status)
	require.Equal(t, "aHVudGVyMg==", r.field("a", "secret login -n shop", ".data.password"))

	r.change("onDrift: Repair", "onDrift: Report")
	r.until(`shop +1 +Available`)
	a.kubectl("patch configmap settings -n shop -p", `{"data": {"colour": "blue", "local": "kept"}}`)
	t.Log(r.until(`shop:1 \(drifted\)`, `data.colour: wanted "red", found "blue"`))
	require.Equal(t, "blue", r.field("a", "configmap settings -n shop", ".data.colour"))
}

func (r *shopFleet) stopsAtTheCanary() {
	t := r.t
	r.change("busybox:1.35", "busybox:crashing")
	r.until(`shop +2 +Progressing .*member a: Deployment shop/web: .*pods`)
	require.Equal(t, "busybox:1.35", r.field("b", "deployment web -n shop", "..containers[0].image"))
	r.kk("fleet rollback shop")
	r.until(`shop +3 +Available`)
	require.Equal(t, "busybox:1.35", r.field("a", "deployment web -n shop", ".spec.template.spec.containers[0].image"))

	r.members["a"].kubectl("delete configmap replaced -n shop")
	r.members["a"].kubectl("create configmap replaced -n shop")
	r.file = regexp.MustCompile(`(?m)^.*# dropped\n`).ReplaceAllString(r.file, "")
	r.change("busybox:crashing", "busybox:1.35", ", approval: true", "", "takeOver: Always", "takeOver: Never")
	r.until(`shop +4 +Available`)
	require.Equal(t, "absent absent", r.field("a", "configmap old -n shop", "")+" "+r.field("b", "configmap replaced -n shop", ""))
	require.Equal(t, "replaced", r.field("a", "configmap replaced -n shop", ".metadata.name"), "what is not the Work's was pruned")
}

func (r *shopFleet) outlastsACutLink() {
	versions := func() string {
		return r.field("b", "deployments,configmaps,secrets,tills -n shop", ".items[*].metadata.resourceVersion")
	}
	r.cut("b", true)
	r.setSilence("b", 2)
	before := versions()
	r.change("colour: red", "colour: green")
	r.until(`b +\w+ +Silent`, `shop +5 +Progressing .*member b: it is silent`)
	require.Equal(r.t, before, versions())
	if agent := r.agents["b"]; agent != nil {
		agent.answers("http://"+agent.health+"/readyz?verbose", "", http.StatusInternalServerError, "[-]hub failed")
		agent.answers("http://"+agent.health+"/healthz", "", http.StatusOK, "ok")
	}
	r.setSilence("b", 3600)
	r.cut("b", false)
	r.until(`b +\w+ +Healthy`, `shop +5 +Available`)
	require.Equal(r.t, "green", r.field("b", "configmap settings -n shop", ".data.colour"))
}

const rivalPlacement = `
apiVersion: kk.dev/v1alpha1
kind: Placement
metadata: {name: rival}
spec:
  members: {names: [a]}
  takeOver: Always
  onDelete: %s
  manifests:
    - {apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: shop}, data: {colour: black}}
    - {apiVersion: v1, kind: ConfigMap, metadata: {name: rivals}}
`

func (r *shopFleet) keepsWorksApart() {
	for _, c := range [][2]string{{"Leave", "rivals"}, {"Remove", "absent"}} {
		r.kk("apply -f", r.Write("rival.yaml", fmt.Sprintf(rivalPlacement, c[0])))
		r.until(`rival +1 +Blocked .*it belongs to the Work shop`)
		r.kk("delete placement rival")
		r.until(`MESSAGE\nshop `)
		require.Equal(r.t, c[1], r.field("a", "configmap rivals", ".metadata.name"))
		require.Equal(r.t, "green", r.field("a", "configmap settings -n shop", ".data.colour"))
	}
}

func (r *shopFleet) confinesItsAgents() {
	t, agent := r.t, r.agents["a"]
	own, other := r.hub.kubectl("get member a -n shops -o jsonpath={.status.namespace}"), r.hub.kubectl("get member b -n shops -o jsonpath={.status.namespace}")
	asMember := func(words string, more ...string) string {
		output, _ := exec.CommandContext(t.Context(), tool(t, "kubectl"), slices.Concat(strings.Fields(words), more, []string{"--kubeconfig", agent.hubKubeconfig})...).CombinedOutput()
		return string(output)
	}
	require.Contains(t, asMember("get works -n", own), "shop")
	for _, words := range []string{"get works -n " + other, "get placements -n shops", "get members -n shops", "get secrets -n " + own, "delete work shop -n " + own, "label work shop a=b -n " + own} {
		require.Contains(t, asMember(words), "Forbidden", words)
	}
	for _, c := range [][3]string{{"member: a\n  prop", "member: b\n  prop", "may speak only for itself"}, {`cpu: "4"`, `cpu: "1e1.5"`, "could not read this report"}} {
		managerEventually(t, func(collect *assert.CollectT) {
			forged := strings.ReplaceAll(asMember("get memberreport report -o yaml -n", own), c[0], c[1])
			assert.Contains(collect, asMember("replace --subresource status -f", r.Write("forged.yaml", forged)), c[2])
		})
	}
	output, _ := r.hub.run("kubectl", "", "patch", "member", "a", "-n", "shops", "--type=merge", "-p", `{"spec": {"clusterID": "other"}}`)
	require.Contains(t, output, "spec.clusterID: Invalid value")
	output, _ = r.hub.run("kubectl", "", "delete", "namespace", own)
	require.Contains(t, output, "belongs to member a")

	t.Log("Both locks are in the member, and the loss of either ends the process")
	agent.awaitReady()
	require.Equal(t, "kk-fleet-agent-hub kk-fleet-agent-member", r.field("a", "leases -n kk-system", ".items[*].metadata.name"))
	r.members["a"].kubectl("patch lease kk-fleet-agent-hub -n kk-system -p", `{"spec": {"holderIdentity": "another", "renewTime": "2099-01-01T00:00:00.000000Z"}}`)
	require.Equal(t, 1, agent.exitCode())
	require.Contains(t, agent.log(), "the Manager on the hub: leader election lost")
	r.members["a"].kubectl("delete leases --all -n kk-system")
	r.agents["a"] = startFleetAgent(r.members["a"], agent.link)
}

func (r *shopFleet) guardsItsFiles() {
	t, registry := r.t, bundletest.NewRegistry(r.t)
	refused := func(want string, args []string) {
		t.Helper()
		output, code := r.Try(args...)
		require.Equal(t, 1, code, output)
		require.Contains(t, output, want)
	}
	alter := func(file, from, to string) string {
		text, err := os.ReadFile(filepath.Join(r.Dir, file))
		require.NoError(t, err)
		require.Contains(t, string(text), from)
		require.NotContains(t, string(text), "hunter2")
		return r.Write("altered", strings.Replace(string(text), from, to, 1))
	}
	archive := filepath.Join(cmp.Or(os.Getenv("LAB"), "/var/tmp/kk-lab"), "images/extras.tar")
	require.Contains(t, r.kk("fleet export a --sign-key hub -o new.tar --image-archive", archive), "images: 1")
	refused("carries 1 images", r.importArgs("a", "new.tar"))
	r.KK(r.importArgs("a", "new.tar", "--report", "new.report", "--registry", registry.Host+"/kk", "--username", bundletest.Username,
		"--password-file", r.Write("password", bundletest.Password), "--ca-file", r.Write("ca.crt", string(registry.CA)))...)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, registry.URL+"/v2/kk/docker.io/library/busybox/manifests/1.35", nil)
	require.NoError(t, err)
	request.SetBasicAuth(bundletest.Username, bundletest.Password)
	answer, err := registry.Client().Do(request)
	require.NoError(t, err)
	require.NoError(t, answer.Body.Close())
	require.Equal(t, http.StatusOK, answer.StatusCode)

	refused("has already had number", r.importArgs("a", "a.tar"))
	refused("is for member b", r.importArgs("a", "b.tar"))
	refused("was altered", r.importArgs("b", alter("b.tar", `"member":"b"`, `"member":"c"`)))
	r.kk("fleet export b --no-images --sign-key other -o forged.tar")
	refused("not among the trusted keys", r.importArgs("b", "forged.tar"))

	r.refused("altered", "fleet import", alter("new.report", `"report":"eyJmcm9t`, `"report":"eyJGcm9t`))
	r.kk("fleet import new.report")
	r.refused("the hub already has number", "fleet import a.report")
	r.refused("the hub already has number", "fleet import new.report")
}

func (r *shopFleet) letsMembersGo() {
	t := r.t
	require.Contains(t, r.kk("fleet leave a"), "once it has answered")
	r.until(`RUNS\nb `)
	r.away["a"] = true
	require.Equal(t, "1", r.field("a", "deployment web -n shop", ".status.availableReplicas"))
	require.Empty(t, r.field("a", "appliedworks -A", ".items[*].metadata.name"))
	r.kk("fleet leave a", r.reach("a"))
	require.Equal(t, "absent", r.field("a", "deployment kk-fleet-agent -n kk-system", ""))

	t.Log("Deleting the Placement empties only the member that is left")
	r.kk("delete placement shop")
	r.until(`RUNS\nb .*\n$`)
	require.Equal(t, "absent absent", r.field("b", "deployment web -n shop", "")+" "+r.field("b", "configmap earlier", ""))
	require.Equal(t, "kept", r.field("a", "configmap earlier", ".data.more"))
	for _, object := range []string{"namespace shop", "crd tills.shop.example"} {
		require.NotEmpty(t, r.field("b", object, ".metadata.deletionTimestamp"), "%s is neither absent nor going", object)
	}

	r.cut("b", true)
	r.kk("fleet leave b --force")
	managerEventually(t, func(c *assert.CollectT) { assert.NotContains(c, r.kk("get namespaces"), "kk-member-") })
	r.kk("delete namespace shops")
	if r.carrier != v1alpha1.CarrierFile {
		r.refused("kk fleet leave b --force", "fleet join b", r.reach("b"))
	}
	r.kk("fleet leave b --force", r.reach("b"))
}
