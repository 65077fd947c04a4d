package clusters

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kk.dev/kk/internal/childrun"
	"kk.dev/kk/internal/cluster/clusterspec"
	"kk.dev/kk/internal/cluster/pki"
	"kk.dev/kk/internal/cluster/records"
	"kk.dev/kk/internal/cluster/tunnel"
	"kk.dev/kk/internal/cluster/workload"
	"kk.dev/kk/internal/host/login"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

// tunnelEnd is where the operator is told to open a tunnel. Its port is not 6443, which a cluster on this machine would have.
const tunnelEnd = "127.0.0.1:16443"

// Kubeconfig returns one with a new administrator's certificate. With no server, it picks one that works from here.
func (c *Client) Kubeconfig(ctx context.Context, key types.NamespacedName, server string, validity time.Duration) ([]byte, error) {
	cluster, err := c.Find(ctx, key)
	if err != nil {
		return nil, err
	}
	keys, err := records.Keys(ctx, c.API, client.ObjectKeyFromObject(cluster))
	if err != nil {
		return nil, err
	}
	if server = strings.TrimPrefix(server, "https://"); server == "" {
		server, err = c.server(ctx, cluster, keys)
	} else if _, _, err = net.SplitHostPort(server); err != nil {
		err = fmt.Errorf("the server must be HOST:PORT: %w", err)
	}
	if err != nil {
		return nil, err
	}
	return keys.Kubeconfig(cluster.Name, server, validity)
}

func (c *Client) server(ctx context.Context, cluster *v1alpha1.KKCluster, keys *pki.Keys) (string, error) {
	spec, err := clusterspec.Resolve(&cluster.Spec)
	if err != nil {
		return "", err
	}
	servers := workload.Servers(spec)
	if spec.Endpoint.LoadBalancer != "" {
		servers = servers[:1]
	}
	api, err := workload.Connect(ctx, keys, servers)
	if err == nil {
		defer api.Close()
		return api.Server(), nil
	}
	warning := fmt.Sprintf("naming %s, although %v", servers[0], err)
	if host, err := c.entrance(ctx, cluster, keys); err != nil {
		warning += fmt.Sprintf("\n  With SSH as a second way, %v", err)
	} else {
		warning += fmt.Sprintf("\n  The API answers on %s. To reach it through SSH, keep this running:\n    %s\n  and use the kubeconfig from:\n    kk kubeconfig %s --server %s",
			host.Name, tunnel.Command(host, tunnelEnd), cluster.Name, tunnelEnd)
	}
	if ctx.Err() != nil {
		return "", ctx.Err()
	}
	c.Warn(warning)
	return servers[0], nil
}

// entrance returns a control plane whose API answers, if need be through SSH.
func (c *Client) entrance(ctx context.Context, cluster *v1alpha1.KKCluster, keys *pki.Keys) (host v1alpha1.ClusterHost, err error) {
	ctx, closeTunnels := context.WithCancel(ctx)
	defer closeTunnels()
	machines, err := records.Machines(ctx, c.API, cluster)
	if err != nil {
		return host, err
	}
	var targets []childrun.Target
	var servers []string
	for _, machine := range machines {
		if spec := machine.Spec; spec.Host.Role == v1alpha1.RoleControlPlane {
			targets = append(targets, childrun.Target{ClusterHost: spec.Host, HostKeys: spec.HostKeys})
			servers = append(servers, workload.Server(spec.Host))
		}
	}
	tunnels := tunnel.NewSet(ctx, c.API, login.Options{Ask: c.Ask})
	tunnels.Use(cluster.Namespace, targets)
	api, err := workload.ConnectWith(ctx, keys, servers, tunnels.To)
	if err != nil {
		return host, err
	}
	defer api.Close()
	return targets[slices.Index(servers, api.Server())].ClusterHost, nil
}
