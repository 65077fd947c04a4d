package bundle_test

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"kk.dev/kk/internal/bundle"
	"kk.dev/kk/internal/bundle/bundletest"
)

func TestReadTrustedKeys(t *testing.T) {
	line := string(ssh.MarshalAuthorizedKey(fixedKey(t, 1).PublicKey()))
	keys, err := bundle.ReadTrustedKeys(save(t, []byte("# release\r\n\n"+line+line)))
	require.NoError(t, err)
	require.Len(t, keys, 2)
	m := bundletest.New(t)
	for content, want := range map[string]string{
		"# none\n":                              "holds no SSH public key",
		line + "ssh-ed25519 AAAA\n":             ":2: this is not an SSH public key",
		"cert-authority " + line:                ":1: kk would not enforce",
		"-----BEGIN OPENSSH PRIVATE KEY-----\n": "is a private key",
		string(read(t, m.Write(small(m), bundle.WriteOptions{Signer: fixedKey(t, 1)}))): "not a file of SSH keys",
	} {
		_, err := bundle.ReadTrustedKeys(save(t, []byte(content)))
		require.ErrorContains(t, err, want)
	}
}

// typing answers each prompt in turn, and then has no terminal.
func typing(answers ...string) bundle.Ask {
	return func(context.Context, string, bool) (string, bool, error) {
		if len(answers) == 0 {
			return "", false, nil
		}
		answer := answers[0]
		answers = answers[1:]
		return answer, true, nil
	}
}

func startAgent(t *testing.T) agent.Agent {
	// A test's own folder may be too long for a socket's name.
	dir, err := os.MkdirTemp("", "agent")
	require.NoError(t, err)
	listener, err := net.Listen("unix", filepath.Join(dir, "socket"))
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = listener.Close(), os.RemoveAll(dir) })
	t.Setenv("SSH_AUTH_SOCK", listener.Addr().String())
	keyring := agent.NewKeyring()
	go func() {
		for connection, err := listener.Accept(); err == nil; connection, err = listener.Accept() {
			_ = agent.ServeAgent(keyring, connection)
			_ = connection.Close()
		}
	}()
	return keyring
}

func TestLoadSigner(t *testing.T) {
	keyring, m := startAgent(t), bundletest.New(t)
	signs := func(path string, ask bundle.Ask, private any) {
		t.Helper()
		signer, err := bundle.LoadSigner(t.Context(), path, ask)
		require.NoError(t, err)
		want, err := ssh.NewSignerFromKey(private)
		require.NoError(t, err)
		require.NoError(t, open(t, m.Write(small(m), bundle.WriteOptions{Signer: signer})).CheckSignature([]ssh.PublicKey{want.PublicKey()}))
	}
	refuses := func(path string, ask bundle.Ask, want string) {
		t.Helper()
		_, err := bundle.LoadSigner(t.Context(), path, ask)
		require.ErrorContains(t, err, want)
	}

	private := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	block, err := ssh.MarshalPrivateKeyWithPassphrase(private, "", []byte("right"))
	require.NoError(t, err)
	locked := save(t, pem.EncodeToMemory(block))
	refuses(locked, typing(), "needs a passphrase")
	signs(locked, typing("wrong", "right"), private)
	require.NoError(t, keyring.Add(agent.AddedKey{PrivateKey: private}))
	signs(locked, typing(), private)

	old, err := rsa.GenerateKey(rand.Reader, 1024)
	require.NoError(t, err)
	signs(save(t, pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(old)})), typing(), old)
	public, err := ssh.NewPublicKey(&old.PublicKey)
	require.NoError(t, err)
	half := save(t, ssh.MarshalAuthorizedKey(public))
	refuses(half, typing(), "the SSH agent lacks its key")
	require.NoError(t, keyring.Add(agent.AddedKey{PrivateKey: old}))
	signs(half, typing(), old)

	refuses(save(t, []byte("hello")), typing(), "is not an SSH key")
}
