//go:build e2e

package e2e

import (
	"bytes"
	"net/netip"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kk.dev/kk/internal/bundle"
	"kk.dev/kk/internal/cluster/facts"
	"kk.dev/kk/internal/cluster/nodeconfig"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

func TestNodeObserve(t *testing.T) {
	r := newNodeRig(t, "ops")
	before := r.snapshot()
	h := r.observe()
	assert.Equal(t, before, r.snapshot())
	assert.Equal(t, "n1 amd64 deb /etc/resolv.conf", h.Hostname+" "+h.Arch+" "+h.PackageFormat+" "+h.ResolvConf)
	assert.Equal(t, r.sh("cat /etc/machine-id"), h.MachineID)
	assert.Equal(t, []netip.Prefix{netip.MustParsePrefix("10.77.0.11/24")}, h.Addresses)
	assert.Equal(t, []int{22}, h.Ports)
	assert.Contains(t, h.Cgroups, "memory")
	assert.Less(t, h.ClockOffset.Abs(), time.Minute)
	assert.True(t, h.Systemd && h.CPUs > 0 && h.Memory > 0 && h.FreeDisk > 0)
	assert.True(t, h.Record == nil && h.Images == nil && !h.Kubernetes && h.Busy+h.OtherRuntime == "")
	assert.Empty(t, append(h.MissingPrograms, h.MissingModules...))

	r.do(v1alpha1.ActionPrepare)
	r.do(v1alpha1.ActionJoin)
	h = r.observe()
	assert.Equal(t, &facts.Record{
		Format: 1, ClusterID: "c0ffee", ClusterName: "lab", Manager: "cli", Node: "n1", Role: v1alpha1.RoleWorker,
		Stage: facts.Joined, Fixed: r.task.Config.Fixed, HooksDone: true,
	}, h.Record)
	assert.True(t, h.Kubernetes && h.Version == "1.34.3" && h.Images != nil && h.Stopped == nil && h.Keys == nil && h.OtherRuntime == "")

	r.sh(`systemctl stop containerd; rm /usr/bin/gzip; touch /usr/bin/dockerd; echo nameserver 127.0.0.53 >/etc/resolv.conf
cd /etc/kubernetes/pki; mkdir etcd; for f in ca.key front-proxy-ca.crt front-proxy-ca.key etcd/ca.crt etcd/ca.key sa.key sa.pub; do echo $f >$f; done`)
	h = r.observe()
	assert.Nil(t, h.Images)
	assert.Equal(t, []string{"containerd"}, h.Stopped)
	assert.Equal(t, []string{"gzip"}, h.MissingPrograms)
	assert.Equal(t, "/usr/bin/dockerd", h.OtherRuntime)
	assert.Empty(t, h.ResolvConf)
	assert.Equal(t, "etcd/ca.key\n", string(h.Keys["etcd/ca.key"]))

	r.sh("truncate -s 40 " + facts.RecordPath)
	assert.Contains(t, r.observe().Unreachable, "is damaged")
}

func TestNodeOfAnotherIsNeverTakenOrWiped(t *testing.T) {
	r := newNodeRig(t, "root")
	bare := r.snapshot()
	r.do(v1alpha1.ActionReset)
	assert.Equal(t, bare, r.snapshot())

	record := func(text string) string { return "mkdir -p /var/lib/kk; echo '" + text + "' >" + facts.RecordPath }
	for _, state := range []struct{ setUp, want string }{
		{"mkdir -p /var/lib/etcd/member", "Kubernetes files that kk did not put there"},
		{record(`{"format":1,"clusterID":"beef","clusterName":"lab","manager":"cli","stage":"joined"}`), `belongs to the cluster "lab" with the ID "beef"`},
		{record(`{"format":1,"clusterID":"c0ffee","manager":"hub","stage":"joined"}`), `managed by "hub"`},
		{record(`{"format":2,"clusterID":"c0ffee","manager":"cli","stage":"joined"}`), "use a newer kk"},
		{record(""), "is damaged"},
	} {
		r.sh(state.setUp)
		before := r.snapshot()
		for _, action := range []v1alpha1.Action{v1alpha1.ActionPrepare, v1alpha1.ActionJoin, v1alpha1.ActionUpdate, v1alpha1.ActionReset} {
			r.refuses(action, r.task, state.want)
		}
		assert.Equal(t, before, r.snapshot())
	}
}

func TestNodeWithAnotherRuntimesLeftoversIsRefused(t *testing.T) {
	r := newNodeRig(t, "root")
	const podman, dropIn = "/etc/cni/net.d/87-podman-bridge.conflist", "/usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf"
	for path, want := range map[string]string{
		podman: podman, dropIn: dropIn, "/var/lib/containerd/io.containerd.content.v1.content": "data in /var/lib/containerd",
	} {
		r.sh("install -D /dev/null " + path)
		assert.Equal(t, want, r.observe().OtherRuntime)
		r.refuses(v1alpha1.ActionPrepare, r.task, want+", which kk did not install")
		r.sh("rm " + path)
	}
	r.do(v1alpha1.ActionPrepare)
	r.sh("touch /etc/cni/net.d/10-kuberouter.conflist /var/lib/containerd/io.containerd.content.v1.content")
	assert.Empty(t, r.observe().OtherRuntime)
}

func TestNodeResetSparesWhatIsNotTheClusters(t *testing.T) {
	r := newNodeRig(t, "root")
	const kept = "/etc/kk/cluster.yaml /srv/volume/data /var/lib/containerd/layer /var/lib/etcd/default/member/wal"
	r.sh("for file in " + kept + "; do install -D /dev/null $file; done; mkdir '/srv/big disk'; ln -s '/srv/big disk' /var/log/pods")
	r.do(v1alpha1.ActionPrepare)
	r.do(v1alpha1.ActionJoin)
	// A shim stands in the cgroup of kk's containerd, and a guest in that of a system container's.
	r.sh(`mkdir /var/lib/etcd/member /var/log/pods/1; mount --bind /srv/volume /var/log/pods/1; touch /usr/bin/dockerd
cd /sys/fs/cgroup/systemd; mkdir -p guest/system.slice/containerd.service
sleep 600 >/dev/null 2>&1 & echo $! | tee /run/shim >system.slice/containerd.service/cgroup.procs
sleep 600 >/dev/null 2>&1 & echo $! | tee /run/guest >guest/system.slice/containerd.service/cgroup.procs`)
	assert.Contains(t, r.do(v1alpha1.ActionReset), "/var/lib/containerd was not erased")
	r.sh("ls " + kept)
	assert.Equal(t, "cluster.yaml\ndefault", r.sh("for folder in /etc/kk /var/lib/etcd /var/log/pods/; do ls -A $folder; done"))
	assert.Equal(t, "guest", r.sh("for name in shim guest; do if [ -e /proc/$(cat /run/$name)/exe ]; then echo $name; fi; done"))
}

func TestNodeClaimedByTwoAtOnceGoesToOne(t *testing.T) {
	r := newNodeRig(t, "root")
	r.observe() // records the host's key
	rival := r.task
	rival.ClusterID, rival.Holder = "beef", "second"
	first, second := r.op.Command(r.args(v1alpha1.ActionPrepare, r.task)...), r.op.Command(r.args(v1alpha1.ActionPrepare, rival)...)
	second.Env = append(second.Env, "KK_HOME="+t.TempDir())
	require.NoError(t, first.Start())
	rivalWon, won := second.Run() == nil, first.Wait() == nil
	require.NotEqual(t, won, rivalWon)
	assert.Equal(t, won, r.observe().Record.ClusterID == "c0ffee")
}

func TestNodeLockLivesAsLongAsItsWork(t *testing.T) {
	r := newNodeRig(t, "ops")
	r.do(v1alpha1.ActionPrepare)
	rival := r.task
	rival.Holder = "second"
	idle := func() bool { return r.observe().Busy == "" }
	assert.True(t, idle())

	r.sh("touch /run/hold")
	join := r.op.Command(r.args(v1alpha1.ActionJoin, r.task)...)
	require.NoError(t, join.Start())
	r.await("test -s /run/kubeadm-calls")
	r.refuses(v1alpha1.ActionReset, rival, "busy with a run to join (by first;")
	assert.Contains(t, r.do(v1alpha1.ActionUpdate), "failed=0", "the holder's own run")

	require.NoError(t, join.Process.Kill())
	require.Error(t, join.Wait())
	assert.Contains(t, r.observe().Busy, "a run to join")
	r.refuses(v1alpha1.ActionJoin, rival, "busy")

	r.sh("rm /run/hold")
	require.Eventually(t, idle, time.Minute, 100*time.Millisecond)
	assert.Equal(t, facts.Joining, r.observe().Record.Stage)
	r.sh("mkdir -p /var/lib/etcd/member")
	r.task, r.task.HasAfterHooks = rival, true
	r.do(v1alpha1.ActionJoin)
	r.do(v1alpha1.ActionJoin)
	assert.Equal(t, "join\nreset\njoin", r.sh("cat /run/kubeadm-calls"))
	h := r.observe()
	assert.True(t, h.Record.Stage == facts.Joined && !h.Record.HooksDone && !h.EtcdData)
	r.do(v1alpha1.ActionAfterSetup)
	assert.True(t, r.observe().Record.HooksDone)
}

// The kernel is shared, so swapoff and modprobe are stand-ins, and the files that they answer to are covered.
func TestNodeSwapModulesAndSysctlsHoldAfterABoot(t *testing.T) {
	r := newNodeRig(t, "root")
	const cover = `mount --bind /root/swaps /proc/swaps; mount -t tmpfs none /sys/module; mount --bind /dev/null /proc/filesystems`
	const swapOn = `printf 'Filename\n/dev/zram0\n' >/root/swaps`
	r.sh(`cd /usr/local/sbin
printf '#!/bin/sh\necho Filename >/root/swaps\n' >swapoff
printf '#!/bin/sh\n[ $# != 1 ] || mkdir /sys/module/$1\n' >modprobe
chmod +x swapoff modprobe
cd /etc/systemd/system
printf '[Service]\nType=oneshot\nExecStart=/bin/touch /run/zram-started\n[Install]\nWantedBy=multi-user.target\n' >zramswap.service
printf '[Unit]\nBefore=kubelet.service\n[Service]\nType=oneshot\nExecStart=/bin/sh /root/cover\n[Install]\nWantedBy=multi-user.target\n' >cover.service
systemctl -q enable zramswap cover
printf '# /old none swap sw 0 0\n/no/such/file\tnone swap sw 0 0\ntmpfs /mnt tmpfs noauto 0 0\n' >/etc/fstab
echo '` + cover + `' >/root/cover; ` + swapOn + `; sh /root/cover; echo 0 >/proc/sys/net/ipv4/ip_forward`)
	fstab := r.sh("cat /etc/fstab")
	assert.True(t, r.observe().Swap)

	const state = "cat /proc/swaps /proc/sys/net/ipv4/ip_forward; ls /sys/module; ls /run/zram-started 2>/dev/null; grep -v '^#' /etc/fstab"
	const want = "Filename\n1\noverlay\ntmpfs /mnt tmpfs noauto 0 0"
	r.do(v1alpha1.ActionPrepare)
	assert.Equal(t, want, r.sh(state))
	// In a container systemd loads no swap units, so theirs is only compared with a drop-in that is seen to work.
	r.sh("cd /etc/systemd/system; cmp swap.d/kk-no-swap.conf zramswap.service.d/kk-no-swap.conf")
	r.do(v1alpha1.ActionJoin)

	r.sh(swapOn)
	r.lab.Stop(1)
	r.lab.Up(1)
	r.await("systemctl is-active kubelet && systemctl is-active multi-user.target")
	assert.Equal(t, want, r.sh(state))
	assert.Empty(t, r.observe().Stopped)

	r.do(v1alpha1.ActionReset)
	assert.Equal(t, fstab, r.sh("cat /etc/fstab"))
	r.sh("systemctl start zramswap; test -e /run/zram-started")
}

func TestNodeUpdateChangesOnlyWhatDiffers(t *testing.T) {
	r := newNodeRig(t, "ops")
	r.sh("echo 'Defaults umask=0077,umask_override' >/etc/sudoers.d/tight; mount -t tmpfs -o noexec none /tmp")
	c := r.task.Config
	c.Files = append(c.Files, nodeconfig.File{Path: "/etc/containerd/certs.d/reg:5000/hosts.toml", Content: "-n $(it's) `text` %s\\n", Private: true})
	r.do(v1alpha1.ActionPrepare)
	r.do(v1alpha1.ActionJoin)
	assert.Equal(t, c.Files[1].Content, r.sh("cat "+c.Files[1].Path))
	assert.Equal(t, "755 root\n755 root\n755 root\n644 root\n600 root",
		r.sh("stat -c '%a %U' /usr/local/bin/ctr /opt/cni /opt/cni/bin/bridge /etc/containerd/config.toml "+c.Files[1].Path))
	pid := func(unit string) string { return r.sh("systemctl show -p MainPID --value " + unit) }
	containerd, kubelet := pid("containerd"), pid("kubelet")
	assert.Contains(t, r.do(v1alpha1.ActionPrepare), "changed=0")
	assert.Contains(t, r.do(v1alpha1.ActionUpdate), "changed=0")

	c.Files, c.Parts = c.Files[:1], map[string]string{nodeconfig.PartRegistries: "2"}
	r.do(v1alpha1.ActionUpdate)
	assert.Empty(t, r.sh("ls -A /etc/containerd/certs.d"))
	assert.Equal(t, containerd, pid("containerd"))
	assert.Equal(t, c.Parts, r.observe().Record.Parts)

	c.Files[0].Content += "# more\n"
	r.do(v1alpha1.ActionUpdate)
	assert.NotEqual(t, containerd, pid("containerd"))
	assert.Equal(t, kubelet, pid("kubelet"))

	r.sh("systemctl stop kubelet")
	r.do(v1alpha1.ActionUpdate)
	assert.Empty(t, r.observe().Stopped)

	c.Packages = []bundle.File{r.deb("kk-app", "2", "kk-lib")}
	c.Parts[nodeconfig.PartRegistries] = "3"
	r.refuses(v1alpha1.ActionUpdate, r.task, "kk-app depends on kk-lib")
	assert.Empty(t, r.observe().Record.Parts, "neither the old revision nor the new is whole")
	c.Packages = append(c.Packages, r.deb("kk-lib", "2", "dash"))
	r.do(v1alpha1.ActionUpdate)
	assert.Contains(t, r.do(v1alpha1.ActionUpdate), "changed=0")
	c.Packages[1] = r.deb("kk-lib", "1", "dash")
	assert.Contains(t, r.do(v1alpha1.ActionUpdate), "will not downgrade")
	assert.Equal(t, "installed 2\ninstalled 2", r.sh(`dpkg-query -Wf '${db:Status-Status} ${Version}\n' kk-app kk-lib`))
}

func TestNodeHAProxyListensOncePrepared(t *testing.T) {
	r := newNodeRig(t, "ops")
	before, c := r.snapshot(), r.task.Config
	c.HAProxy = r.haproxy()
	c.Files = append(c.Files, nodeconfig.File{Path: "/etc/kk/haproxy/haproxy.cfg", Content: "global\n maxconn 10\nlisten api\n bind 127.0.0.1:6444\n"})
	r.do(v1alpha1.ActionPrepare)
	assert.Equal(t, []int{22, 6444}, r.observe().Ports)
	// SELinux gives a program under a lib folder no domain to run in.
	assert.Regexp(t, "^/opt/kk-haproxy/haproxy-[0-9a-f]+$", r.sh("systemctl show -p RootDirectory --value kk-haproxy"))

	c.Files[1].Content += " maxconn 5\n"
	assert.NotContains(t, r.do(v1alpha1.ActionPrepare), "changed=0")
	r.do(v1alpha1.ActionReset)
	assert.Equal(t, before, r.snapshot())
}

func TestNodeImportOutlastsALostConnection(t *testing.T) {
	r := newNodeRig(t, "root")
	r.task.Config.Images = []bundle.Image{r.image()}
	r.sh("touch /run/hold")
	var output bytes.Buffer
	prepare := r.op.Command(r.args(v1alpha1.ActionPrepare, r.task)...)
	prepare.Stdout, prepare.Stderr = &output, &output
	require.NoError(t, prepare.Start())
	r.await("test -s /run/ctr-calls")
	// Ends the sshd above the shell that holds the lock.
	r.sh(`p=$(tail -n 1 /run/kk/lock/* | cut -d ' ' -f 2)
until [ "$(cat /proc/$p/comm)" = sshd ]; do p=$(ps -o ppid= -p $p | tr -d ' '); [ "$p" ] || exit 1; done
kill -9 $p; rm /run/hold`)
	require.NoError(t, prepare.Wait(), &output)
	assert.Equal(t, "import\nimport", r.sh("cat /run/ctr-calls; ls /var/lib/kk/importing 2>/dev/null || true"))
}

func TestNodeIsSentNoDamagedProgram(t *testing.T) {
	r := newNodeRig(t, "root")
	kubeadm := r.task.Config.Programs[0]
	path, err := r.blobs.Path(kubeadm.Digest)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, make([]byte, kubeadm.Size), 0o600))
	r.refuses(v1alpha1.ActionPrepare, r.task, "was damaged")
	assert.Empty(t, r.sh("ls -A /usr/local/bin"))
	assert.Equal(t, facts.Claimed, r.observe().Record.Stage)

	r.file(bundle.Kubeadm, standInKubeadm)
	r.do(v1alpha1.ActionPrepare)
	assert.Equal(t, facts.Prepared, r.observe().Record.Stage)
}

func TestNodeResetLeavesTheHostAsItWas(t *testing.T) {
	r := newNodeRig(t, "ops")
	r.sh("iptables -A INPUT -s 192.0.2.1 -j DROP; mkdir /srv/volume; echo precious >/srv/volume/data; touch /usr/local/bin/mine")
	state := func() string { return r.snapshot() + r.sh("iptables -S; ip -br link; ip route; cat /srv/volume/data") }
	before, files := state(), r.snapshot()
	for range 2 {
		r.do(v1alpha1.ActionPrepare)
		r.do(v1alpha1.ActionJoin)
		r.sh(`volume='/var/lib/kubelet/pods/1/a 1'; mkdir -p "$volume" /var/lib/etcd/member; mount --bind /srv/volume "$volume"
ip link add kube-bridge type bridge; ip route add 10.244.9.0/24 via 10.77.0.19 proto 17
iptables -N KUBE-FIREWALL; iptables -A KUBE-FIREWALL -j RETURN; iptables -I INPUT -m comment --comment 'two words' -j KUBE-FIREWALL`)
		r.do(v1alpha1.ActionReset)
		assert.Equal(t, before, state())
	}

	// A reset that was cut off when little but the record was left.
	r.do(v1alpha1.ActionPrepare)
	r.sh(`sed -i s/prepared/resetting/ ` + facts.RecordPath + `; rm /usr/local/bin/c* /etc/systemd/system/kubelet.service`)
	r.lab.Stop(1)
	r.lab.Up(1)
	r.refuses(v1alpha1.ActionPrepare, r.task, `at the stage "resetting"`)
	r.do(v1alpha1.ActionReset)
	assert.Equal(t, files, r.snapshot())
}
