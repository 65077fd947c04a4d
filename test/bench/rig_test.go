//go:build bench

// Package bench measures kk beside ansible-core and bare ssh. `make bench` runs it; docs/performance.md has the method.
package bench

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"kk.dev/kk/test/binary"
	"kk.dev/kk/test/lab"
)

// rig is an operator. If it has a lab, it reaches one host's sshd under as many loopback addresses as it likes.
type rig struct {
	b      *testing.B
	home   string
	lab    *lab.Lab
	prefix []string
}

func newRig(b *testing.B) *rig {
	if os.Getenv("KK") == "" {
		b.Fatal("$KK does not name the kk binary; run `make bench`")
	}
	return &rig{b: b, home: b.TempDir()}
}

func newSSHRig(b *testing.B) *rig {
	r := newRig(b)
	r.lab = lab.Start(b, 1)
	r.prefix = r.lab.ExecOn(1)
	r.lab.SSH(1, "echo MaxStartups 2000 >/etc/ssh/sshd_config.d/many.conf && systemctl restart ssh")
	// OpenSSH would choose a key exchange that is far slower than kk's, and a slower cipher.
	r.write(".ssh/config", "User root\nIdentityFile "+r.lab.Key+"\nKexAlgorithms curve25519-sha256\nCiphers aes128-gcm@openssh.com\n"+
		"UserKnownHostsFile "+r.home+"/.ssh/known_hosts\n")
	r.write(".ssh/known_hosts", "127.* "+r.lab.SSH(1, "cat /etc/ssh/ssh_host_ed25519_key.pub")+"\n")
	return r
}

func (r *rig) write(name, content string) string {
	path := filepath.Join(r.home, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		r.b.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		r.b.Fatal(err)
	}
	return path
}

func address(i int) string { return fmt.Sprintf("127.1.%d.%d", i/250, i%250+1) }

func (r *rig) inventory(hosts int) string {
	var ini strings.Builder
	for i := range hosts {
		fmt.Fprintf(&ini, "h%d ansible_host=%s\n", i, address(i))
	}
	return r.write(fmt.Sprint("hosts-", hosts), ini.String())
}

// playbook writes a play of n tasks. In task, # stands for the task's number.
func (r *rig) playbook(name string, n int, task string) string {
	var text strings.Builder
	text.WriteString("- hosts: all\n  gather_facts: false\n  tasks:\n")
	for i := range n {
		text.WriteString("    - " + strings.ReplaceAll(task, "#", fmt.Sprint(i)) + "\n")
	}
	return r.write(name+"/play.yaml", text.String())
}

func (r *rig) command(argv ...string) *exec.Cmd {
	argv = slices.Concat(r.prefix, argv)
	cmd := exec.CommandContext(r.b.Context(), argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = r.home, binary.Env(r.home)
	return cmd
}

// cost is what one run took.
type cost struct {
	seconds, megabytes float64
	output             string
}

func (r *rig) measure(cmd *exec.Cmd) cost {
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr = &output, &output
	start := time.Now()
	if err := cmd.Run(); err != nil {
		r.b.Errorf("%s: %v\n%s", cmd, err, output.Bytes()[max(0, output.Len()-2000):])
		return cost{}
	}
	return cost{time.Since(start).Seconds(), float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) / 1024, output.String()}
}

func (r *rig) kk(args ...string) cost {
	return r.measure(r.command(append([]string{os.Getenv("KK"), "run"}, args...)...))
}

func (r *rig) ansible(args ...string) cost {
	cmd := r.command(append([]string{"ansible-playbook", "-e", "ansible_python_interpreter=/usr/bin/python3"}, args...)...)
	cmd.Env = append(cmd.Env, "ANSIBLE_PIPELINING=true", "ANSIBLE_HOME="+r.home+"/ansible", "ANSIBLE_SSH_CONTROL_PATH_DIR="+r.home+"/cp",
		"ANSIBLE_SSH_ARGS=-F "+r.home+"/.ssh/config -o ControlMaster=auto -o ControlPersist=5s")
	return r.measure(cmd)
}

func (r *rig) ssh(host int, command string) *exec.Cmd {
	return r.command("ssh", "-F", r.home+"/.ssh/config", address(host), command)
}

// floor feeds a script to one `ssh HOST sh` for each host, all at once.
func (r *rig) floor(hosts int, script func(host int) string) cost {
	start := time.Now()
	var all sync.WaitGroup
	for host := range hosts {
		all.Go(func() {
			cmd := r.ssh(host, "sh")
			cmd.Stdin = strings.NewReader(script(host))
			r.measure(cmd)
		})
	}
	all.Wait()
	return cost{seconds: time.Since(start).Seconds()}
}

// medians takes the contenders in turn, after one round to warm up, and returns each one's median.
func medians(rounds int, contenders ...func() cost) []cost {
	coldMedians(1, contenders...)
	return coldMedians(rounds, contenders...)
}

func coldMedians(rounds int, contenders ...func() cost) []cost {
	samples := make([][]cost, len(contenders))
	for range rounds {
		for i, contender := range contenders {
			samples[i] = append(samples[i], contender())
		}
	}
	middle := make([]cost, len(contenders))
	for i, costs := range samples {
		slices.SortFunc(costs, func(a, b cost) int { return int(1e6 * (a.seconds - b.seconds)) })
		middle[i] = costs[len(costs)/2]
	}
	return middle
}

// report gives figures by unit, in place of the time that the whole benchmark took.
func report(b *testing.B, figures map[string]float64) {
	b.ReportMetric(0, "ns/op")
	for unit, figure := range figures {
		b.ReportMetric(figure, unit)
	}
}
