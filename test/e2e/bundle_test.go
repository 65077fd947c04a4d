//go:build e2e && linux

package e2e

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"
	"sigs.k8s.io/yaml"

	"kk.dev/kk/internal/blob"
	"kk.dev/kk/internal/bundle"
	"kk.dev/kk/internal/bundle/bundletest"
	"kk.dev/kk/pkg/apis/v1alpha1"
	"kk.dev/kk/test/lab"
)

func TestBundleSignaturesAgreeWithOpenSSH(t *testing.T) {
	for _, kind := range []string{"ed25519", "ecdsa", "rsa"} {
		t.Run(kind, func(t *testing.T) {
			m, dir := bundletest.New(t), t.TempDir()
			sh := func(script string) {
				t.Helper()
				cmd := exec.CommandContext(t.Context(), "sh", "-ec", script)
				cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH")}
				output, err := cmd.CombinedOutput()
				require.NoError(t, err, string(output))
			}
			sh("ssh-keygen -q -N '' -f release -t " + kind)
			signer, err := bundle.LoadSigner(t.Context(), filepath.Join(dir, "release"), nil)
			require.NoError(t, err)
			path := m.Write(&bundle.Manifest{Files: []bundle.File{m.File(bundle.Program, bundle.Runc, "bytes")}}, bundle.WriteOptions{Signer: signer})
			require.NoError(t, os.Rename(path, filepath.Join(dir, "site.tar")))
			// These are the commands of docs/bundles.md.
			sh(`tar xf site.tar kk-bundle.json kk-bundle.json.sig
				echo "release $(cat release.pub)" >allowed
				ssh-keygen -Y verify -f allowed -I release -n kk-bundle -s kk-bundle.json.sig <kk-bundle.json`)

			signedByOpenSSH := func(namespace string) (*bundle.Bundle, error) {
				sh("tar xf site.tar; ssh-keygen -Y sign -f release -n " + namespace + " <kk-bundle.json >kk-bundle.json.sig; tar tf site.tar | tar cf again.tar -T -")
				return bundle.Open(filepath.Join(dir, "again.tar"))
			}
			b, err := signedByOpenSSH("kk-bundle")
			require.NoError(t, err)
			defer b.Close()
			require.NoError(t, b.CheckSignature([]ssh.PublicKey{signer.PublicKey()}))
			_, err = signedByOpenSSH("git")
			require.ErrorContains(t, err, `its namespace is "git"`)
		})
	}
}

func TestBundleImportOnAFullDisk(t *testing.T) {
	m, store := bundletest.New(t), blob.Store{Dir: t.TempDir()}
	require.NoError(t, syscall.Mount("tmpfs", store.Dir, "tmpfs", 0, "size=1m"))
	t.Cleanup(func() { _ = syscall.Unmount(store.Dir, syscall.MNT_DETACH) })
	b, err := bundle.Open(m.Write(&bundle.Manifest{Files: []bundle.File{m.File(bundle.Program, bundle.Kubelet, strings.Repeat("x", 2<<20))}}, bundle.WriteOptions{}))
	require.NoError(t, err)
	defer b.Close()
	require.ErrorContains(t, b.Import(t.Context(), store, nil), "the disk that holds "+store.Dir+" is full")
	left, err := os.ReadDir(store.Dir)
	require.NoError(t, err)
	require.Len(t, left, 1, "only sha256/")

	require.NoError(t, syscall.Mount("tmpfs", store.Dir, "tmpfs", syscall.MS_REMOUNT, "size=3m"))
	require.NoError(t, b.Import(t.Context(), store, nil))
}

func TestContainerdKnowsBundledImagesByName(t *testing.T) {
	l, m := lab.Start(t, 1), bundletest.New(t)
	feed := func(input []byte, script string) {
		t.Helper()
		cmd := l.SSHCommand(1, script)
		cmd.Stdin = bytes.NewReader(input)
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, string(output))
	}
	releases, err := filepath.Glob(filepath.Join(cmp.Or(os.Getenv("LAB"), "/var/tmp/kk-lab"), "mirror/github.com/containerd/containerd/releases/download/*/*.tar.gz"))
	require.NoError(t, err)
	require.NotEmpty(t, releases, "run `lab build`")
	release, err := os.ReadFile(releases[0])
	require.NoError(t, err)
	feed(release, "tar xz -C /usr/local bin/containerd bin/ctr && systemd-run -u containerd -p Type=notify /usr/local/bin/containerd")

	image := func(name string) bundle.Image {
		return m.Image(name, runtime.GOARCH, []bundletest.Entry{bundletest.Text("shared", "")}, []bundletest.Entry{bundletest.Text("own", rand.Text())})
	}
	single := image("registry.example:5000/single")
	single.Name += "@" + string(single.Digest)
	images := append(m.Pin([]bundle.Image{image("quay.io/team/app:v1")}, "386", "arm", "s390x", "unknown"),
		image("docker.io/library/busybox:1.35"), single)
	var archive bytes.Buffer
	require.NoError(t, bundle.WriteImages(&archive, m.Store, images))

	want := []string{"quay.io/team/app@" + string(images[0].Index)}
	for _, image := range images {
		want = append(want, image.Name)
	}
	for i, flags := range []string{"", "--local --platform linux/" + runtime.GOARCH} {
		ctr := fmt.Sprint("ctr -n test", i)
		feed(archive.Bytes(), ctr+" images import "+flags+" -")
		// This lists only what is complete and unpacked.
		require.ElementsMatch(t, want, strings.Fields(l.SSH(1, ctr+" images check -q")))
	}

	// The CRI, which the kubelet asks, labels each image that it takes up, and names it by its config too.
	feed(archive.Bytes(), "ctr -n k8s.io images import -")
	l.SSH(1, fmt.Sprintf(`for i in $(seq 100); do
		[ "$(ctr -n k8s.io images ls | grep -c io.cri-containerd.image=managed)" = %d ] && exit; sleep .1
	done; ctr -n k8s.io images ls; exit 1`, len(want)+len(images)))

	archive.Reset()
	require.NoError(t, bundle.WriteRootFS(&archive, m.Store, images[0]))
	feed(archive.Bytes(), "mkdir /root/fs && tar x -C /root/fs && test -x /root/fs/shared && test -s /root/fs/own")

	t.Run("and pulls them from the mirror that push prints", func(t *testing.T) {
		op, registry := newOperator(t), bundletest.NewRegistry(t)
		pulled := append(m.Pin([]bundle.Image{image("registry.example:5000/team/pinned")}), image("registry.example:5000/team/app:v1"),
			m.Image("registry.example:5000/team/app:v1", "s390x", []bundletest.Entry{bundletest.Text("other", "")}))
		snippet, err := op.Command("bundle", "push", m.Write(&bundle.Manifest{Images: pulled}, bundle.WriteOptions{}), registry.Host+"/site",
			"--ca-file", op.Write("ca.pem", string(registry.CA)), "-u", bundletest.Username, "--password-file", op.Write("password", bundletest.Password)).Output()
		require.NoError(t, err)
		var cluster v1alpha1.KKCluster
		require.NoError(t, yaml.UnmarshalStrict(snippet, &cluster))
		mirror := cluster.Spec.Registries[0]
		// The host reaches the registry through the SSH connection, and may fall back to nothing else.
		script := fmt.Sprintf(`set -e; mkdir -p hosts/%[1]s; cd hosts/%[1]s; cat >ca.pem; cd
			printf 'server = "%[2]s"\n[host."%[3]s"]\nca = "ca.pem"\noverride_path = true\n' >hosts/%[1]s/hosts.toml
			for name in %[4]s %[5]s; do ctr -n pulled images pull --hosts-dir /root/hosts --user '%[6]s:%[7]s' $name; done
			systemctl stop containerd # or ssh waits for its idle connections`,
			mirror.Name, registry.URL, mirror.Mirrors[0], pulled[0].Name, pulled[1].Name, mirror.Username, bundletest.Password)
		pull := exec.CommandContext(t.Context(), "ssh", "-F", "none", "-i", l.Key, "-p", fmt.Sprint(l.Port(1)), "-R", registry.Host+":"+registry.Host,
			"-o", "IdentityAgent=none", "-o", "StrictHostKeyChecking=accept-new", "-o", "UserKnownHostsFile="+op.Write("known_hosts", ""), "root@127.0.0.1", script)
		pull.Stdin = strings.NewReader(mirror.CA)
		output, err := pull.CombinedOutput()
		require.NoError(t, err, string(output))
	})
}
