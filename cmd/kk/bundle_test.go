package main

import (
	"bytes"
	"crypto/ed25519"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"

	"kk.dev/kk/internal/bundle"
	"kk.dev/kk/internal/bundle/bundletest"
)

func TestBundleCommands(t *testing.T) {
	home, m, registry := t.TempDir(), bundletest.New(t), bundletest.NewRegistry(t)
	kk := func(code int, args ...string) (stdout, stderr string) {
		t.Helper()
		var out, errs bytes.Buffer
		cmd := exec.Command("kk", append([]string{"bundle"}, args...)...)
		cmd.Dir, cmd.Env = home, append(environment(home), "TMPDIR="+filepath.Join(home, "absent"))
		cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(bundletest.Password+"\n"), &out, &errs
		_ = cmd.Run()
		require.Equal(t, code, cmd.ProcessState.ExitCode(), errs.String())
		require.NotContains(t, out.String()+errs.String(), bundletest.Password)
		return out.String(), errs.String()
	}
	says := func(want string, code int, args ...string) {
		t.Helper()
		stdout, stderr := kk(code, args...)
		require.Contains(t, stdout+stderr, want)
	}
	signer, err := ssh.NewSignerFromKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))
	require.NoError(t, err)
	for name, content := range map[string][]byte{"key.pub": ssh.MarshalAuthorizedKey(signer.PublicKey()), "ca.pem": registry.CA, "password": []byte(bundletest.Password)} {
		require.NoError(t, os.WriteFile(filepath.Join(home, name), content, 0o600))
	}
	manifest := &bundle.Manifest{
		Kubernetes: "1.33.4", Architectures: []string{"amd64"}, Files: []bundle.File{m.File(bundle.Program, bundle.Kubeadm, "bytes")},
		Images: []bundle.Image{m.Image("docker.io/library/busybox:1.35", "amd64", []bundletest.Entry{bundletest.Text("sh", "")})},
	}
	signed := m.Write(manifest, bundle.WriteOptions{Signer: signer})
	base, err := bundle.Open(signed)
	require.NoError(t, err)
	defer base.Close()
	delta := m.Write(manifest, bundle.WriteOptions{Since: base})

	says("docker.io/library/busybox", 0, "inspect", signed)
	says(`"kubernetes": "1.33.4"`, 0, "inspect", signed, "-o", "json")
	says("inspect", exitUsage, "inspct")

	says("signature was NOT checked", 0, "verify", signed)
	says("signed by the trusted key "+ssh.FingerprintSHA256(signer.PublicKey()), 0, "verify", signed, "--trusted-key", "key.pub")
	says("cannot read the trusted keys", 1, "verify", signed, "--trusted-key", "")
	says("it is not signed", 1, "verify", signed, delta, "--trusted-key", "key.pub")
	says("Its base is the bundle "+string(base.Digest), 1, "verify", delta)
	says("every digest is right", 0, "verify", delta, signed)

	push := func(args ...string) []string {
		return append(append([]string{"push", "--ca-file", "ca.pem", "--username", bundletest.Username}, args...), registry.Host+"/site")
	}
	says("must be the registry", exitUsage, "push", signed, delta)
	says("it is not signed", 1, push("--password-stdin", "--trusted-key", "key.pub", delta)...)
	says("missing from the registry", 1, push("--password-stdin", delta)...)
	require.Zero(t, registry.Writes.Load())
	stdout, stderr := kk(0, push("--password-stdin", signed)...)
	require.Contains(t, stdout, registry.URL+"/v2/site/docker.io")
	require.Contains(t, stderr, "to "+registry.Host+"/site/docker.io/library/busybox:1.35")
	kk(0, push("--password-file", "password", delta)...)
}
