//go:build e2e

package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSystemServices(t *testing.T) {
	r := newSystemRig(t)
	r.sh(`printf '[Service]\nExecStart=sleep 9999\nExecReload=touch /run/reloaded\n[Install]\nWantedBy=multi-user.target\n' >/lib/systemd/system/demo.service
printf '[Service]\nType=oneshot\nExecStart=false\n' >/lib/systemd/system/broken.service`)
	const state = "echo $(systemctl is-active demo) $(systemctl is-enabled demo)"
	r.converge(`systemd: {name: demo, state: started, enabled: true, daemon_reload: true}`, state, "active enabled")
	pid := r.sh("systemctl show -P MainPID demo")
	r.returns(`service: {name: demo, state: reloaded}`, "r.changed", "r.state == 'started'", "r.status.MainPID == '"+pid+"'")
	r.sh("test -e /run/reloaded")
	r.returns(`service: {name: demo, state: restarted}, check_mode: true`, "r.changed")
	require.Equal(t, pid, r.sh("systemctl show -P MainPID demo"))
	r.returns(`service: {name: demo, state: restarted}`, "r.changed")
	require.NotEqual(t, pid, r.sh("systemctl show -P MainPID demo"))
	r.returns(`service_facts: {}`,
		"ansible_facts.services['demo.service'] == {'name': 'demo.service', 'state': 'running', 'status': 'enabled', 'source': 'systemd'}",
		"ansible_facts.services.ssh.source == 'sysv'")
	r.converge(`service: {name: demo, state: stopped, enabled: false}`, state, "inactive disabled")
	r.converge(`systemd_service: {name: demo, masked: true}`, state, "inactive masked")
	r.converge(`systemd_service: {name: demo, masked: false, enabled: true, state: started}`, state, "active enabled")
	r.converge(`service: {name: demo, state: stopped, enabled: false, masked: true}`, state, "inactive masked")
	r.converge(`service: {name: demo, state: started, enabled: true, masked: false}`, state, "active enabled")
	r.sh("mkdir /etc/systemd/system/demo.service.d; printf '[Unit]\\nDescription=reread\\n' >/etc/systemd/system/demo.service.d/a.conf")
	r.returns(`service: {daemon_reload: true}`, "not r.failed", "not r.changed")
	require.Equal(t, "reread", r.sh("systemctl show -P Description demo"))
	r.refuses(`service: {name: nothing, state: started}`, "Could not find the requested service nothing")
	r.refuses(`service: {name: broken, state: started}`, "Job for broken.service failed")
	r.refuses(`systemd: {name: "--version", state: started}`, "Could not find the requested service")

	r.sh(`cat >/etc/init.d/old <<'END'
#!/bin/sh
### BEGIN INIT INFO
# Provides: old
# Default-Start: 2 3 4 5
# Default-Stop: 0 1 6
### END INIT INFO
case $1 in start) echo $2 >/run/old;; stop) rm /run/old;; status) test -e /run/old;; esac
END
chmod +x /etc/init.d/old`)
	const old = "echo $(cat /run/old) $(ls /etc/rc2.d | grep old | cut -c1)"
	r.converge(`service: {name: old, use: sysvinit, state: started, enabled: true, arguments: eth0}`, old, "eth0 S")
	r.converge(`service: {name: old, use: sysvinit, state: stopped, enabled: false}`, old, "K")
	r.returns(`service: {name: old, use: sysvinit, state: started, pattern: sleep 9999}`, "not r.changed")
	r.returns(`service: {name: old, use: sysvinit, state: started, pattern: no such process}`, "r.changed")
}

func TestSystemCron(t *testing.T) {
	r := newSystemRig(t)
	r.carry("cron")
	r.converge(`cron: {name: "it's $(late)", user: ops, hour: "3", job: 'echo "$HOME"'}`, "crontab -u ops -l", "#Ansible: it's $(late)\n* 3 * * * echo \"$HOME\"")
	r.converge(`cron: {name: MAILTO, env: true, job: ops}, become: true, become_user: ops`, "crontab -u ops -l | head -1", `MAILTO="ops"`)
	r.returns(`cron: {name: boot, user: ops, special_time: reboot, job: "true", backup: true}`,
		"r.jobs | length == 2", "r.envs == ['MAILTO']", "r.backup_file is match('/tmp/crontab')")
	r.returns(`cron: {name: boot, user: gone, state: absent}`, "not r.failed", "not r.changed")
	r.refuses(`cron: {name: boot, user: ops, minute: "61", job: "true"}`, "bad minute")
	r.refuses(`cron: {name: boot, user: ops, job: "true\n* * * * * other"}`, "line break")
	r.converge(`cron: {name: "it's $(late)", user: ops, state: absent}`, "crontab -u ops -l", "MAILTO=\"ops\"\n#Ansible: boot\n@reboot true")
	r.converge(`cron: {name: sync, cron_file: sync, user: root, job: sync, disabled: true}`,
		"stat -c %a /etc/cron.d/sync; cat /etc/cron.d/sync", "644\n#Ansible: sync\n#* * * * * root sync")
	r.converge(`cron: {name: sync, cron_file: sync, state: absent}`, "ls /etc/cron.d/sync", "")
}
