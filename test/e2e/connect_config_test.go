//go:build e2e

package e2e

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"kk.dev/kk/internal/host/sshconfig"
)

// `ssh -G` prints the settings that ssh would use, and connects to nothing.
func TestConnectConfigAgreesWithOpenSSH(t *testing.T) {
	op := newOperator(t)
	included := op.Write("conf.d/a", "Host db?\n  Port=2200\nMatch host *.internal !user root\n  ProxyJump gate\n")
	config := op.Write("config", `# comment
Host web web-* !web-old
	hostname %h.internal
	User = deploy # comment
Include `+included+`* /nowhere/*
Host "db1"
  User "data base"
  Port 1
Match originalhost db2,db3 exec "test %p = 2200"
  HostKeyAlias shared
Match exec false
  Port 2
Host web-old
  ProxyJump none
  Include `+included+`
Match all
  User fallback
  ServerAliveCountMax 7
`)
	for _, args := range []string{"", "-l root -p 29", "-oUser=root -o Port=5 -J a@b:3,c"} {
		for _, name := range []string{"web", "web-1", "web-old", "db1", "db2", "db10", "x.internal", "fd77::1"} {
			args := args + " -F " + config
			output, err := exec.Command(tool(t, "ssh"), append(strings.Fields(args), "-G", name)...).Output()
			require.NoError(t, err)
			want := map[string]string{"proxyjump": "", "hostkeyalias": ""}
			for line := range strings.Lines(string(output)) {
				key, value, _ := strings.Cut(strings.TrimSpace(line), " ")
				want[key] = value
			}
			s, err := new(sshconfig.Files).Resolve(sshconfig.Query{Host: name, Args: args})
			require.NoError(t, err)
			for key, got := range map[string]string{
				"hostname": s.HostName, "user": s.User, "port": fmt.Sprint(s.Port), "proxyjump": s.ProxyJump,
				"hostkeyalias": s.HostKeyAlias, "serveralivecountmax": fmt.Sprint(s.AliveCount),
			} {
				require.Equal(t, want[key], got, "%s of ssh %s %s", key, args, name)
			}
		}
	}
}
