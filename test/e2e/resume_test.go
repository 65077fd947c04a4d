//go:build e2e

package e2e

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"kk.dev/kk/test/lab"
	"kk.dev/kk/test/resume"
)

func TestKilledRunsOverSSHDoEverythingOnce(t *testing.T) {
	l, o := lab.Start(t, 2), newOperator(t)
	o.Prefix = l.Exec()
	number := map[string]int{l.Name(1): 1, l.Name(2): 2}
	resume.Proof{
		Seed: 2, Kills: 100, Hosts: []string{l.Name(1), l.Name(2)}, Inventory: l.Inventory("root"),
		Command: o.Command, Home: filepath.Join(o.Home, "kk"), Out: "/srv",
		Read: func(host, path string) string { return l.SSH(number[host], "cat "+path) },
	}.Run(t)
	for _, n := range number {
		if left := l.SSH(n, "find / -xdev -name '*kk*' -newer /etc/machine-id"); left != "" {
			t.Errorf("left on %s:\n%s", l.Name(n), left)
		}
	}
}

func TestTheSiteExampleRunsOnThreeHostsWithoutPython(t *testing.T) {
	l, o := lab.Start(t, 3), newOperator(t)
	o.Prefix = l.Exec()
	site, _ := filepath.Abs("../../examples/site/site.yaml")
	hosts := o.Write("hosts.ini", l.Inventory("ops")+"\n[servers:children]\nlab\n[servers:vars]\nansible_become_password="+lab.Password+"\n")
	changes := func(args ...string) string {
		return strings.Join(regexp.MustCompile(`changed=\d+`).FindAllString(o.KK(append([]string{"run", "-i", hosts, site}, args...)...), -1), " ")
	}
	for _, run := range []struct {
		args []string
		want string
	}{
		{[]string{"--check", "--diff"}, "changed=4 changed=4 changed=4"}, {nil, "changed=5 changed=5 changed=5"}, {nil, "changed=0 changed=0 changed=0"},
	} {
		if got := changes(run.args...); got != run.want {
			t.Fatalf("%v: got %s, want %s", run.args, got, run.want)
		}
	}
	got := l.SSH(3, "command -v python3 python; systemctl is-active tidy-scratch.timer; grep Calendar /etc/systemd/system/tidy-scratch.timer; tail -n 1 /etc/motd")
	if want := "active\nOnCalendar=03:30\nFiles in /srv/scratch on n3 go after 7 days.\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
