//go:build e2e

package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"kk.dev/kk/test/lab"
)

// filesPlay uses every file module, and can be run again without a change.
const filesPlay = `
- hosts: lab
  vars: {top: /srv/my app}
  tasks:
    - ping:
    - file: {path: "{{ top }}/conf.d", state: directory, owner: ops, group: adm, mode: "2750"}
    - template: {src: node.j2, dest: "{{ top }}/node", owner: ops, mode: "u=rw,g=r,o="}
    - copy: {content: "ops ALL=(ALL) /bin/true\n", dest: /etc/sudoers.d/kk, mode: "0440", validate: /usr/sbin/visudo -cf %s}
    - copy: {src: large, dest: "{{ top }}/", owner: nobody, group: "100", mode: "4755"}
    - copy: {src: parts/, dest: "{{ top }}/conf.d", owner: ops, group: ops, mode: "0600"}
    - copy: {src: "{{ top }}/conf.d", dest: "{{ top }}/spare", remote_src: true, owner: daemon}
    - assemble: {src: "{{ top }}/conf.d", dest: "{{ top }}/joined"}
    - lineinfile: {path: /srv/owned, regexp: ^port=, line: port=80}
    - blockinfile: {path: /srv/owned, block: managed}
    - replace: {path: /srv/owned, regexp: ^old$, replace: new}
    - ini_file: {path: ~ops/app.ini, section: main, option: name, value: "{{ inventory_hostname }}", owner: ops}
    - file: {path: "{{ top }}/current", src: conf.d, state: link, owner: ops, follow: false}
    - file: {path: "/srv/{{ item }}", state: directory}
      loop: [as-packed, as-asked]
    - unarchive: {src: /srv/app.tar.gz, dest: /srv/as-packed, remote_src: true}
    - unarchive: {src: /srv/app.tar.gz, dest: /srv/as-asked, remote_src: true, owner: ops, group: ops}
    - file: {path: /srv/tree, recurse: true, owner: ops, mode: g+w}
    - command: {cmd: touch made, chdir: /srv, creates: made}
    - script: {cmd: once.sh /srv/scripted, creates: /srv/scripted}
    - {raw: id -un, register: who, changed_when: false}
    - {shell: "! command -v python3", changed_when: false}
    - {tempfile: {state: directory}, register: scratch, changed_when: false}
    - {file: {path: "{{ scratch.path }}", state: absent}, changed_when: false}
    - {stat: {path: "{{ top }}/large"}, register: large}
    - {slurp: {src: "{{ top }}/joined"}, register: joined}
    - {find: {paths: "{{ top }}", recurse: true, contains: two}, register: found}
    - fetch: {src: "{{ top }}/node", dest: fetched}
    - assert:
        that:
          - who.stdout_lines == ['root']
          - large.stat.checksum == (lookup('file', 'large') | hash('sha1'))
          - large.stat.pw_name == 'nobody' and large.stat.mimetype == 'unknown'
          - joined.content | b64decode == "one\ntwo\n"
          - found.matched == 3
          - ansible_os_family == 'Debian' and ansible_pkg_mgr == 'apt' and ansible_service_mgr == 'systemd'
          - ansible_host in ansible_all_ipv4_addresses
`

func filesRecap(t *testing.T, output string, hosts int) (changed []string) {
	t.Helper()
	for _, match := range regexp.MustCompile(`changed=(\d+)\s+unreachable=0\s+failed=0`).FindAllStringSubmatch(output, -1) {
		changed = append(changed, match[1])
	}
	require.Len(t, changed, hosts, output)
	return changed
}

func TestFilesOnThreeHosts(t *testing.T) {
	t.Parallel()
	hosts, o := lab.Start(t, 3), newOperator(t)
	o.Prefix = hosts.Exec()
	// The last host is reached through sudo, and may run nothing from its temporary folders.
	o.Write("hosts.ini", hosts.Inventory("root"))
	o.Write("host_vars/"+hosts.Name(3)+".yaml", "{ansible_user: ops, ansible_become: true, ansible_become_password: "+lab.Password+"}")
	hosts.SSH(3, "for d in /tmp /var/tmp; do mount -t tmpfs -o noexec,mode=1777 tmpfs $d || exit; done")
	o.Write("play.yaml", filesPlay)
	o.Write("templates/node.j2", "{{ ansible_hostname }} {{ ansible_distribution }}\n")
	o.Write("files/large", strings.Repeat("0123456789", 200_000))
	o.Write("files/parts/1", "one\n")
	o.Write("files/parts/2", "two\n")
	o.Write("files/once.sh", "#!/bin/sh\necho ran >>\"$1\"\n")
	for n := 1; n <= 3; n++ {
		hosts.SSH(n, `set -e; cd /srv; printf 'port=1\nold\n' >owned; chown ops:adm owned; chmod 640 owned
mkdir -p tree/sub; echo x >tree/sub/f; chmod 4755 tree/sub/f; tar -czf app.tar.gz --owner=daemon:7777 --group=nameless:8888 tree`)
	}
	run := []string{"run", "-i", "hosts.ini", "play.yaml"}
	require.Equal(t, []string{"19", "19", "19"}, filesRecap(t, o.KK(run...), 3))
	for n := 1; n <= 3; n++ {
		require.Equal(t, `my app ops:adm 2750
my app/conf.d/1 ops:ops 600
my app/node ops:adm 640
my app/large nobody:users 4755
my app/spare/conf.d/2 daemon:adm 600
my app/current ops:adm 777
owned ops:adm 640
as-packed/tree/sub/f daemon:UNKNOWN 4755
as-asked/tree/sub/f ops:ops 4755
tree/sub/f ops:root 4775
/home/ops/app.ini ops:root 644
port=80
new
# BEGIN ANSIBLE MANAGED BLOCK
managed
# END ANSIBLE MANAGED BLOCK
ran
`, hosts.SSH(n, `cd /srv; stat -c '%n %U:%G %a' 'my app' 'my app/conf.d/1' 'my app/node' 'my app/large' 'my app/spare/conf.d/2' 'my app/current' \
owned as-packed/tree/sub/f as-asked/tree/sub/f tree/sub/f ~ops/app.ini; cat owned scripted; find /srv /etc/sudoers.d /home -name '.kk-*'`))
		require.FileExists(t, fmt.Sprintf("%s/fetched/%s/srv/my app/node", o.Dir, hosts.Name(n)))
	}
	require.Equal(t, []string{"0", "0", "0"}, filesRecap(t, o.KK(run...), 3))
}

func TestFilesWhereRenameOrSpaceFails(t *testing.T) {
	t.Parallel()
	hosts, o := lab.Start(t, 1), newOperator(t)
	o.Prefix = hosts.Exec()
	o.Write("hosts.ini", hosts.Inventory("root"))
	o.Write("files/large", strings.Repeat("x", 2<<20))
	o.Write("files/tree/a", strings.Repeat("x", 100<<10))
	hosts.SSH(1, `set -e; cd /srv; echo old >source; touch bound; mount --bind source bound
mkdir small; mount -t tmpfs -o size=64k tmpfs small; echo old >small/a`)
	try := func(task string) (string, int) {
		o.Write("play.yaml", "- {hosts: lab, gather_facts: false, tasks: [{"+task+"}]}\n")
		return o.Try("run", "-i", "hosts.ini", "play.yaml")
	}
	for task, reason := range map[string]string{
		"copy: {content: new, dest: /srv/bound}":  "busy",
		"copy: {src: large, dest: /srv/small/a}":  "No space left",
		"copy: {src: tree/a, dest: /srv/small/a}": "No space left",
		"copy: {src: tree/, dest: /srv/small}":    "No space left|disk full",
	} {
		output, code := try(task)
		require.Equal(t, 2, code, output)
		require.Regexp(t, reason, output)
	}
	require.Equal(t, "old\nold\n", hosts.SSH(1, "cat /srv/bound /srv/small/a; find /srv -name '.kk-*'"))
	output, code := try("copy: {content: new, dest: /srv/bound, unsafe_writes: true}")
	require.Zero(t, code, output)
	require.Equal(t, "new", hosts.SSH(1, "cat /srv/source; find /srv -name '.kk-*'"))
}
