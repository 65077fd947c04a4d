//go:build e2e

package e2e

import (
	"bytes"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestSystemWaitFor(t *testing.T) {
	r := newSystemRig(t)
	r.returns(`wait_for: {port: 22, search_regex: 'SSH-(?P<version>[\d.]+)-(x)?'}`, "r.match_groupdict == {'version': '2.0'}", "r.match_groups == ['2.0', None]")
	r.returns(`wait_for: {port: 9, timeout: 1}`, "r.failed", "r.msg == 'Timeout when waiting for 127.0.0.1:9'")
	r.returns(`wait_for: {port: 22, state: stopped, timeout: 1, msg: still up}`, "r.failed", "r.msg == 'still up'")
	r.returns(`wait_for: {host: 0.0.0.0, port: 22, state: drained, timeout: 1}`, "r.failed")
	r.returns(`wait_for: {host: 0.0.0.0, port: 22, state: drained, exclude_hosts: [10.77.0.1, localhost], timeout: 1}`, "not r.failed")
	r.run(`shell: "systemd-run -q sh -c 'echo starting >/run/progress; sleep 1; echo ready >>/run/progress; exec /usr/sbin/sshd -D -p 2222'"`,
		`wait_for: {path: /run/progress, search_regex: ^ready$}`, `command: grep ready /run/progress`, `wait_for: {port: 2222}`,
		`wait_for: {path: /run/none, state: absent}`, `wait_for_connection: {}`)
	r.returns(`pause: {seconds: 1}`, "r.delta >= 1", "r.user_input == ''")
	r.returns(`pause: {prompt: Ready}`, "not r.failed", "r.user_input == ''")
}

// start runs kk in the background, and returns a function that waits for it to succeed.
func (r *systemRig) start(args ...string) (*exec.Cmd, func()) {
	var output bytes.Buffer
	cmd := r.Command(args...)
	cmd.Stdout, cmd.Stderr = &output, &output
	require.NoError(r.t, cmd.Start())
	return cmd, func() {
		r.t.Helper()
		require.NoError(r.t, cmd.Wait(), "%s", &output)
	}
}

func (r *systemRig) await(script string, succeeds bool) {
	r.t.Helper()
	require.Eventually(r.t, func() bool {
		_, err := r.lab.TrySSH(1, script)
		return (err == nil) == succeeds
	}, 2*time.Minute, 100*time.Millisecond, script)
}

// powerCycle plays the power supply, since a lab host that reboots stays down.
func (r *systemRig) powerCycle() {
	r.lab.Stop(1)
	r.lab.Up(1)
	r.client = nil
}

func TestSystemWaitForConnection(t *testing.T) {
	r := newSystemRig(t)
	r.lab.Stop(1)
	r.refuses(`wait_for_connection: {timeout: 1, connect_timeout: 1}`, "timed out waiting for a connection")
	_, wait := r.start(r.playbook(`wait_for_connection: {timeout: 120}`, `command: touch /root/reached`)...)
	r.lab.Up(1)
	wait()
	r.sh("test -e /root/reached")
}

func TestSystemReboot(t *testing.T) {
	r := newSystemRig(t)
	r.returns(`reboot: {}, check_mode: true`, "r.changed")
	r.refuses(`reboot: {reboot_command: "echo not now >&2; false"}`, "cannot reboot: not now")
	// The command is harmless, should the refusal ever be lost.
	r.refuses(`reboot: {reboot_command: "true", reboot_timeout: 1}, connection: local`, "the machine that kk runs on")

	_, wait := r.start(r.playbook(`shell: echo before >>/root/log`, `reboot: {}, register: r`, `shell: "echo after {{ r.rebooted }} >>/root/log"`)...)
	r.await("test -e /root/log", true)
	r.await("true", false)
	r.powerCycle()
	wait()
	require.Equal(t, "before\nafter True", r.sh("cat /root/log"))
}

func TestSystemRebootSurvivesAKill(t *testing.T) {
	r := newSystemRig(t)
	play := r.playbook(`shell: echo before >>/root/log`,
		`reboot: {reboot_command: "echo asked >>/root/log; while [ -e /run/hold ]; do sleep 0.1; done", test_command: "touch /run/testing; test -e /root/ready"}`,
		`shell: echo after >>/root/log`)
	for _, moment := range []struct {
		name, prepare string
		// The host may come back before the kill, before the resume, or after it.
		upBeforeKill, upBeforeResume bool
	}{
		{name: "while the command runs", prepare: "touch /run/hold", upBeforeResume: true},
		{name: "while the host is still up"},
		{name: "while the host is tested", upBeforeKill: true},
	} {
		r.sh("rm -f /root/log /root/ready; " + moment.prepare)
		run, _ := r.start(play...)
		r.await("grep asked /root/log", true)
		if moment.upBeforeKill {
			r.powerCycle()
			r.await("test -e /run/testing", true)
		}
		require.NoError(t, run.Process.Kill())
		require.Error(t, run.Wait())
		r.sh("touch /root/ready")
		if moment.upBeforeResume {
			r.powerCycle()
		}
		_, wait := r.start("resume")
		if !moment.upBeforeKill && !moment.upBeforeResume {
			r.powerCycle()
		}
		wait()
		require.Equal(t, "before\nasked\nafter", r.sh("cat /root/log"), moment.name)
	}
}
