package clusters

import (
	"context"
	"fmt"
	"net"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kk.dev/kk/internal/cluster/clusterspec"
	"kk.dev/kk/internal/cluster/pki"
	"kk.dev/kk/internal/cluster/records"
	"kk.dev/kk/internal/cluster/workload"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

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
	if spec.Endpoint.LoadBalancer != "" {
		return spec.Endpoint.LoadBalancer, nil
	}
	servers := workload.Servers(spec)
	api, err := workload.Connect(ctx, keys, servers)
	if err != nil {
		c.Warn(fmt.Sprintf("naming %s, although %v", servers[0], err))
		return servers[0], nil
	}
	defer api.Close()
	return api.Server(), nil
}
