//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/portforward"
	"k8s.io/client-go/kubernetes"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"

	"kk.dev/kk/internal/cluster/pki"
	"kk.dev/kk/internal/cluster/pki/pkitest"
	"kk.dev/kk/internal/cluster/workload"
)

// stackedRig is real etcd members and API servers on loopback addresses, each server using the member beside it, as
// kubeadm has them. In the kubelets' place is a server that carries port-forwards.
type stackedRig struct {
	t       *testing.T
	keys    *pki.Keys
	dir     string
	planes  []*stackedPlane
	kubelet *httptest.Server
	// forwards maps POD:PORT to the address that it leads to.
	forwards sync.Map
	api      kubernetes.Interface
}

type stackedPlane struct {
	name, address        string
	client, peer, server string
	etcd, apiserver      *os.Process
}

// startStacked starts three members of etcd, and an API server beside the first two.
func startStacked(t *testing.T) *stackedRig {
	keys, err := pki.Generate()
	require.NoError(t, err)
	r := &stackedRig{t: t, keys: keys, dir: t.TempDir()}
	var peers []string
	for i := range 3 {
		p := &stackedPlane{name: fmt.Sprint("cp", i+1), address: fmt.Sprint("127.0.0.", i+11)}
		r.allot(p.address, &p.client, &p.peer, &p.server)
		r.planes, peers = append(r.planes, p), append(peers, p.name+"=http://"+p.peer)
	}
	files := keys.Files()
	files["etcd.crt"], files["etcd.key"] = pkitest.Issue(t, keys, "etcd/ca", "localhost", "127.0.0.11", "127.0.0.12", "127.0.0.13")
	files["api.crt"], files["api.key"] = pkitest.Issue(t, keys, "ca", pki.ServerName)
	require.NoError(t, os.Mkdir(filepath.Join(r.dir, "etcd"), 0o700))
	for name, content := range files {
		require.NoError(t, os.WriteFile(filepath.Join(r.dir, name), content, 0o600))
	}
	for _, p := range r.planes {
		p.etcd = r.run(p.name, "etcd", "--name="+p.name, "--data-dir="+p.name, "--initial-cluster="+strings.Join(peers, ","),
			"--listen-peer-urls=http://"+p.peer, "--initial-advertise-peer-urls=http://"+p.peer,
			"--listen-client-urls=https://"+p.client, "--advertise-client-urls=https://"+p.client,
			"--cert-file=etcd.crt", "--key-file=etcd.key", "--trusted-ca-file=etcd/ca.crt", "--client-cert-auth", "--unsafe-no-fsync")
	}
	for _, p := range r.planes[:2] {
		_, port, _ := net.SplitHostPort(p.server)
		p.apiserver = r.run(p.name, "kube-apiserver", "--bind-address="+p.address, "--secure-port="+port,
			"--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.96.0.0/24",
			"--etcd-servers=https://"+p.client, "--etcd-cafile=etcd/ca.crt", "--etcd-certfile=etcd.crt", "--etcd-keyfile=etcd.key",
			"--tls-cert-file=api.crt", "--tls-private-key-file=api.key", "--client-ca-file=ca.crt", "--authorization-mode=Node,RBAC",
			"--service-account-issuer=https://"+pki.ServerName, "--service-account-key-file=sa.pub", "--service-account-signing-key-file=sa.key",
			"--enable-bootstrap-token-auth", "--disable-admission-plugins=ServiceAccount", "--kubelet-preferred-address-types=InternalIP")
	}
	r.kubelet = httptest.NewTLSServer(http.HandlerFunc(r.carry))
	t.Cleanup(r.kubelet.Close)
	for _, p := range r.planes[:2] {
		r.api, err = kubernetes.NewForConfig(r.connect(p.server).Config())
		require.NoError(t, err)
	}
	return r
}

// allot finds distinct free ports.
func (r *stackedRig) allot(address string, into ...*string) {
	for _, each := range into {
		listener, err := net.Listen("tcp", address+":0")
		require.NoError(r.t, err)
		defer listener.Close()
		*each = listener.Addr().String()
	}
}

func (r *stackedRig) run(plane, program string, args ...string) *os.Process {
	log, err := os.Create(filepath.Join(r.dir, plane+"-"+program+".log"))
	require.NoError(r.t, err)
	defer log.Close()
	cmd := exec.Command(tool(r.t, program), args...)
	cmd.Dir, cmd.Stderr, cmd.SysProcAttr = r.dir, log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	require.NoError(r.t, cmd.Start())
	r.t.Cleanup(func() {
		_ = cmd.Process.Kill()
		if _ = cmd.Wait(); r.t.Failed() {
			text, _ := os.ReadFile(log.Name())
			r.t.Logf("%s of %s: ...%s", program, plane, text[max(0, len(text)-500):])
		}
	})
	return cmd.Process
}

// connect waits for the first of servers, and gives a client that uses it.
func (r *stackedRig) connect(servers ...string) *workload.Client {
	var last error
	for deadline := time.Now().Add(3 * time.Minute); time.Now().Before(deadline); time.Sleep(200 * time.Millisecond) {
		var c *workload.Client
		if c, last = workload.Connect(r.t.Context(), r.keys, servers); last != nil {
			continue
		}
		if r.t.Cleanup(c.Close); c.Server() == servers[0] {
			return c
		}
	}
	r.t.Fatalf("%s is not ready: %v", servers[0], last)
	return nil
}

// carry is the kubelet's side of a port-forward.
func (r *stackedRig) carry(w http.ResponseWriter, request *http.Request) {
	if _, err := httpstream.Handshake(request, w, []string{portforward.PortForwardV1Name}); err != nil {
		return
	}
	streams := make(chan httpstream.Stream, 2)
	session := spdy.NewResponseUpgrader().UpgradeResponse(w, request, func(stream httpstream.Stream, replied <-chan struct{}) error {
		go func() { <-replied; streams <- stream }()
		return nil
	})
	if session == nil {
		return
	}
	defer session.Close()
	pair := map[string]httpstream.Stream{}
	for len(pair) < 2 {
		select {
		case stream := <-streams:
			pair[stream.Headers().Get(corev1.StreamType)] = stream
		case <-session.CloseChan():
			return
		}
	}
	data, reports := pair[corev1.StreamTypeData], pair[corev1.StreamTypeError]
	target, known := r.forwards.Load(path.Base(request.URL.Path) + ":" + data.Headers().Get(corev1.PortHeader))
	if !known {
		_, _ = io.WriteString(reports, "nothing listens on that port")
	} else if conn, err := net.Dial("tcp", target.(string)); err != nil {
		_, _ = io.WriteString(reports, err.Error())
	} else {
		go func() { _, _ = io.Copy(conn, data); _ = conn.Close() }()
		_, _ = io.Copy(data, conn)
	}
	_, _ = data.Close(), reports.Close()
	<-session.CloseChan()
}

func (r *stackedRig) addNode(name string, ready corev1.ConditionStatus) {
	_, err := r.api.CoreV1().Nodes().Create(r.t.Context(), &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Status: corev1.NodeStatus{
			Conditions:      []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready, Message: "no network plugin"}},
			Addresses:       []corev1.NodeAddress{{Type: corev1.NodeHostName, Address: name}, {Type: corev1.NodeInternalIP, Address: "127.0.0.1"}},
			DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: int32(r.kubelet.Listener.Addr().(*net.TCPAddr).Port)}},
			NodeInfo:        corev1.NodeSystemInfo{KubeletVersion: "v1.33.4"},
		},
	}, metav1.CreateOptions{})
	require.NoError(r.t, err)
}

func (r *stackedRig) addPod(node string, meta metav1.ObjectMeta, status corev1.PodStatus) {
	pods := r.api.CoreV1().Pods(meta.Namespace)
	pod, err := pods.Create(r.t.Context(), &corev1.Pod{
		ObjectMeta: meta, Spec: corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Name: "main", Image: "none"}}},
	}, metav1.CreateOptions{})
	require.NoError(r.t, err)
	pod.Status = status
	_, err = pods.UpdateStatus(r.t.Context(), pod, metav1.UpdateOptions{})
	require.NoError(r.t, err)
}

func runningPod() corev1.PodStatus {
	return corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}}
}

// showEtcd makes the mirror of a member's static pod.
func (r *stackedRig) showEtcd(p *stackedPlane) {
	r.addNode(p.name, corev1.ConditionTrue)
	r.forwards.Store("etcd-"+p.name+":2379", p.client)
	labels := map[string]string{"component": "etcd", "tier": "control-plane"}
	r.addPod(p.name, metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: "etcd-" + p.name, Labels: labels}, runningPod())
}

// askEtcd goes to a member directly.
func (r *stackedRig) askEtcd(p *stackedPlane, path, body string) string {
	credentials, err := r.keys.EtcdClient()
	require.NoError(r.t, err)
	client := http.Client{Transport: &http.Transport{TLSClientConfig: credentials, DisableKeepAlives: true}, Timeout: time.Minute}
	response, err := client.Post("https://"+p.client+path, "application/json", strings.NewReader(body))
	require.NoError(r.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(r.t, err)
	return string(text)
}

// briefly is for a wait that is meant to time out.
func briefly(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 4*time.Second)
	t.Cleanup(cancel)
	return ctx
}
