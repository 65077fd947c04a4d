//go:build e2e

package e2e

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/util/cert"

	"kk.dev/kk/test/lab"
)

const registryPassword = `p4ss {{ "w$rd' }}`

// The hosts are as people really have them, and the file uses all that it can say.
func TestClusterAtAnAwkwardSite(t *testing.T) {
	r := newClusterRig(t, 2)
	r.login = append(r.login, "--become-password-file", r.Write("sudo", lab.Password+"\n"))
	// The cluster has a network of its own, beside that of the default route.
	for n := 1; n <= 2; n++ {
		r.SSH(n, fmt.Sprintf(`ip link add link eth0 name eth1 type macvlan mode bridge || ip link add eth1 type bridge
			ip address add 10.88.0.%d/24 dev eth1 && ip link set eth1 up
			echo 'umask 077' >>/home/ops/.bashrc; mount -t tmpfs -o noexec,size=1m tmpfs /tmp`, n))
	}
	r.SSH(1, "echo 'nameserver 127.0.0.53' >/etc/resolv.conf")
	r.SSH(2, ": >/etc/resolv.conf")
	address, ca := r.privateRegistry()
	r.writeAddons()
	r.Write("before.yaml", "- {hosts: all, tasks: [{shell: 'test ! -e /usr/local/bin/kubelet && echo {{ inventory_hostname }} >>/root/hooks'}]}\n")
	r.Write("after.yaml", "- {hosts: workers, tasks: [{shell: 'test -e /etc/kubernetes/kubelet.conf && echo joined >>/root/hooks'}]}\n")
	r.Write("deb/DEBIAN/control", "Package: site-tools\nVersion: 1.0\nArchitecture: all\nMaintainer: none\nDescription: none\n")
	r.local("sh", "-c", "chmod -R 755 deb && dpkg-deb -b deb site-tools.deb")
	quoted := func(text string) string { data, _ := json.Marshal(text); return string(data) }
	more := `  certificateNames: [api.example.test]
  kubelet: {maxPods: 77, imageMinimumGCAge: 1ms}
  kubeadm: {apiServer: {extraArgs: [{name: event-ttl, value: 2h}]}}
  packages: [site-tools.deb]
  hooks: {beforeSetup: [before.yaml], afterSetup: [after.yaml]}
  registries:
    - {name: "` + address + `", ca: ` + quoted(ca) + `, username: site, passwordRef: {name: registry, key: password}}
  addons:
    - {name: first, manifests: [job.yaml]}
    - {name: second, namespace: charts, chart: {source: chart, values: {greeting: "{{ hello }}"}}}
---
{apiVersion: v1, kind: Secret, metadata: {name: registry}, stringData: {password: ` + quoted(registryPassword) + `}}
`
	describe := func(workerFields string) {
		r.describe(more, "{name: Boss_1.Example.TEST, address: 10.88.0.1, accessAddress: 10.77.0.11, role: control-plane, ssh: {user: ops}}",
			`{name: "007", address: 10.88.0.2, accessAddress: 10.77.0.12, role: worker, ssh: {user: ops}, `+workerFields+"}")
	}
	describe(`labels: {zone: a, rack: "1"}, taints: ["slow=yes:PreferNoSchedule"]`)
	r.bundle()
	r.requireNoSecrets(r.apply(), lab.Password, "p4ss")

	const boss = "boss-1.example.test"
	r.requireNodes(boss, "007")
	node := func(name, path string) string { return r.kubectl("get", "node", name, "-o", "jsonpath="+path) }
	require.Equal(t, "10.88.0.2 77 a slow", node("007", `{.status.addresses[0].address} {.status.capacity.pods} {.metadata.labels.zone} {.spec.taints[*].key}`))
	manifests := r.SSH(1, "cat /etc/kubernetes/manifests/*")
	require.Contains(t, manifests, "--event-ttl=2h")
	require.Contains(t, manifests, "--initial-advertise-peer-urls=https://10.88.0.1:2380")
	require.NotContains(t, manifests, r.Address(1))
	r.kubectl("--tls-server-name", "api.example.test", "get", "--raw", "/readyz")
	r.requireService("web", "007", boss)
	require.Equal(t, "1", r.kubectl("get", "job", "first", "-o", "jsonpath={.status.succeeded}"))
	require.Equal(t, "{{ hello }}", r.kubectl("-n", "charts", "get", "configmap", "second", "-o", "jsonpath={.data.greeting}"))
	require.Equal(t, "install ok installed", r.SSH(2, "dpkg-query -W -f '${Status}' site-tools"))

	t.Log("A pod pulls from the site's registry, which the bundle fills")
	r.KK("bundle", "push", "lab.tar", address, "--ca-file", r.Write("ca.pem", ca), "--username", "site", "--password-file", r.Write("password", registryPassword))
	r.kubectl("run", "pulled", "--image", address+"/docker.io/library/busybox:1.35", "--image-pull-policy", "Always", "--", "sleep", "9999")
	r.kubectl("wait", "--for", "condition=Ready", "pod/pulled", "--timeout", "10s")

	t.Log("Labels, taints and add-ons follow the file, and hooks do not run again")
	more = strings.Replace(more, "    - {name: first, manifests: [job.yaml]}\n", "", 1)
	describe("labels: {zone: b}")
	r.apply()
	require.Equal(t, "b  ", node("007", "{.metadata.labels.zone} {.metadata.labels.rack} {.spec.taints}"))
	require.Empty(t, r.kubectl("get", "jobs", "-o", "name"))
	require.Equal(t, "007\njoined\n", r.SSH(2, "cat /root/hooks"))
	require.Contains(t, r.apply(), "needs no change")

	t.Log("Under disk pressure the kubelet collects another image, and none of kk's")
	const list = "ctr -n k8s.io images ls -q"
	images := r.SSH(2, list)
	r.importStranger(2)
	require.NotEqual(t, images, r.SSH(2, list))
	r.SSH(2, `echo 'evictionHard: {imagefs.available: "99.9%"}' >>/var/lib/kubelet/config.yaml; systemctl restart kubelet`)
	r.eventually(func() error {
		if now := r.SSH(2, list); now != images {
			return fmt.Errorf("the images were\n%s\nand are\n%s", images, now)
		}
		return nil
	})
}

func (r *clusterRig) importStranger(host int) {
	image, err := random.Image(1024, 1)
	require.NoError(r.t, err)
	config, err := image.ConfigFile()
	require.NoError(r.t, err)
	config.OS, config.Architecture = "linux", "amd64"
	image, err = mutate.ConfigFile(image, config)
	require.NoError(r.t, err)
	var archive bytes.Buffer
	require.NoError(r.t, tarball.Write(name.MustParseReference("example.test/stranger:1"), image, &archive))
	load := r.SSHCommand(host, "ctr -n k8s.io images import -")
	load.Stdin = &archive
	output, err := load.CombinedOutput()
	require.NoError(r.t, err, string(output))
}

func (r *clusterRig) writeAddons() {
	// Only this init container names haproxy as an image for pods.
	r.Write("job.yaml", `apiVersion: batch/v1
kind: Job
metadata: {name: first}
spec:
  template:
    spec:
      restartPolicy: Never
      initContainers: [{name: version, image: "haproxy:2.6", command: [haproxy, -v]}]
      containers: [{name: main, image: "busybox:1.35", command: ["true"]}]
`)
	r.Write("chart/Chart.yaml", "{apiVersion: v2, name: second, version: 1.0.0}\n")
	r.Write("chart/templates/map.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: {{ .Release.Name }} }\ndata: {greeting: {{ .Values.greeting | quote }} }\n")
}

// privateRegistry serves one on the operator's side, with its own CA, port and password.
func (r *clusterRig) privateRegistry() (address, ca string) {
	images := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := &httptest.Server{Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if user, password, _ := request.BasicAuth(); user != "site" || password != registryPassword {
			w.Header().Set("WWW-Authenticate", `Basic realm="site"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		images.ServeHTTP(w, request)
	})}}
	require.NoError(r.t, r.Inside(func() (err error) {
		server.Listener, err = net.Listen("tcp", "10.77.0.1:0")
		return err
	}))
	chain, key, err := cert.GenerateSelfSignedCertKey("10.77.0.1", nil, nil)
	require.NoError(r.t, err)
	pair, err := tls.X509KeyPair(chain, key)
	require.NoError(r.t, err)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	server.StartTLS()
	r.t.Cleanup(server.Close)
	return server.Listener.Addr().String(), string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[1]}))
}
