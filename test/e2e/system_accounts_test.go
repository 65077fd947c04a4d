//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSystemUsersAndGroups(t *testing.T) {
	r := newSystemRig(t)
	r.spy("useradd", "usermod", "chpasswd", "ssh-keygen")
	r.sh("mv /usr/local/bin/user* /usr/local/bin/chpasswd /usr/local/sbin")
	r.converge(`group: {name: web, gid: 4000}`, "getent group web", "web:x:4000:")
	r.converge(`group: {name: web, gid: 4001}`, "getent group web", "web:x:4001:")
	r.returns(`group: {name: daemons, system: true}`, "r.changed", "r.gid < 1000")

	const hash = "$6$salt$c2VjcmV0LWhhc2g"
	r.converge(`user: {name: ann, uid: 4100, group: web, groups: [sudo], comment: "Ann O'Neil $(é)", shell: /bin/bash, home: /srv/homes/ann, password: "`+hash+`"}`,
		"getent passwd ann; id -Gn ann; getent shadow ann | cut -d: -f2; stat -c %U /srv/homes/ann/.bashrc",
		"ann:x:4100:4001:Ann O'Neil $(é):/srv/homes/ann:/bin/bash\nweb sudo\n"+hash+"\nann")
	r.converge(`user: {name: ann, groups: daemons, append: true}`, "id -Gn ann", "web sudo daemons")
	r.converge(`user: {name: ann, groups: ""}`, "id -Gn ann", "web")
	r.converge(`user: {name: ann, password_lock: true, password: "`+hash+`"}`, "getent shadow ann | cut -d: -f2", "!"+hash)
	r.converge(`user: {name: ann, password_lock: false}`, "getent shadow ann | cut -d: -f2", hash)
	r.returns(`user: {name: ann, password: "$6$other$b3RoZXI", update_password: on_create}`, "not r.changed", "r.uid == 4100", "r.group == 4001")
	r.converge(`user: {name: ann, expires: 4102444800, password_expire_max: 30}`, "getent shadow ann | cut -d: -f5,8", "30:47482")
	r.converge(`user: {name: ann, expires: -1}`, "getent shadow ann | cut -d: -f5,8", "30:")
	r.converge(`user: {name: ann, home: /home/ann, move_home: true}`, "ls -d /home/ann /srv/homes/*", "/home/ann")
	r.sh("rm -r /home/ann")
	r.converge(`user: {name: ann}`, "stat -c %U:%G /home/ann/.bashrc", "ann:web")
	r.converge(`user: {name: ann, generate_ssh_key: true, ssh_key_type: ed25519, ssh_key_comment: mine, ssh_key_passphrase: open sesame}`,
		"cd /home/ann/.ssh && stat -c '%U %a' . id_ed25519 && /usr/bin/ssh-keygen -y -P 'open sesame' -f id_ed25519 | cut -d' ' -f3 && /usr/bin/ssh-keygen -y -P '' -f id_ed25519",
		"ann 700\nann 600\nmine")
	r.returns(`getent: {database: passwd, key: ann}`, "ansible_facts.getent_passwd.ann[4] == '/home/ann'", "getent_passwd.ann[1] == '4100'")
	r.returns(`getent: {database: group, key: none, fail_key: false}`, "getent_group == {'none': None}")

	argv := r.sh("cat /root/argv")
	require.Contains(t, argv, "chpasswd -e")
	require.NotContains(t, argv, "c2VjcmV0")
	require.NotContains(t, argv, "sesame")
	output := r.refuses(`user: {name: ann, groups: nowhere, password: "`+hash+`"}`, "Group nowhere does not exist")
	require.NotContains(t, output, "c2VjcmV0")
	r.refuses(`user: {name: ann, password: "x\nroot:x"}`, "no colon or line break")
	r.refuses(`user: {name: "-D"}`, "taken for an option")
	r.refuses(`user: {name: "0", state: absent}`, "is the id of root")
	r.refuses(`user: {name: ann, login_class: staff}`, `"login_class" is not supported`)
	r.converge(`user: {name: ann, state: absent, remove: true}`, "getent passwd ann; ls -d /home/ann", "")
	r.converge(`group: {name: web, state: absent}`, "getent group web", "")
}

func TestSystemSSHKeys(t *testing.T) {
	r := newSystemRig(t)
	r.sh("useradd -m -p '*' ann; for k in a b; do ssh-keygen -q -t ed25519 -N '' -C key-$k -f /root/$k; done")
	a, b := r.sh("cat /root/a.pub"), r.sh("cat /root/b.pub")
	url := r.serve(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, b) })
	const logins = "for k in a b; do ssh -o BatchMode=yes -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -i /root/$k ann@127.0.0.1 echo $k; done"
	r.converge(`ansible.posix.authorized_key: {user: ann, key: "`+a+`"}`, logins+"; stat -c '%U %a' ~ann/.ssh ~ann/.ssh/*", "a\nann 700\nann 600")
	r.converge(`authorized_key: {user: ann, key: "`+url+`", key_options: 'command="echo forced, b",no-pty'}`, logins, "a\nforced, b")
	r.converge(`authorized_key: {user: ann, key: "`+b+`", exclusive: true}`, "cat ~ann/.ssh/authorized_keys", b)
	r.refuses(`authorized_key: {user: ann, key: "`+b+`", comment: "x\n`+a+`"}`, "line break")
	r.converge(`authorized_key: {user: ann, key: "`+b+`", state: absent}`, logins, "")
	r.sh("echo private >/root/private; ln -sf /root/private ~ann/.ssh/authorized_keys")
	r.refuses(`authorized_key: {user: ann, key: "`+b+`"}`, "symbolic link")
	require.Equal(t, "private", r.sh("cat /root/private"))

	const known = "ssh-keygen -F '[git]:2222' -f /root/.ssh/known_hosts | grep -v '^#' | cut -d' ' -f3"
	r.converge(`known_hosts: {name: "[git]:2222", key: "[git]:2222 `+a+`", hash_host: true}`, known+"; grep -c git] /root/.ssh/known_hosts", r.sh("cut -d' ' -f2 /root/a.pub")+"\n0")
	r.converge(`known_hosts: {name: "[git]:2222", key: "[git]:2222 `+b+`"}`, known, r.sh("cut -d' ' -f2 /root/b.pub"))
	r.converge(`known_hosts: {name: "[git]:2222", state: absent}`, known, "")
}
