//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"kk.dev/kk/test/lab"
)

func TestRunWithCredentialsAndHostKeysFromObjects(t *testing.T) {
	l, op := lab.Start(t, 1), newOperator(t)
	op.Prefix = l.Exec()
	key, err := os.ReadFile(l.Key)
	require.NoError(t, err)
	apply := func(login, sudoPassword, hostKey string) {
		op.KK("apply", "-f", op.Write("objects.yaml", fmt.Sprintf(`apiVersion: v1
kind: Secret
metadata: {name: lab}
stringData: {key: %q, password: %q, sudo: %q}
---
apiVersion: kk.dev/v1alpha1
kind: Inventory
metadata: {name: lab}
spec:
  connection: {user: ops, %s, becomePasswordRef: {name: lab, key: sudo}}
  hosts: [{name: web, address: %s, hostKeys: [%q]}]
`, key, lab.Password, sudoPassword, login, l.Address(1), strings.TrimSpace(hostKey))))
	}
	fails := func(code int, want string, args ...string) {
		t.Helper()
		output, got := op.Try(args...)
		require.Equal(t, code, got, output)
		require.Contains(t, output, want)
	}
	const byKey, byPassword = "privateKeyRef: {name: lab, key: key}", "passwordRef: {name: lab, key: password}"
	hostKey := l.SSH(1, "cat /etc/ssh/ssh_host_ed25519_key.pub")
	otherKey := l.SSH(1, "ssh-keygen -q -t ed25519 -N '' -f /root/other && cat /root/other.pub")
	op.Write("site.yaml", "[{hosts: all, gather_facts: false, become: true, tasks: [{shell: id -un >>/root/out}]}]")

	// Each resumption reads the Inventory and its Secret as they are then.
	apply(byKey, "wrong", otherKey)
	fails(4, "not one that the inventory pins", "run", "--inventory-ref", "lab", "site.yaml")
	apply(byKey, "wrong", hostKey)
	fails(2, "incorrect sudo password", "resume")
	apply(byKey, lab.Password, hostKey)
	op.KK("resume")
	apply(byPassword, lab.Password, hostKey)
	op.KK("run", "--inventory-ref", "lab", "site.yaml")
	require.Equal(t, "root\nroot\n", l.SSH(1, "cat /root/out"))

	op.Write("fail.yaml", "[{hosts: all, gather_facts: false, tasks: [{command: 'false'}]}]")
	fails(2, "kk resume left", "run", "--inventory-ref", "lab", "fail.yaml", "--name", "left", "-T", "1")
	l.Stop(1)
	require.Regexp(t, `(?s)receipts may be left on hosts.*pipeline/left deleted`, op.KK("delete", "left"))
}
