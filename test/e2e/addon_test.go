//go:build e2e

package e2e

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"kk.dev/kk/internal/addon"
	"kk.dev/kk/internal/blob"
	"kk.dev/kk/internal/bundle"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

// addonSite is one namespace of a cluster with real controllers. It has no kubelet: tests write the pods' status.
type addonSite struct {
	*testing.T
	kubeconfig, namespace string
	config                *rest.Config
	api                   kubernetes.Interface
	op                    *operator
	timeout               int32
}

func TestAddons(t *testing.T) {
	kubeconfig := startAPIServer(t)
	controllers := exec.CommandContext(t.Context(), tool(t, "kube-controller-manager"), "--kubeconfig", kubeconfig, "--secure-port=0",
		"--leader-elect=false", "--controllers=deployment,replicaset,daemonset,statefulset,job", "--flex-volume-plugin-dir", t.TempDir())
	require.NoError(t, controllers.Start())
	t.Cleanup(func() { _ = controllers.Wait() })
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	require.NoError(t, err)
	config.QPS = -1
	for name, test := range map[string]func(*addonSite){
		"pruning":     (*addonSite).pruning,
		"moving":      (*addonSite).moving,
		"finalizers":  (*addonSite).finalizers,
		"refusals":    (*addonSite).refusals,
		"webhook":     (*addonSite).webhook,
		"workloads":   (*addonSite).workloads,
		"jobs":        (*addonSite).jobs,
		"network":     (*addonSite).network,
		"kills":       (*addonSite).kills,
		"release":     (*addonSite).release,
		"adoption":    (*addonSite).adoption,
		"hooks":       (*addonSite).hooks,
		"chart-kills": (*addonSite).chartKills,
	} {
		t.Run(name, func(t *testing.T) {
			test(&addonSite{t, kubeconfig, name, config, kubernetes.NewForConfigOrDie(config), newOperator(t), 60})
		})
	}
}

func (s *addonSite) load(wanted v1alpha1.Addon, kind bundle.FileKind, content string, secrets map[v1alpha1.SecretKey][]byte) *addon.Addon {
	s.Helper()
	blobs := blob.Store{Dir: s.TempDir()}
	digest, _, err := blobs.Put(strings.NewReader(content), "")
	require.NoError(s, err)
	wanted.Namespace, wanted.TimeoutSeconds = s.namespace, s.timeout
	spec := &v1alpha1.KKClusterSpec{Version: "1.34.0", Network: v1alpha1.Network{Plugin: v1alpha1.NetworkNone}, Addons: []v1alpha1.Addon{wanted}}
	addons, err := addon.Load(spec, &bundle.Manifest{Files: []bundle.File{{Kind: kind, Name: wanted.Name, Source: "all.yaml", Digest: digest}}}, blobs, secrets)
	require.NoError(s, err)
	return addons[0]
}

func (s *addonSite) manifests(name string, documents ...string) *addon.Addon {
	s.Helper()
	return s.load(v1alpha1.Addon{Name: name}, bundle.Resources, strings.Join(documents, "\n---\n"), nil)
}

// chart also leaves the chart in the folder that helm runs in. Its password comes from a Secret.
func (s *addonSite) chart(name, values string, files map[string]string) *addon.Addon {
	s.Helper()
	s.op.Write("Chart.yaml", "apiVersion: v2\nname: web\nversion: 1.0.0\n")
	for name, content := range files {
		s.op.Write(name, content)
	}
	var archive bytes.Buffer
	require.NoError(s, addon.PackChart(s.op.Dir, &archive))
	key := v1alpha1.SecretKey{Name: "web", Key: "values"}
	return s.load(v1alpha1.Addon{Name: name, Chart: &v1alpha1.Chart{Values: &runtime.RawExtension{Raw: []byte(values)}, ValuesRef: &key}},
		bundle.Chart, archive.String(), map[v1alpha1.SecretKey][]byte{key: []byte("password: hunter2")})
}

func (s *addonSite) install(a *addon.Addon) {
	s.Helper()
	require.NoError(s, a.Apply(s.Context(), s.config))
	require.NoError(s, a.Await(s.Context(), s.config))
	require.Equal(s, a.Revision, s.installed()[a.Name])
}

func (s *addonSite) uninstall(name string) {
	s.Helper()
	require.NoError(s, addon.Uninstall(s.Context(), s.config, name))
	require.NotContains(s, s.installed(), name)
}

func (s *addonSite) installed() map[string]string {
	s.Helper()
	revisions, err := addon.Installed(s.Context(), s.config)
	require.NoError(s, err)
	return revisions
}

// start runs step beside the test, and returns a function that waits for it.
func (s *addonSite) start(ctx context.Context, step func(context.Context, *rest.Config) error) func() error {
	done := make(chan error, 1)
	go func() { done <- step(ctx, s.config) }()
	return func() error { return <-done }
}

func (s *addonSite) run(program string, args ...string) string {
	s.Helper()
	cmd := exec.CommandContext(s.Context(), tool(s, program), append([]string{"--kubeconfig", s.kubeconfig, "-n", s.namespace}, args...)...)
	var stderr bytes.Buffer
	cmd.Dir, cmd.Env, cmd.Stderr = s.op.Dir, s.op.Env, &stderr
	output, err := cmd.Output()
	require.NoError(s, err, stderr.String())
	return strings.TrimSpace(string(output))
}

func (s *addonSite) names(kind string) string {
	s.Helper()
	return s.run("kubectl", "get", kind, "-o", "jsonpath={.items[*].metadata.name}")
}

// data maps the namespace's ConfigMaps to their entry "x".
func (s *addonSite) data() map[string]string {
	s.Helper()
	list, err := s.api.CoreV1().ConfigMaps(s.namespace).List(s.Context(), metav1.ListOptions{})
	require.NoError(s, err)
	data := map[string]string{}
	for _, item := range list.Items {
		data[item.Name] = item.Data["x"]
	}
	return data
}

func (s *addonSite) until(what string, done func() bool) {
	s.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(50 * time.Millisecond) {
		require.True(s, time.Now().Before(deadline), "waiting for %s", what)
	}
}

// pods waits for this many unfinished pods whose names begin with prefix.
func (s *addonSite) pods(prefix string, count int) (pods []corev1.Pod) {
	s.Helper()
	s.until("pods of "+prefix, func() bool {
		list, err := s.api.CoreV1().Pods(s.namespace).List(s.Context(), metav1.ListOptions{FieldSelector: "status.phase!=Failed,status.phase!=Succeeded"})
		require.NoError(s, err)
		pods = nil
		for _, pod := range list.Items {
			if strings.HasPrefix(pod.Name, prefix) && pod.DeletionTimestamp == nil {
				pods = append(pods, pod)
			}
		}
		return len(pods) == count
	})
	return pods
}

const addonPodReady = `{"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}`

func (s *addonSite) report(pod corev1.Pod, status string) {
	s.Helper()
	_, err := s.api.CoreV1().Pods(s.namespace).Patch(s.Context(), pod.Name, types.MergePatchType, []byte(`{"status": `+status+`}`), metav1.PatchOptions{}, "status")
	require.NoError(s, err)
}

func addonMap(name, value string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: " + name + "}\ndata: {x: \"" + value + "\"}\n"
}

func addonCRD(group string) string {
	return `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.` + group + `}
spec:
  group: ` + group + `
  scope: Cluster
  names: {kind: Widget, plural: widgets}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
`
}

func addonJob(metadata, image string) string {
	return "apiVersion: batch/v1\nkind: Job\nmetadata: {" + metadata + "}\n" +
		"spec: {backoffLimit: 0, template: {spec: {restartPolicy: Never, containers: [{name: main, image: \"" + image + "\"}]}}}\n"
}

func (s *addonSite) pruning() {
	s.install(s.manifests("neighbour", addonMap("neighbours", "1")))
	s.run("kubectl", "create", "configmap", "borrowed", "--from-literal=y=theirs")
	s.install(s.manifests("pruning",
		"{apiVersion: pruning.example/v1, kind: Widget, metadata: {name: before-its-crd}}", addonCRD("pruning.example"),
		addonMap("early, namespace: pruning-own", "1"), "{apiVersion: v1, kind: Namespace, metadata: {name: pruning-own}}",
		"{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}",
		addonMap("stays", "1"), addonMap("dropped", "1"), addonMap("borrowed", "1"), addonMap("replaced", "1"),
		addonMap("kept, annotations: {helm.sh/resource-policy: keep}", "1")))
	require.Equal(s, "before-its-crd", s.names("widgets.pruning.example"))
	s.run("kubectl", "delete", "configmap", "replaced")
	s.run("kubectl", "create", "configmap", "replaced", "--from-literal=x=theirs")
	s.run("kubectl", "patch", "configmap", "stays", "-p", `{"data": {"x": "edited"}}`)

	next := s.manifests("pruning", addonMap("stays", "2"))
	require.ErrorContains(s, next.Await(s.Context(), s.config), "has not been applied")
	s.install(next)
	others := map[string]string{"neighbours": "1", "borrowed": "1", "replaced": "theirs", "kept": "1", "stays": "2"}
	require.Equal(s, others, s.data())
	require.Empty(s, s.names("widgets.pruning.example"))
	require.Equal(s, "data", s.run("kubectl", "get", "pvc", "data", "-o", "jsonpath={.metadata.name}{.metadata.deletionTimestamp}"))
	require.Equal(s, "Active", s.run("kubectl", "get", "namespace", "pruning-own", "-o", "jsonpath={.status.phase}"))

	s.uninstall("pruning")
	s.uninstall("pruning")
	delete(others, "stays")
	require.Equal(s, others, s.data())
}

func (s *addonSite) moving() {
	widget := "{apiVersion: moving.example/v1, kind: Widget, metadata: {name: wide}}"
	s.install(s.manifests("from", addonMap("moved", "1")))
	s.install(s.manifests("to", addonMap("moved", "2"), addonCRD("moving.example"), widget))
	s.uninstall("from")
	require.Equal(s, map[string]string{"moved": "2"}, s.data())

	uid := s.run("kubectl", "get", "widgets.moving.example", "wide", "-o", "jsonpath={.metadata.uid}")
	s.namespace = "moving-on"
	s.install(s.manifests("to", addonMap("moved", "2"), addonCRD("moving.example"), widget))
	require.Equal(s, map[string]string{"moved": "2"}, s.data())
	require.Equal(s, uid, s.run("kubectl", "get", "widgets.moving.example", "wide", "-o", "jsonpath={.metadata.uid}"))
	s.namespace = "moving"
	require.Empty(s, s.data())

	s.run("kubectl", "delete", "crd", "widgets.moving.example")
	s.uninstall("to")
}

func (s *addonSite) finalizers() {
	s.timeout = 5
	s.install(s.manifests("finalizers", addonMap("held, finalizers: [x.example/hold]", "1"), addonMap("operator", "1")))
	require.ErrorContains(s, addon.Uninstall(s.Context(), s.config, "finalizers"), "ConfigMap finalizers/held: its deletion is held up by x.example/hold")
	require.Contains(s, s.data(), "operator")
	require.Empty(s, s.installed()["finalizers"])
	s.run("kubectl", "patch", "configmap", "held", "--type=merge", "-p", `{"metadata": {"finalizers": null}}`)
	s.uninstall("finalizers")
	require.Empty(s, s.data())
}

func (s *addonSite) refusals() {
	s.install(s.manifests("refusals", addonMap("fixed", "1")+"immutable: true"))
	s.timeout = 3
	for document, want := range map[string]string{
		addonMap("a", "1") + "dta: {}":                                                     "all.yaml:1: ConfigMap refusals/a: failed to create typed patch object",
		addonMap("fixed", "2") + "immutable: true":                                         "delete the object and apply again",
		"{apiVersion: apps/v1, kind: Deploymnet, metadata: {name: a}}":                     "does not serve this kind in apps/v1",
		"{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {pin: 87654321}}": "Secret refusals/a",
	} {
		err := s.manifests("refusals", document).Apply(s.Context(), s.config)
		require.ErrorContains(s, err, want)
		require.NotContains(s, err.Error(), "87654321")
	}
	require.Equal(s, map[string]string{"fixed": "1"}, s.data(), "a failed apply prunes nothing")
	require.Empty(s, s.installed()["refusals"])
	s.uninstall("refusals")
}

func (s *addonSite) webhook() {
	var calls atomic.Int32
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if json.NewDecoder(r.Body).Decode(&review) != nil || review.Request.Name == "guarded" && calls.Add(1) <= 3 {
			http.Error(w, "starting", http.StatusServiceUnavailable)
			return
		}
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: review.Request.Name == "guarded"}
		_ = json.NewEncoder(w).Encode(review)
	}))
	defer server.Close()
	ca := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	s.install(s.manifests("webhook", `apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: guard}
webhooks:
  - name: guard.x.example
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {url: "`+server.URL+`", caBundle: `+ca+`}
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: webhook}}
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]`))
	s.until("the webhook to be called", func() bool {
		_, err := s.api.CoreV1().ConfigMaps(s.namespace).Create(s.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "probe"}},
			metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err != nil
	})
	s.install(s.manifests("guarded", addonMap("guarded", "1")))
	require.EqualValues(s, 4, calls.Load())
	err := s.manifests("guarded", addonMap("denied", "1")).Apply(s.Context(), s.config)
	require.ErrorContains(s, err, "denied the request")
	require.NotContains(s, err.Error(), "gave up")
	s.uninstall("webhook")
}

func (s *addonSite) workloads() {
	workload := func(kind, name string) string {
		return fmt.Sprintf("{apiVersion: apps/v1, kind: %s, metadata: {name: %s}, spec: {selector: {matchLabels: {app: %[2]s}}, "+
			"template: {metadata: {labels: {app: %[2]s}}, spec: {containers: [{name: main, image: 'app:1'}]}}}}", kind, name)
	}
	documents := []string{workload("Deployment", "web"), workload("StatefulSet", "db"), addonCRD("workloads.example"),
		"{apiVersion: workloads.example/v1, kind: Widget, metadata: {name: w}}"}
	require.NoError(s, s.manifests("workloads", documents...).Apply(s.Context(), s.config))
	web, db := s.pods("web", 1)[0], s.pods("db", 1)[0]
	s.report(web, `{"containerStatuses": [{"name": "main", "image": "app:1", "state": {"waiting": {"reason": "ImagePullBackOff"}}}]}`)
	_, err := s.api.CoreV1().Events(s.namespace).Create(s.Context(), &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Name: "mount"}, Type: corev1.EventTypeWarning, Reason: "FailedMount", Message: "no such volume",
		InvolvedObject: corev1.ObjectReference{Kind: "Pod", Namespace: s.namespace, Name: db.Name, UID: db.UID},
	}, metav1.CreateOptions{})
	require.NoError(s, err)
	widgetReady := func(status string) {
		s.run("kubectl", "patch", "widgets.workloads.example", "w", "--type=merge", "-p", `{"status": {"conditions": [{"type": "Ready", "status": "`+status+`"}]}}`)
	}
	widgetReady("False")
	s.timeout = 3
	require.EqualError(s, s.manifests("workloads", documents...).Await(s.Context(), s.config), `add-on workloads: gave up after 3s, waiting for:
  Deployment workloads/web: 0 of 1 pods are ready
    pod `+web.Name+`: container main: ImagePullBackOff (without a registry, app:1 must be in the bundle, and its pull policy IfNotPresent)
  StatefulSet workloads/db: 0 of 1 pods are ready
    pod db-0: Pending
      event: FailedMount: no such volume
  Widget w: Ready is False`)
	require.Empty(s, s.installed()["workloads"])

	s.report(web, addonPodReady)
	s.report(db, addonPodReady)
	widgetReady("True")
	s.timeout = 60
	s.install(s.manifests("workloads", documents...))
	s.uninstall("workloads")
	s.pods("", 0)
}

func (s *addonSite) jobs() {
	finish := func(image, phase string) error {
		a := s.manifests("jobs", addonJob("name: setup", image))
		require.NoError(s, a.Apply(s.Context(), s.config))
		pod := s.pods("setup", 1)[0]
		require.Equal(s, image, pod.Spec.Containers[0].Image)
		s.report(pod, `{"phase": "`+phase+`"}`)
		return a.Await(s.Context(), s.config)
	}
	require.ErrorContains(s, finish("app:1", "Failed"), "add-on jobs: Job jobs/setup: Failed is True: BackoffLimitExceeded")
	require.NoError(s, finish("app:1", "Succeeded"), "a failed Job runs again")
	s.install(s.manifests("jobs", addonJob("name: setup", "app:1"), addonMap("another", "1")))
	require.NoError(s, finish("app:2", "Succeeded"), "a changed Job runs again")
}

func (s *addonSite) network() {
	s.namespace = "kube-system"
	for name, ready := range map[string]corev1.ConditionStatus{"up": corev1.ConditionFalse, "down": corev1.ConditionUnknown} {
		_, err := s.api.CoreV1().Nodes().Create(s.Context(), &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready}}},
		}, metav1.CreateOptions{})
		require.NoError(s, err)
	}
	addons, err := addon.Load(&v1alpha1.KKClusterSpec{
		Endpoint: v1alpha1.Endpoint{LocalPort: 6444}, Components: v1alpha1.Components{KubeRouter: "2.1.0"},
		Network: v1alpha1.Network{Plugin: v1alpha1.NetworkKubeRouter, ServiceCIDR: "10.96.0.0/12"},
	}, nil, blob.Store{}, nil)
	require.NoError(s, err)
	require.NoError(s, addons[0].Apply(s.Context(), s.config))
	pods := s.pods("kube-router", 2)
	ctx, cancel := context.WithTimeout(s.Context(), 3*time.Second)
	defer cancel()
	require.ErrorContains(s, addons[0].Await(ctx, s.config), "0 of 1 pods are ready on the nodes that are up")
	for _, pod := range pods {
		if pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms[0].MatchFields[0].Values[0] == "up" {
			s.report(pod, addonPodReady)
		}
	}
	s.install(addons[0])
	for _, resource := range []string{"endpoints", "endpointslices", "networkpolicies", "nodes"} {
		require.Equal(s, "yes", s.run("kubectl", "auth", "can-i", "watch", resource, "-A", "--as=system:serviceaccount:kube-system:kube-router"))
	}
}

type addonTransport func(*http.Request) (*http.Response, error)

func (f addonTransport) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// killed lets step make this many writes and no further request. It reports whether that cut it short.
func (s *addonSite) killed(writes int, step func(context.Context, *rest.Config) error) bool {
	s.Helper()
	ctx, cancel := context.WithCancel(s.Context())
	defer cancel()
	config := rest.CopyConfig(s.config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return addonTransport(func(r *http.Request) (*http.Response, error) {
			if r.Method != http.MethodGet {
				if writes--; writes < 0 {
					cancel()
				}
			}
			if ctx.Err() != nil {
				return nil, context.Canceled
			}
			return next.RoundTrip(r)
		})
	})
	err := step(ctx, config)
	require.True(s, err == nil || errors.Is(err, context.Canceled), "%v", err)
	return err != nil
}

func (s *addonSite) kills() {
	first := s.manifests("kills", addonMap("a", "1"), addonMap("b", "1"))
	second := s.manifests("kills", addonMap("b", "2"), addonMap("c", "2"))
	s.install(first)
	for writes, cut := 1, true; cut; writes++ {
		cut = s.killed(writes, second.Apply)
		require.Empty(s, s.installed()["kills"])
		s.install(first)
		require.Equal(s, map[string]string{"a": "1", "b": "1"}, s.data())
	}
}

// history returns the status of each version of a release, as Helm reads it.
func (s *addonSite) history(name string) string {
	s.Helper()
	var versions []struct{ Status string }
	require.NoError(s, json.Unmarshal([]byte(s.run("helm", "history", name, "-o", "json")), &versions))
	var statuses []string
	for _, version := range versions {
		statuses = append(statuses, version.Status)
	}
	return strings.Join(statuses, " ")
}

func (s *addonSite) release() {
	files := map[string]string{
		"crds/widget.yaml":    addonCRD("release.example"),
		"templates/NOTES.txt": "Hello from {{ .Release.Name }}",
		"templates/a.yaml": addonMap("facts", `{{ .Release.Revision }} {{ .Release.IsInstall }} {{ .Values.password }} {{ .Capabilities.APIVersions.Has "release.example/v1/Widget" }} `+
			`{{ (lookup "v1" "Namespace" "" "default").kind }}`) + "{{ if .Values.extra }}---\n" + addonMap("extra", "{{ .Values.extra }}") + "{{ end }}",
	}
	s.install(s.chart("release", `{"extra": "one"}`, files))
	require.Equal(s, map[string]string{"facts": "1 true hunter2 true Namespace", "extra": "one"}, s.data())
	require.Regexp(s, `release\s+release\s+1\s.*deployed\s+web-1.0.0`, s.run("helm", "list"))
	require.Contains(s, s.run("helm", "get", "notes", "release"), "Hello from release")

	s.install(s.chart("release", `{"extra": "one"}`, files))
	require.Equal(s, "deployed", s.history("release"))
	s.install(s.chart("release", "{}", files))
	require.Equal(s, map[string]string{"facts": "2 false hunter2 true Namespace"}, s.data())
	require.Equal(s, "superseded deployed", s.history("release"))

	s.run("helm", "rollback", "release", "1")
	require.Equal(s, "one", s.data()["extra"])
	s.run("helm", "upgrade", "release", ".", "--set", "extra=helm")
	require.Equal(s, "helm", s.data()["extra"])
	s.install(s.chart("release", "{}", files))
	require.Equal(s, map[string]string{"facts": "5 false hunter2 true Namespace"}, s.data())

	for i := range 7 {
		s.install(s.chart("release", fmt.Sprintf(`{"extra": "v%d"}`, i), files))
	}
	require.Equal(s, strings.Repeat("superseded ", 9)+"deployed", s.history("release"))

	s.install(s.manifests("release", addonMap("facts", "plain")))
	require.Equal(s, map[string]string{"facts": "plain"}, s.data())
	require.Empty(s, s.run("helm", "list", "-q"))
	require.Contains(s, s.names("crd"), "widgets.release.example")
}

func (s *addonSite) adoption() {
	files := map[string]string{"templates/a.yaml": "{{ range .Values.names }}---\n" + addonMap("{{ . }}", "1") + "{{ end }}"}
	a := s.chart("adoption", `{"names": ["stays", "theirs"]}`, files)
	s.run("helm", "install", "adoption", ".", "--create-namespace", "--set", "names={stays,dropped}")
	s.run("kubectl", "create", "configmap", "theirs")
	require.ErrorContains(s, a.Apply(s.Context(), s.config), "ConfigMap adoption/theirs: it exists and is not this release's")
	require.Equal(s, "deployed failed", s.history("adoption"))
	s.run("kubectl", "annotate", "configmap", "theirs", "kk.dev/addon=adoption")
	s.install(a)
	require.Equal(s, map[string]string{"stays": "1", "theirs": "1"}, s.data())
	require.Equal(s, "superseded failed deployed", s.history("adoption"))
	s.run("helm", "uninstall", "adoption")
	require.Empty(s, s.data())
	s.uninstall("adoption")
}

func (s *addonSite) hooks() {
	a := s.chart("hooks", "{}", map[string]string{"templates/a.yaml": strings.Join([]string{
		addonMap("main", "1"),
		addonMap(`settings, annotations: {helm.sh/hook: pre-install, helm.sh/hook-weight: "-1", helm.sh/hook-delete-policy: hook-succeeded}`, "1"),
		addonJob("name: migrate, annotations: {helm.sh/hook: pre-install}", "app:1"),
		addonJob("generateName: clean-, annotations: {helm.sh/hook: pre-delete, helm.sh/hook-delete-policy: hook-succeeded}", "app:1"),
		addonMap("after, annotations: {helm.sh/hook: 'post-install,post-delete'}", "1"),
		addonMap("test, annotations: {helm.sh/hook: test}", "1"),
	}, "---\n")})
	wait := s.start(s.Context(), a.Apply)
	s.report(s.pods("migrate", 1)[0], `{"phase": "Failed"}`)
	require.ErrorContains(s, wait(), "pre-install hook: Job hooks/migrate: Failed is True")
	require.Equal(s, "failed", s.history("hooks"))
	require.Empty(s, s.data())

	ctx, interrupt := context.WithCancel(s.Context())
	wait = s.start(ctx, a.Apply)
	pod := s.pods("migrate", 1)[0]
	interrupt()
	require.ErrorIs(s, wait(), context.Canceled)
	require.Equal(s, "failed pending-install", s.history("hooks"))
	require.Equal(s, map[string]string{"settings": "1"}, s.data())

	// Nothing would finish a second pod.
	s.report(pod, `{"phase": "Succeeded"}`)
	s.install(a)
	require.Equal(s, "failed deployed", s.history("hooks"))
	require.Equal(s, map[string]string{"main": "1", "after": "1"}, s.data())

	s.run("kubectl", "delete", "configmap", "after")
	wait = s.start(s.Context(), func(ctx context.Context, config *rest.Config) error { return addon.Uninstall(ctx, config, "hooks") })
	pod = s.pods("clean-", 1)[0]
	require.Equal(s, map[string]string{"main": "1"}, s.data())
	s.report(pod, `{"phase": "Succeeded"}`)
	require.NoError(s, wait())
	require.Equal(s, map[string]string{"after": "1"}, s.data())
	require.Equal(s, "migrate", s.names("jobs"))
	require.Empty(s, s.names("secrets"))
}

func (s *addonSite) chartKills() {
	files := map[string]string{"templates/a.yaml": strings.Join([]string{
		addonMap("password", "{{ randAlpha 20 }}"), addonMap("{{ .Values.name }}", "1"),
		addonMap("hook, annotations: {helm.sh/hook: 'pre-install,post-install,pre-upgrade,pre-delete,post-delete', helm.sh/hook-delete-policy: hook-succeeded}", "1"),
	}, "---\n")}
	first, second := s.chart("killed", `{"name": "first"}`, files), s.chart("killed", `{"name": "second"}`, files)
	remove := func(ctx context.Context, config *rest.Config) error { return addon.Uninstall(ctx, config, "killed") }
	for writes, cut := 1, true; cut; writes++ {
		cut = s.killed(writes, first.Apply)
		password := s.data()["password"]
		s.install(first)
		require.Contains(s, s.data()["password"], password, "after %d writes", writes)
		require.Equal(s, "deployed", s.history("killed"))

		// The file is changed back before the upgrade is finished.
		cut = s.killed(writes, second.Apply) || cut
		s.install(first)
		require.Regexp(s, "^(superseded (failed |superseded ))?deployed$", s.history("killed"))
		require.Equal(s, map[string]string{"password": s.data()["password"], "first": "1"}, s.data(), "after %d writes", writes)

		cut = s.killed(writes, remove) || cut
		s.uninstall("killed")
		require.Empty(s, s.data())
		require.Empty(s, s.names("secrets"))
	}
}
