//go:build e2e

package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSystemIptables(t *testing.T) {
	r := newSystemRig(t)
	const rules = "iptables -S KK"
	r.refuses(`iptables: {chain: KK}`, "chain_management")
	r.converge(`iptables: {chain: KK, chain_management: true}`, rules, "-N KK")
	const web = `-A KK ! -s 192.0.2.0/24 -p tcp -m tcp --dport 80 -m conntrack --ctstate NEW -m comment --comment "a $(b)" -j ACCEPT`
	const webTask = `iptables: {chain: KK, protocol: tcp, source: "!192.0.2.0/24", destination_port: 80, ctstate: NEW, comment: "a $(b)", jump: ACCEPT`
	r.converge(webTask+"}", rules, "-N KK\n"+web)
	r.converge(`iptables: {chain: KK, action: insert, protocol: udp, destination_ports: [1, "5:9"], reject_with: icmp-port-unreachable}`,
		rules+" 1", "-A KK -p udp -m multiport --dports 1,5:9 -j REJECT --reject-with icmp-port-unreachable")
	r.sh(`iptables -A KK ! -s 192.0.2.0/24 -p tcp --dport 80 -m conntrack --ctstate NEW -m comment --comment 'a $(b)' -j ACCEPT`)
	r.converge(webTask+", state: absent}", rules+" | grep -c ACCEPT", "0")
	r.converge(`iptables: {chain: KK, flush: true}`, rules, "-N KK")
	r.converge(`iptables: {chain: KK, state: absent, chain_management: true}`, rules, "")
	r.converge(`iptables: {chain: FORWARD, policy: DROP}`, "iptables -S FORWARD", "-P FORWARD DROP")
	r.converge(`iptables: {table: nat, chain: PREROUTING, in_interface: eth9, protocol: tcp, syn: match, jump: DNAT, to_destination: "192.0.2.1:80"}`,
		"iptables -t nat -S PREROUTING 1", "-A PREROUTING -i eth9 -p tcp -m tcp --tcp-flags FIN,SYN,RST,ACK SYN -j DNAT --to-destination 192.0.2.1:80")
	r.converge(`iptables: {chain: FORWARD, ip_version: both, jump: ACCEPT}`, "iptables -S FORWARD 1; ip6tables -S FORWARD 1", "-A FORWARD -j ACCEPT\n-A FORWARD -j ACCEPT")
	r.refuses(`iptables: {chain: INPUT, protocol: nonsense, jump: ACCEPT}`, "unknown protocol")
}

func TestSystemPAM(t *testing.T) {
	r := newSystemRig(t)
	r.converge(`pamd: {name: sshd, type: session, control: optional, module_path: pam_motd.so, state: absent}`, "grep -c '^session.*motd' /etc/pam.d/sshd", "0")
	r.converge(`pam_limits: {domain: ops, limit_type: "-", limit_item: nofile, value: 777}`, "su ops -l -c 'ulimit -n'", "777")
}

func TestSystemCapabilities(t *testing.T) {
	r := newSystemRig(t)
	r.sh(`cp /bin/true '/opt/a b'`)
	const held = `getcap '/opt/a b'`
	r.converge(`capabilities: {path: /opt/a b, capability: cap_net_raw+ep}`, held, "/opt/a b cap_net_raw=ep")
	r.converge(`capabilities: {path: /opt/a b, capability: CAP_CHOWN=pe}`, held, "/opt/a b cap_chown,cap_net_raw=ep")
	r.converge(`capabilities: {path: /opt/a b, capability: cap_net_raw, state: absent}`, held, "/opt/a b cap_chown=ep")
	r.converge(`capabilities: {path: /opt/a b, capability: cap_chown+ep, state: absent}`, held, "")
	r.refuses(`capabilities: {path: /opt/a b, capability: cap_chown}`, "not a capability with flags")
	r.refuses(`capabilities: {path: /opt/none, capability: cap_chown+p}`, "not a regular file")
}

func TestSystemKeypair(t *testing.T) {
	r := newSystemRig(t)
	const key, describe = `openssh_keypair: {path: /opt/a key, `, `cd /opt; ssh-keygen -lf 'a key.pub' | cut -d' ' -f1,3-; stat -c '%a %U' a*; ls -A | wc -l`
	r.converge(key+`type: ed25519}`, describe, "256 no comment (ED25519)\n600 root\n644 root\n2")
	private := r.sh("cat '/opt/a key'")
	r.converge(key+`type: ed25519, comment: "it's $me", owner: ops, mode: "0640"}`, describe, "256 it's $me (ED25519)\n640 ops\n640 ops\n2")
	public := r.sh("cut -d' ' -f1,2 '/opt/a key.pub'; rm '/opt/a key.pub'")
	r.converge(key+`regenerate: never}`, "cat '/opt/a key.pub'", public)
	r.returns(key+`type: ed25519}`, "r.public_key == '"+public+"'", "r.fingerprint.startswith('SHA256:')", "r.size == 256")
	r.refuses(key+`regenerate: fail}`, "is a 256-bit ed25519 key")
	require.Equal(t, private, r.sh("cat '/opt/a key'"))
	r.converge(key+`type: ecdsa, size: 384}`, describe, "384 no comment (ECDSA)\n600 root\n644 root\n2")
	r.sh(`ssh-keygen -q -p -N passphrase -f '/opt/a key'`)
	r.refuses(key+`type: ed25519}`, "has a passphrase")
	r.converge(key+`type: ed25519, regenerate: full_idempotence}`, describe, "256 no comment (ED25519)\n600 root\n644 root\n2")
	r.converge(key+`state: absent}`, "ls -A /opt", "")
	r.refuses(`openssh_keypair: {path: /opt}`, "is a folder")
}

func TestSystemUFW(t *testing.T) {
	r := newSystemRig(t)
	r.carry("ufw")
	r.sh(`sed -i 's/^IPT_SYSCTL=.*/IPT_SYSCTL=/; s/^IPT_MODULES=.*/IPT_MODULES=/' /etc/default/ufw`) // the kernel is shared
	const added, web = "ufw show added | grep ^ufw", `ufw: {rule: deny, direction: incoming, interface: eth9, src: 192.0.2.0/24, port: 80, comment: "a $(b)"`
	r.converge(`ufw: {logging: off}`, "grep ^LOGLEVEL /etc/ufw/ufw.conf", "LOGLEVEL=off")
	r.converge(`ufw: {default: reject, direction: routed}`, "grep ^DEFAULT_FORWARD /etc/default/ufw", `DEFAULT_FORWARD_POLICY="REJECT"`)
	r.converge(`ufw: {rule: allow, port: 22, proto: tcp, state: enabled}`, "ufw status | head -1; "+added, "Status: active\nufw allow 22/tcp")
	r.converge(web+", insert: 1}", added, "ufw deny in on eth9 from 192.0.2.0/24 to any port 80 comment 'a $(b)'\nufw allow 22/tcp")
	r.converge(web+", delete: true}", added, "ufw allow 22/tcp")
	r.converge(`ufw: {rule: allow, port: 22, proto: tcp, comment: ssh}`, added, "ufw allow 22/tcp comment 'ssh'")
	r.refuses(`ufw: {rule: allow, port: 99999}`, "Bad port")
	r.converge(`ufw: {state: disabled}`, "ufw status", "Status: inactive")
}
