package manifest

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kk.dev/kk/pkg/apis/v1alpha1"
)

const cluster = `apiVersion: kk.dev/v1alpha1
kind: KKCluster
metadata: {name: a}
spec:
  version: 1.34.3
  hosts:
    - {name: a, address: 10.0.0.1, role: control-plane}
`

func TestYAMLsGuessesAreRefused(t *testing.T) {
	for _, c := range []struct{ text, want string }{
		{strings.Replace(cluster, "1.34.3", "1.30", 1), `c.yaml:5: spec.version: 1.30 is not a Kubernetes release: give all three numbers, such as 1.34.3`},
		{strings.Replace(cluster, "{name: a}", "{name: 2024}", 1), `c.yaml:3: metadata.name must be text, which to YAML 2024 is not; write "2024"`},
		{strings.Replace(cluster, "name: a,", "name: 007,", 1), `c.yaml:7: spec.hosts[0].name must be text, which to YAML 007 is not; write "007"`},
		{strings.Replace(cluster, "name: a,", "name: a, labels: {gpu: yes},", 1), `c.yaml:7: spec.hosts[0].labels.gpu must be text, which to YAML yes is not; write "yes"`},
		{strings.Replace(cluster, "name: a,", "name: a, labels: {010: a},", 1), `c.yaml:7: spec.hosts[0].labels.8 must be named by text; put the key in quotes`},
		{cluster + "  components: {haproxy: 3.0}", `c.yaml:8: spec.components.haproxy must be text, which to YAML 3.0 is not; write "3.0"`},
		{cluster + "  ssh: {port: 022}", `c.yaml:8: spec.ssh.port: YAML reads 022 as the number 18; write the number that you mean, or "022" for text`},
		{cluster + "  addons: [{name: a, chart: {source: c, values: {tag: 1.10}}}]",
			`c.yaml:8: spec.addons[0].chart.values.tag: YAML reads 1.10 as the number 1.1; write the number that you mean, or "1.10" for text`},
		{cluster + "  hosts: [{name: b, address: 10.0.0.2, role: control-plane}]", `c.yaml:8: spec.hosts is also on line 6; merge the two, or remove one`},
		{"apiVersion: v1\nkind: Secret\nstringData: {pin: 001234}", `c.yaml:3: stringData.pin must be text; put it in quotes`},
	} {
		_, err := parse([]byte(c.text), "c.yaml")
		assert.EqualError(t, err, c.want)
	}
}

func TestAMistypedFieldHidesNoOtherProblem(t *testing.T) {
	_, err := parse([]byte(cluster+`    - {name: b, adress: 10.0.0.2, role: worker}
  images:
    - busybox
    - Nginx
  kubelet:
    maxPods: 200
    maxPod: 200
`), "c.yaml")
	assert.EqualError(t, err, `c.yaml:8: KKCluster has no field "spec.hosts[1].adress"; did you mean "address"?
c.yaml:11: spec.images[1]: "Nginx" is not an image's name, such as docker.io/library/nginx:1.29
c.yaml:14: spec.kubelet.maxPod: KubeletConfiguration has no such field; did you mean "maxPods"?`)
}

func TestAnchorsAndPlainNumbersAreRead(t *testing.T) {
	documents, err := parse([]byte("---\n---\n"+cluster+`    - &worker {name: b, address: 10.0.0.2, role: worker, ssh: {port: 22}}
    - {<<: *worker, name: "007", address: 10.0.0.3}
  kubelet: {memoryThrottlingFactor: 0.8}
`), "c.yaml")
	require.NoError(t, err)
	assert.Equal(t, v1alpha1.ClusterHost{Name: "007", Address: "10.0.0.3", Role: "worker", SSH: v1alpha1.SSH{Port: 22}},
		documents[0].Object.(*v1alpha1.KKCluster).Spec.Hosts[2])
}
