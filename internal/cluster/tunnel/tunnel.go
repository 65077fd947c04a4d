// Package tunnel leads to control planes' API servers through the SSH logins that Pipelines use. It runs nothing on a host.
package tunnel

import (
	"cmp"
	"context"
	"errors"
	"net"
	"reflect"
	"strconv"
	"strings"
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"kk.dev/kk/internal/childrun"
	"kk.dev/kk/internal/cluster/workload"
	"kk.dev/kk/internal/host"
	"kk.dev/kk/internal/host/login"
	"kk.dev/kk/internal/host/sshconfig"
	"kk.dev/kk/internal/kube"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

// Set holds the tunnels to one cluster. Each logs in at first use, and then serves every client. A nil Set has none.
type Set struct {
	life    context.Context
	secrets client.Reader
	options login.Options

	mu       sync.Mutex
	byServer map[string]*tunnel
}

// NewSet returns an empty Set, whose logins end with life. Of options, it needs Ask and Keys.
func NewSet(life context.Context, secrets client.Reader, options login.Options) *Set {
	// The Pipelines on the same hosts give the same warnings.
	options.Warn = func(string, string) {}
	options.Keys = cmp.Or(options.Keys, &login.Keyring{})
	return &Set{life: life, secrets: secrets, options: options}
}

// Use makes the control planes among targets the Set's hosts, and reports whether any is new to it.
// It passes over those whose key is not settled: only a Pipeline accepts one.
func (s *Set) Use(namespace string, targets []childrun.Target) (added bool) {
	if s == nil {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	before := s.byServer
	s.byServer = map[string]*tunnel{}
	for _, target := range targets {
		server := workload.Server(target.ClusterHost)
		if target.Role != v1alpha1.RoleControlPlane || len(target.HostKeys) == 0 || target.AcceptHostKey || s.byServer[server] != nil {
			continue
		}
		t := before[server]
		if t == nil || !reflect.DeepEqual(t.target, target) {
			t, added = &tunnel{set: s, namespace: namespace, target: target}, true
		}
		s.byServer[server] = t
	}
	return added
}

// To is the Set as workload.Tunnels.
func (s *Set) To(server string) *workload.Tunnel {
	if s == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if t := s.byServer[server]; t != nil {
		return &workload.Tunnel{Host: t.target.Name, Dial: t.dial}
	}
	return nil
}

type tunnel struct {
	set       *Set
	namespace string
	target    childrun.Target

	mu   sync.Mutex
	link *login.Link
	// refusal is kept, since callers try again and again, and a wrong password would lock the account.
	refusal error
	// anew ends a login that may not forward. A hook may change that, which only a new login would see.
	anew sync.Once
}

func (t *tunnel) dial(ctx context.Context) (net.Conn, error) {
	link, err := t.open(ctx)
	if err != nil {
		return nil, err
	}
	conn, err := link.Dial(ctx, farEnd(t.target.ClusterHost))
	if errors.Is(err, login.ErrForbidden) {
		t.anew.Do(link.Drop)
	} else if login.IsPermanent(err) {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.refusal = err
	}
	return conn, err
}

// open must log in as childrun's inventory has a Pipeline do.
func (t *tunnel) open(ctx context.Context) (*login.Link, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.link != nil {
		return t.link, t.refusal
	}
	target, ssh := t.target, t.target.SSH
	request := login.Request{Name: target.Name, Query: sshconfig.Query{
		Host: cmp.Or(target.AccessAddress, target.Address), User: ssh.User, Port: int(ssh.Port), KeyFile: ssh.PrivateKeyFile,
	}}
	if ssh.ProxyJump != "" {
		request.Args = "-J " + host.Quote(ssh.ProxyJump)
	}
	secrets := kube.NewSecretReader(t.set.secrets, t.namespace)
	for into, ref := range map[*string]*v1alpha1.SecretKey{&request.Password: ssh.PasswordRef, &request.Key: ssh.PrivateKeyRef} {
		if ref == nil {
			continue
		}
		data, err := secrets.Read(ctx, *ref)
		if err != nil {
			return nil, err
		}
		*into = strings.TrimRight(string(data), "\r\n")
	}
	options := t.set.options
	options.PinnedKeys = map[string][]string{target.Name: target.HostKeys}
	t.link = login.NewDialer(t.set.life, options).Link(request)
	return t.link, nil
}

// farEnd is the API server as its own host reaches it.
func farEnd(h v1alpha1.ClusterHost) string {
	return workload.Server(v1alpha1.ClusterHost{Address: h.Address})
}

// Command returns an OpenSSH command that leads from local, a HOST:PORT, to a control plane's API.
func Command(h v1alpha1.ClusterHost, local string) string {
	words := []string{"ssh", "-N", "-L", word(local + ":" + farEnd(h))}
	option := func(flag, value string) {
		if value != "" {
			words = append(words, flag, word(value))
		}
	}
	option("-J", h.SSH.ProxyJump)
	option("-i", h.SSH.PrivateKeyFile)
	option("-l", h.SSH.User)
	if h.SSH.Port != 0 {
		option("-p", strconv.Itoa(int(h.SSH.Port)))
	}
	return strings.Join(append(words, word(cmp.Or(h.AccessAddress, h.Address))), " ")
}

// word quotes only what a shell would read otherwise, since people read the command too.
func word(text string) string {
	if strings.Trim(strings.ToLower(text), "abcdefghijklmnopqrstuvwxyz0123456789@:,./_-") == "" {
		return text
	}
	return host.Quote(text)
}
