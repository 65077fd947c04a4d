//go:build e2e

package e2e

import (
	"cmp"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"

	"kk.dev/kk/test/lab"
)

// systemRig is an operator with one lab host, which has no Python, curl or wget.
type systemRig struct {
	*operator
	lab    *lab.Lab
	t      *testing.T
	client *ssh.Client
}

func newSystemRig(t *testing.T) *systemRig {
	t.Parallel()
	r := &systemRig{operator: newOperator(t), lab: lab.Start(t, 1), t: t}
	r.Prefix = r.lab.Exec()
	r.Write("hosts.ini", r.lab.Inventory("root"))
	return r
}

// sh runs a script on the host, apart from kk. It keeps its connection, as logging in costs more than most scripts.
func (r *systemRig) sh(script string) string {
	r.t.Helper()
	if r.client == nil {
		r.connect()
	}
	session, err := r.client.NewSession()
	require.NoError(r.t, err)
	defer session.Close()
	var stderr strings.Builder
	session.Stderr = &stderr
	output, err := session.Output("set -e\n" + script)
	require.NoError(r.t, err, "%s\n%s%s", script, output, &stderr)
	return strings.TrimSpace(string(output))
}

func (r *systemRig) connect() {
	key, err := os.ReadFile(r.lab.Key)
	require.NoError(r.t, err)
	signer, err := ssh.ParsePrivateKey(key)
	require.NoError(r.t, err)
	address := r.lab.Address(1) + ":22"
	conn, err := r.lab.Dial(address)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { conn.Close() })
	link, channels, requests, err := ssh.NewClientConn(conn, address, &ssh.ClientConfig{
		User: "root", Auth: []ssh.AuthMethod{ssh.PublicKeys(signer)}, HostKeyCallback: ssh.InsecureIgnoreHostKey(),
	})
	require.NoError(r.t, err)
	r.client = ssh.NewClient(link, channels, requests)
}

// playbook writes a play of tasks, each given in YAML's flow style without the braces, and returns the arguments that run it.
func (r *systemRig) playbook(tasks ...string) []string {
	r.Write("play.yaml", "- hosts: lab\n  gather_facts: false\n  tasks:\n    - {"+strings.Join(tasks, "}\n    - {")+"}\n")
	return []string{"run", "-i", "hosts.ini", "play.yaml"}
}

var systemChanged = regexp.MustCompile(`changed=(\d+)`)

// run runs tasks that must succeed, and returns the number of changes.
func (r *systemRig) run(tasks ...string) string {
	r.t.Helper()
	return r.changes(r.playbook(tasks...)...)
}

func (r *systemRig) changes(args ...string) string {
	r.t.Helper()
	output := r.KK(args...)
	found := systemChanged.FindStringSubmatch(output)
	require.NotNil(r.t, found, output)
	return found[1]
}

// converge holds a task to the whole contract: check mode predicts a change and makes none, a run
// makes the probe print want, and neither a second run nor check mode then finds anything to do.
func (r *systemRig) converge(task, probe, want string) {
	r.t.Helper()
	look := func() string { return r.sh("set +e; { " + probe + "\n} 2>/dev/null; :") }
	before, args := look(), r.playbook(task)
	require.NotEqual(r.t, want, before, "nothing to do for %s", task)
	require.Equal(r.t, "1", r.changes(append(args, "--check", "--diff")...), "check mode of %s", task)
	require.Equal(r.t, before, look(), "check mode of %s changed the host", task)
	require.Equal(r.t, "1", r.changes(args...), "first run of %s", task)
	require.Equal(r.t, want, look(), "after %s", task)
	require.Equal(r.t, "0", r.run(task, task+", check_mode: true"), "second run of %s", task)
}

// returns runs a task, and checks conditions on its result, which is named r.
func (r *systemRig) returns(task string, conditions ...string) {
	r.t.Helper()
	tasks := []string{task + ", register: r, ignore_errors: true"}
	for _, condition := range conditions {
		tasks = append(tasks, `assert: {that: ["`+condition+`"], fail_msg: "{{ r }}"}`)
	}
	r.run(tasks...)
}

// refuses runs a task that must fail with a message, and returns the output.
func (r *systemRig) refuses(task, message string) string {
	r.t.Helper()
	output, code := r.Try(r.playbook(task)...)
	require.Equal(r.t, 2, code, "%s\n%s", task, output)
	require.Contains(r.t, output, message)
	return output
}

// carry installs Debian's packages on the host, which cannot fetch them itself.
func (r *systemRig) carry(packages ...string) {
	r.t.Helper()
	folder := r.t.TempDir()
	require.NoError(r.t, os.Mkdir(filepath.Join(folder, "partial"), 0o755))
	status := r.Write(filepath.Join(r.t.TempDir(), "status"), r.lab.SSH(1, "cat /var/lib/dpkg/status"))
	output, err := exec.Command(tool(r.t, "apt-get"), append([]string{
		"-qq", "-o", "Dir::State::status=" + status, "-o", "Dir::Cache::archives=" + folder, "-o", "Dir::Cache::pkgcache=", "-o", "Debug::NoLocking=1",
		"install", "--download-only", "--no-install-recommends",
	}, packages...)...).CombinedOutput()
	require.NoError(r.t, err, "%s", output)

	pack := exec.Command("tar", "-C", folder, "-c", ".")
	install := r.lab.SSHCommand(1, `cd $(mktemp -d) && tar x && : >/etc/apt/sources.list &&
DEBIAN_FRONTEND=noninteractive apt-get -qq -o Dpkg::Options::=--force-unsafe-io install --no-install-recommends ./*.deb && rm -r "$PWD"`)
	install.Stdin, err = pack.StdoutPipe()
	require.NoError(r.t, cmp.Or(err, pack.Start()))
	output, err = install.CombinedOutput()
	require.NoError(r.t, cmp.Or(err, pack.Wait()), "%s", output)
}

// server returns a web server, not yet started, on the operator's side of the lab's network.
func (r *systemRig) server(handler http.Handler) *httptest.Server {
	r.t.Helper()
	server := &httptest.Server{Config: &http.Server{Handler: handler}}
	require.NoError(r.t, r.lab.Inside(func() (err error) {
		server.Listener, err = net.Listen("tcp", "10.77.0.1:0")
		return err
	}))
	r.t.Cleanup(server.Close)
	return server
}

// serve starts a web server, and returns its URL.
func (r *systemRig) serve(handler http.HandlerFunc) string {
	server := r.server(handler)
	server.Start()
	return server.URL
}

// spy puts a wrapper before each program that logs its command line in /root/argv.
func (r *systemRig) spy(programs ...string) {
	r.sh(`for p in ` + strings.Join(programs, " ") + `; do
  printf '#!/bin/sh\necho "$0 $*" >>/root/argv\nexec %s "$@"\n' $(command -v $p) >/usr/local/bin/$p; chmod +x /usr/local/bin/$p
done`)
}
