//go:build e2e

package e2e

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// apiServe starts `kk serve`, and returns once its kubeconfig is at the path given.
func apiServe(t *testing.T, o *operator, kubeconfig string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := o.Command(append([]string{"serve"}, args...)...)
	apiAwaitLine(t, apiStart(t, cmd), kubeconfig)
	return cmd
}

func apiStart(t *testing.T, cmd *exec.Cmd) *bufio.Scanner {
	t.Helper()
	output, err := cmd.StdoutPipe()
	if err == nil {
		cmd.Stderr = cmd.Stdout
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	return bufio.NewScanner(output)
}

func apiAwaitLine(t *testing.T, lines *bufio.Scanner, want string) {
	t.Helper()
	var seen []string
	for lines.Scan() {
		if seen = append(seen, lines.Text()); strings.Contains(lines.Text(), want) {
			return
		}
	}
	t.Fatalf("no line has %q:\n%s", want, strings.Join(seen, "\n"))
}

type apiKubectl struct {
	t          *testing.T
	o          *operator
	kubeconfig string
}

func (k apiKubectl) command(args string) *exec.Cmd {
	cmd := exec.CommandContext(k.t.Context(), tool(k.t, "kubectl"), append(strings.Fields(args), "--kubeconfig", k.kubeconfig)...)
	cmd.Dir, cmd.Env = k.o.Dir, k.o.Env
	return cmd
}

// expect runs kubectl, and looks for each of want in its output, where runs of white space count as one space.
func (k apiKubectl) expect(succeeds bool, args string, want ...string) {
	k.t.Helper()
	raw, err := k.command(args).CombinedOutput()
	output := strings.Join(strings.Fields(string(raw)), " ")
	if (err == nil) != succeeds || succeeds && strings.Contains(strings.ToLower(output), "warning") {
		k.t.Errorf("kubectl %s: %v\n%s", args, err, raw)
	}
	for _, text := range want {
		if !strings.Contains(output, text) {
			k.t.Errorf("kubectl %s: no %q in\n%s", args, text, raw)
		}
	}
}

func TestAPIThroughKubectl(t *testing.T) {
	o := newOperator(t)
	k := apiKubectl{t, o, filepath.Join(o.Home, "kk", "kubeconfig")}
	apiServe(t, o, k.kubeconfig)

	const objects = `
{apiVersion: kk.dev/v1alpha1, kind: Inventory, metadata: {name: lab}, spec: {hosts: [{name: HOST}]}}
---
{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {user: HOST}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: notes}, data: {HOST: v}}
`
	for _, name := range []string{"one", "two", "three"} {
		o.Write(name+".yaml", "# "+name+strings.ReplaceAll(objects, "HOST", name))
	}
	k.expect(true, "apply -f one.yaml", "inventory.kk.dev/lab created", "secret/login created")
	k.expect(true, "apply -f one.yaml", "inventory.kk.dev/lab unchanged", "configmap/notes unchanged")
	k.expect(true, "apply -f two.yaml", "inventory.kk.dev/lab configured", "configmap/notes configured")
	k.expect(true, "get cm notes -o jsonpath={.data}", `{"two":"v"}`)
	k.expect(false, "apply --server-side --field-manager=other -f three.yaml", "conflict", ".spec.hosts")
	k.expect(true, "apply --server-side --field-manager=other --force-conflicts -f three.yaml", "inventory.kk.dev/lab serverside-applied")
	k.expect(true, "get inv lab -o jsonpath={.spec.hosts[*].name}", "three")
	k.expect(true, "get secrets", "NAME TYPE DATA AGE login Opaque 1")
	k.expect(true, "describe secret login", "user: 5 bytes")
	k.expect(true, "api-resources", "pipelines run,runs kk.dev/v1alpha1 true Pipeline")
	k.expect(true, "explain pipeline.spec.playbooks", "FIELD: playbooks <[]string>", "paths of the playbooks")
	k.expect(true, "explain secret.metadata.ownerReferences", "blockOwnerDeletion <boolean>")

	const mistake = "{apiVersion: kk.dev/v1alpha1, kind: Inventory, metadata: {name: bad}, spec: {hots: []}}"
	o.Write("mistake.yaml", "# YAML\n"+mistake)
	o.Write("list.yaml", "apiVersion: v1\nkind: List\nitems: ["+mistake+"]")
	k.expect(false, "apply -f mistake.yaml", `unknown field "spec.hots"`)
	k.expect(false, "apply -f list.yaml", "hots")

	k.expect(true, "create namespace work")
	k.expect(true, "apply -n work -f one.yaml")
	k.expect(true, "get kk -A -o name", "inventory.kk.dev/lab inventory.kk.dev/lab")
	k.expect(true, "delete namespace work")
	k.expect(true, "get inv,secrets -n work", "No resources found")
	k.expect(false, "get inv --as=other", "one user")
	k.expect(false, "get inv --token=wrong", "You must be logged in")
}

func TestAPIWatchedByKubectlWhileHoldersChange(t *testing.T) {
	o := newOperator(t)
	first, second := filepath.Join(o.Dir, "first"), filepath.Join(o.Dir, "second")
	holder := apiServe(t, o, first, "--write-kubeconfig", first)
	serving := apiServe(t, o, second, "--write-kubeconfig", second)
	k := apiKubectl{t, o, second}
	k.expect(true, "create configmap a")
	watched := apiStart(t, k.command("get configmaps --watch"))
	// kubectl lists before it watches, and may by now have done only that.
	apiAwaitLine(t, watched, "NAME")
	k.expect(true, "create configmap watching")
	apiAwaitLine(t, watched, "watching")

	if err := holder.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	k.expect(true, "create configmap taken-over")
	apiAwaitLine(t, watched, "taken-over")

	o.Write("site.yaml", "- hosts: localhost\n  gather_facts: false\n  tasks: [{debug: {msg: hello}}]\n")
	o.KK("run", "site.yaml")
	k.expect(true, "wait pipelines --all --for=condition=Succeeded")
	k.expect(true, "get runs", "NAME PHASE", "Succeeded")

	_ = serving.Process.Signal(os.Interrupt)
	if err := serving.Wait(); err != nil {
		t.Errorf("kk serve: %v", err)
	}
	if _, err := os.Stat(second); err == nil {
		t.Error("the kubeconfig is still there")
	}
}

func TestAPIServeRefusesWhatItCannotDo(t *testing.T) {
	o := newOperator(t)
	for want, args := range map[string][]string{
		"not a loopback address": {"serve", "--listen", "6443"},
		"--write-kubeconfig":     {"serve", "--kubeconfig", "out"},
	} {
		if output, code := o.Try(args...); code == 0 || !strings.Contains(output, want) {
			t.Errorf("%q: exit %d\n%s", args, code, output)
		}
	}
}
