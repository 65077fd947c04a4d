//go:build e2e

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const runGated = `- hosts: localhost
  gather_facts: false
  tasks:
    - shell: echo one >>out
    - name: wait
      shell: echo two >>out; until [ -e open ] || [ ! -e site.yaml ]; do sleep 0.05; done
    - command: test -e mended
    - shell: echo three >>out
`

// runUntilWaiting starts `kk run` of runGated, and returns once its second command has begun.
func runUntilWaiting(t *testing.T, op *operator, args ...string) (*exec.Cmd, *strings.Builder) {
	op.Write("site.yaml", runGated)
	var stderr strings.Builder
	cmd := op.Command(append([]string{"run", "site.yaml", "--name", "site"}, args...)...)
	cmd.Stderr = &stderr
	require.NoError(t, cmd.Start())
	require.Eventually(t, func() bool { return runOut(op) == "one\ntwo\n" }, time.Minute, 20*time.Millisecond)
	return cmd, &stderr
}

func runOut(op *operator) string {
	text, _ := os.ReadFile(filepath.Join(op.Dir, "out"))
	return string(text)
}

func TestRunOnKubeAPIServer(t *testing.T) {
	cluster, op := "--kubeconfig="+startAPIServer(t), newOperator(t)
	kubectl := func(stdin string, args ...string) (string, error) {
		cmd := exec.CommandContext(t.Context(), tool(t, "kubectl"), append(args, cluster)...)
		cmd.Env, cmd.Stdin = op.Env, strings.NewReader(stdin)
		output, err := cmd.CombinedOutput()
		return string(output), err
	}
	mustKubectl := func(stdin string, args ...string) string {
		output, err := kubectl(stdin, args...)
		require.NoError(t, err, output)
		return output
	}

	run, _ := runUntilWaiting(t, op, cluster)
	mustKubectl("", "wait", "--for=condition=Running", "pipeline/site")
	require.NoError(t, run.Process.Kill())
	require.Error(t, run.Wait())
	op.Write("open", "")
	output, code := op.Try("resume", cluster)
	require.Equal(t, 2, code, output)
	require.Contains(t, output, "kk resume site --kubeconfig")
	op.Write("mended", "")
	op.KK("resume", cluster)
	require.Equal(t, "one\ntwo\nthree\n", runOut(op))
	require.Equal(t, 2, strings.Count(op.KK("logs", "-f", cluster), "PLAY RECAP"))
	require.Regexp(t, `site +Succeeded`, op.KK("get", cluster))
	require.Contains(t, op.KK("get"), "No pipelines")

	output, err := kubectl("", "patch", "pipeline/site", "--type=merge", "-p", `{"spec":{"options":{"check":true}}}`)
	require.Error(t, err)
	require.Contains(t, output, "only paused, cancelled and retry can change")
	require.NoError(t, os.Remove(filepath.Join(op.Dir, "open")))
	require.NoError(t, os.Remove(filepath.Join(op.Dir, "out")))
	op.KK("delete", "site", cluster)
	run, _ = runUntilWaiting(t, op, cluster)
	op.KK("cancel", cluster)
	require.EqualError(t, run.Wait(), "exit status 99")
	op.KK("delete", "site", cluster)

	op.Write("lab.yaml", "{apiVersion: kk.dev/v1alpha1, kind: Inventory, metadata: {name: lab}, spec: {hosts: [{name: a}]}}")
	require.Equal(t, "inventory/lab created\n", op.KK("apply", "-f", "lab.yaml", cluster))
	require.Equal(t, "inventory/lab unchanged\n", op.KK("apply", "-f", "lab.yaml", cluster))

	mustKubectl(op.KK("crds"), "delete", "-f", "-")
	for _, args := range [][]string{{"run", "site.yaml"}, {"get"}, {"resume"}} {
		output, code = op.Try(append(args, cluster)...)
		require.Equal(t, 1, code, output)
		require.Contains(t, output, "kk crds | kubectl apply -f -")
	}
}
