package tunnel

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kk.dev/kk/internal/childrun"
	"kk.dev/kk/internal/host/hostkey"
	"kk.dev/kk/internal/host/login"
	"kk.dev/kk/internal/kube/kubetest"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

const server = "127.0.0.1:6443"

// sshd takes the password "right". It answers a tunnel with the address that was asked for, and connects nowhere.
type sshd struct {
	target  childrun.Target
	tries   atomic.Int32
	forbids atomic.Bool
}

func startSSHD(t *testing.T, password string) *sshd {
	_, key, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	signer, err := ssh.NewSignerFromKey(key)
	require.NoError(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	d := &sshd{target: childrun.Target{HostKeys: []string{hostkey.Text(signer.PublicKey())}, ClusterHost: v1alpha1.ClusterHost{
		Name: "cp", Role: v1alpha1.RoleControlPlane, Address: "192.0.2.1", AccessAddress: "127.0.0.1",
		SSH: v1alpha1.SSH{User: "ops", Port: int32(listener.Addr().(*net.TCPAddr).Port), PasswordRef: &v1alpha1.SecretKey{Name: "login", Key: password}},
	}}}
	config := &ssh.ServerConfig{PasswordCallback: func(c ssh.ConnMetadata, password []byte) (*ssh.Permissions, error) {
		if d.tries.Add(1); c.User() != "ops" || string(password) != "right" {
			return nil, errors.New("no")
		}
		return &ssh.Permissions{}, nil
	}}
	config.AddHostKey(signer)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go d.serve(conn, config)
		}
	}()
	return d
}

func (d *sshd) serve(conn net.Conn, config *ssh.ServerConfig) {
	forbids := d.forbids.Load()
	_, channels, requests, err := ssh.NewServerConn(conn, config)
	if err != nil {
		return
	}
	go ssh.DiscardRequests(requests)
	for asked := range channels {
		var to struct {
			Host string
			Port uint32
			Rest []byte `ssh:"rest"`
		}
		if forbids || asked.ChannelType() != "direct-tcpip" || ssh.Unmarshal(asked.ExtraData(), &to) != nil {
			_ = asked.Reject(ssh.Prohibited, "")
		} else if channel, _, err := asked.Accept(); err == nil {
			_, _ = fmt.Fprintf(channel, "%s:%d", to.Host, to.Port)
			_ = channel.Close()
		}
	}
}

func TestSet(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("SSH_AUTH_SOCK", "")
	_, api := kubetest.Start(t)
	require.NoError(t, api.Create(t.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "login"}, Data: map[string][]byte{"good": []byte("right\n"), "bad": []byte("wrong")},
	}))
	set := NewSet(t.Context(), api, login.Options{})
	use := func(target childrun.Target) bool { return set.Use("default", []childrun.Target{target}) }
	dial := func() (string, error) {
		conn, err := set.To(server).Dial(t.Context())
		if err != nil {
			return "", err
		}
		defer conn.Close()
		text, err := io.ReadAll(conn)
		return string(text), err
	}

	t.Run("one login leads to the host's own address", func(t *testing.T) {
		d := startSSHD(t, "good")
		for _, isNew := range []bool{true, false} {
			assert.Equal(t, isNew, use(d.target))
			reached, err := dial()
			require.NoError(t, err)
			assert.Equal(t, "192.0.2.1:6443", reached)
		}
		assert.EqualValues(t, 1, d.tries.Load())
	})
	t.Run("a wrong password is sent once", func(t *testing.T) {
		d := startSSHD(t, "bad")
		use(d.target)
		for range 2 {
			_, err := dial()
			assert.ErrorContains(t, err, "permission denied")
		}
		assert.EqualValues(t, 1, d.tries.Load())
	})
	t.Run("a host with another key gets no password", func(t *testing.T) {
		d := startSSHD(t, "good")
		d.target.HostKeys = startSSHD(t, "good").target.HostKeys
		use(d.target)
		_, err := dial()
		assert.ErrorIs(t, err, hostkey.ErrChanged)
		assert.Zero(t, d.tries.Load())
	})
	t.Run("forwarding is allowed after the probe", func(t *testing.T) {
		d := startSSHD(t, "good")
		d.forbids.Store(true)
		use(d.target)
		_, err := dial()
		assert.ErrorIs(t, err, login.ErrForbidden)
		d.forbids.Store(false)
		_, err = dial()
		assert.NoError(t, err)
	})
	t.Run("only control planes with a settled key have a tunnel", func(t *testing.T) {
		target := startSSHD(t, "good").target
		worker, unpinned, rebuilt := target, target, target
		worker.Role, unpinned.HostKeys, rebuilt.AcceptHostKey = v1alpha1.RoleWorker, nil, true
		assert.False(t, set.Use("default", []childrun.Target{worker, unpinned, rebuilt}))
		assert.Nil(t, set.To(server))
	})
}

func TestCommand(t *testing.T) {
	assert.Equal(t, "ssh -N -L 127.0.0.1:1:10.0.0.1:6443 10.0.0.1", Command(v1alpha1.ClusterHost{Address: "10.0.0.1"}, "127.0.0.1:1"))
	assert.Equal(t, "ssh -N -L '127.0.0.1:1:[fd00::1]:6443' -J me@a,b:2 -i '/my keys/$id' -l ops -p 2222 cp.example", Command(v1alpha1.ClusterHost{
		Address: "fd00::1", AccessAddress: "cp.example", SSH: v1alpha1.SSH{User: "ops", Port: 2222, ProxyJump: "me@a,b:2", PrivateKeyFile: "/my keys/$id"},
	}, "127.0.0.1:1"))
}
