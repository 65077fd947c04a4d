//go:build e2e

package e2e

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"kk.dev/kk/internal/host"
	"kk.dev/kk/test/lab"
)

// connectOperator runs kk beside the lab, with an inventory that logs in as ops.
func connectOperator(t *testing.T, l *lab.Lab) (*operator, *connectRig) {
	op := newOperator(t)
	op.Prefix = l.Exec()
	op.Write("hosts.ini", l.Inventory("ops"))
	return op, newConnectRig(t, l)
}

// connectPlay writes a play for the lab's hosts, and returns the arguments that run it.
func connectPlay(op *operator, keywords, tasks string, flags ...string) []string {
	op.Write("play.yml", "- hosts: all\n  "+keywords+"\n  tasks:"+strings.ReplaceAll(tasks, "\n", "\n    ")+"\n")
	return append([]string{"run", "-i", "hosts.ini", "play.yml"}, flags...)
}

// TestConnectRun has the kk command meet the hosts that operators report trouble with.
func TestConnectRun(t *testing.T) {
	l := lab.Start(t, 1)
	const noFacts = "gather_facts: false"
	sudoPassword := "ansible_become_password=" + lab.Password

	t.Run("uploads through sudo with requiretty and another language", func(t *testing.T) {
		op, r := connectOperator(t, l)
		r.sudoers("Defaults requiretty,lecture=always,passprompt=\"パスワード：\",passprompt_override")
		data := make([]byte, 1<<20)
		_, _ = rand.NewChaCha8([32]byte{4}).Read(data)
		op.Write("data", string(data))
		args := connectPlay(op, noFacts, "\n- copy: {src: data, dest: /root/data}", "-b")
		op.KK(append(args, "-e", sudoPassword)...)
		require.Equal(t, fmt.Sprintf("%x  -\n", sha256.Sum256(data)), r.SSH(1, "sha256sum </root/data"))
		r.requireNothingLeft()

		output, code := op.Try(append(args, "-e", "ansible_become_password=not-it")...)
		require.Equal(t, 2, code, output)
		require.Contains(t, output, "incorrect sudo password")
	})

	for name, shell := range map[string]string{"bash": "/bin/bash", "a login shell that is not sh": "/usr/local/bin/perlsh"} {
		t.Run("a banner and noisy rc files/"+name, func(t *testing.T) {
			op, r := connectOperator(t, l)
			r.sshd("Banner /etc/issue")
			// This login shell knows quotes and exec, and no other syntax.
			r.SSH(1, `cat >/usr/local/bin/perlsh <<'END'
#!/usr/bin/perl
$| = 1; print "welcome"; print STDERR "beware";
@words = map { s/^'(.*)'$/$1/r } $ARGV[1] =~ /('[^']*'|\S+)/g;
shift(@words) eq "exec" or die "syntax error";
exec @words;
END
chmod 755 /usr/local/bin/perlsh; echo 'printf noise; printf more >&2' | tee /home/ops/.bashrc >/etc/ssh/sshrc; usermod -s `+shell+` ops`)
			defer r.SSH(1, "rm /home/ops/.bashrc /etc/ssh/sshrc; usermod -s /bin/bash ops")
			args := connectPlay(op, "gather_facts: true", `
- {shell: "echo out; echo err >&2", register: said}
- assert:
    that: [said.stdout == 'out', said.stderr == 'err', ansible_facts.hostname == 'n1', ansible_facts.distribution == 'Debian']`)
			op.KK(args...)
			op.KK(append(args, "-b", "-e", sudoPassword)...)
		})
	}

	t.Run("noexec temporary folders and an unusual umask", func(t *testing.T) {
		op, r := connectOperator(t, l)
		dir := r.scratch()
		r.SSH(1, "for d in /tmp /var/tmp; do mount -t tmpfs -o noexec tmpfs $d; done; echo 'umask 0277' >/home/ops/.bashrc")
		defer r.SSH(1, "umount -l /tmp /var/tmp; rm /home/ops/.bashrc")
		op.Write("script.sh", "#!/bin/sh\numask\n")
		op.KK(connectPlay(op, noFacts, `
- copy: {content: text, dest: `+dir+`/file, mode: "0664"}
- file: {path: `+dir+`/folder, state: directory, mode: "0775"}
- {script: script.sh, register: ran}
- assert: {that: "ran.stdout | trim == '0277'"}`)...)
		require.Equal(t, "664\n775\n", r.SSH(1, "cd "+dir+"; stat -c %a file folder"))
		r.requireNothingLeft()
	})

	t.Run("a silent link during a long command", func(t *testing.T) {
		op, r := connectOperator(t, l)
		dir := r.scratch()
		op.Write(filepath.Join(op.Home, ".ssh/config"), "ServerAliveInterval 1\nServerAliveCountMax 3\n")
		var output bytes.Buffer
		kk := op.Command(connectPlay(op, noFacts, `
- {shell: "`+connectGated(dir)+`", register: long}
- assert: {that: "long.stdout == 'finished'"}`)...)
		kk.Stdout, kk.Stderr = &output, &output
		require.NoError(t, kk.Start())
		r.await("test -s " + dir + "/count")
		r.Unplug(1)
		// kk has noticed once it is calling the host anew.
		beside := l.Exec()
		r.local(beside[0], append(beside[1:], "timeout", "60", "sh", "-c", `until [ "$(ss -Htn state syn-sent)" ]; do sleep 0.1; done`)...)
		r.Plug(1)
		r.SSH(1, "touch "+dir+"/go")
		require.NoError(t, kk.Wait(), &output)
		require.Equal(t, "ran\n", r.SSH(1, "cat "+dir+"/count"))
		r.requireNothingLeft()
	})

	t.Run("a password full of syntax", func(t *testing.T) {
		op, r := connectOperator(t, l)
		const password = `{{ x }}{# '$HOME" \n %s; xyzzy`
		setPassword := func(password string) { r.SSH(1, "printf '%s\\n' "+host.Quote("ops:"+password)+" | chpasswd") }
		setPassword(password)
		defer setPassword(lab.Password)
		op.Write("hosts.ini", "n1 ansible_user=ops ansible_host="+l.Address(1))
		op.Write("host_vars/n1.yml", fmt.Sprintf("ansible_password: %q\nansible_become_password: '{{ ansible_password }}'\n", password))
		output := op.KK(connectPlay(op, noFacts, "\n- {command: id -un, register: me}\n- assert: {that: me.stdout == 'root'}", "-b", "-vvv")...)
		require.NotContains(t, output+op.KK("logs")+op.KK("get", "pipelines", "-o", "yaml"), "xyzzy")
		require.NoError(t, filepath.WalkDir(op.Home, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				data, _ := os.ReadFile(path)
				require.False(t, bytes.Contains(data, []byte("xyzzy")), path)
			}
			return err
		}))
	})

	t.Run("30 hosts delegate to one with MaxSessions 2", func(t *testing.T) {
		op, r := connectOperator(t, l)
		r.sshd("MaxSessions 2")
		dir := r.scratch()
		op.Write("hosts.ini", l.Inventory("ops")+"[many]\nhost[01:30]\n")
		op.KK(connectPlay(op, noFacts, "\n- {shell: 'sleep 0.2; echo {{ inventory_hostname }} >>"+dir+"/log', delegate_to: n1}", "-l", "many", "-f", "30")...)
		require.Equal(t, "30\n30\n", r.SSH(1, "cd "+dir+"; wc -l <log; sort -u log | wc -l"))
		r.requireNothingLeft()
	})

	t.Run("IPv6, and a changed host key", func(t *testing.T) {
		op, r := connectOperator(t, l)
		r.SSH(1, "ip addr add fd77::11/64 dev eth0 nodad")
		r.local(l.Exec()[0], append(l.Exec()[1:], "ip", "addr", "add", "fd77::1/64", "dev", "br0", "nodad")...)
		args := connectPlay(op, noFacts, "\n- {shell: echo $SSH_CONNECTION, register: link}\n- assert: {that: \"'fd77::11 22' in link.stdout\"}", "-e", "ansible_host=fd77::11")
		knownHosts := op.Write(filepath.Join(op.Home, ".ssh/known_hosts"), "fd77::11 "+r.SSH(1, "cat /root/.ssh/authorized_keys"))
		output, code := op.Try(args...)
		require.Equal(t, 4, code, output)
		require.Contains(t, output, "--accept-host-key n1")
		op.KK(append(args, "--accept-host-key", "n1")...)
		require.Contains(t, r.local("ssh-keygen", "-F", "fd77::11", "-f", knownHosts), strings.TrimSpace(r.SSH(1, "cat /etc/ssh/ssh_host_ed25519_key.pub")))
	})

	for name, sudoers := range map[string]string{"sudo": "", "requiretty": "Defaults requiretty"} {
		t.Run("become on the local connection/"+name, func(t *testing.T) {
			op, r := connectOperator(t, l)
			r.sudoers(sudoers)
			if _, err := r.TrySSH(1, "test -x /usr/local/bin/kk"); err != nil {
				program, err := os.Open(kkBinary(t))
				require.NoError(t, err)
				defer program.Close()
				install := r.SSHCommand(1, "install /dev/stdin /usr/local/bin/kk")
				install.Stdin = program
				require.NoError(t, install.Run())
			}
			connectPlay(op, noFacts, "\n- {command: id -un, register: me}\n- assert: {that: me.stdout == 'root'}")
			play, err := os.ReadFile(filepath.Join(op.Dir, "play.yml"))
			require.NoError(t, err)
			r.SSH(1, "cd /home/ops; echo "+host.Quote(string(play))+" >play.yml; su ops -c 'kk run -i here, -c local -b -e "+sudoPassword+" play.yml'")
			r.await("! pgrep -x 'sh|cat|sudo' >/dev/null")
			r.requireNothingLeft()
		})
	}
}
