// Package workload is kk's client of a cluster that it manages: the API, and through that etcd and CoreDNS.
package workload

import (
	"context"
	"errors"
	"net"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"kk.dev/kk/internal/cluster/pki"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

const apiPort = "6443"

// Server is where kk reaches a control plane's API.
func Server(host v1alpha1.ClusterHost) string {
	if host.AccessAddress != "" {
		return net.JoinHostPort(host.AccessAddress, apiPort)
	}
	return net.JoinHostPort(host.Address, apiPort)
}

// Servers lists the ways to a cluster's API: its load balancer, if it has one, then each control plane.
func Servers(spec *v1alpha1.KKClusterSpec) []string {
	var servers []string
	if spec.Endpoint.LoadBalancer != "" {
		servers = append(servers, spec.Endpoint.LoadBalancer)
	}
	for _, host := range spec.Hosts {
		if host.Role == v1alpha1.RoleControlPlane {
			servers = append(servers, Server(host))
		}
	}
	return servers
}

// Client talks to whichever of a cluster's API servers is ready. It is safe for concurrent use.
type Client struct {
	keys   *pki.Keys
	router *router
	api    kubernetes.Interface
}

// Connect asks each server, a HOST:PORT, once, and prefers the earlier ones. ctx bounds only that.
// Proxies come from the environment, as kubectl's do.
func Connect(ctx context.Context, keys *pki.Keys, servers []string) (*Client, error) {
	return ConnectWith(ctx, keys, servers, nil)
}

// ConnectWith is Connect that reaches a server through its tunnel if it cannot do so directly.
func ConnectWith(ctx context.Context, keys *pki.Keys, servers []string, tunnels Tunnels) (*Client, error) {
	if len(servers) == 0 {
		return nil, errors.New("the cluster has no control plane to ask")
	}
	router, err := newRouter(ctx, dialer{keys, environmentProxy(), tunnels}, servers)
	if err != nil {
		return nil, err
	}
	c := &Client{keys: keys, router: router}
	config := c.Config()
	config.ContentType = runtime.ContentTypeProtobuf
	if c.api, err = kubernetes.NewForConfig(config); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Config is for other clients, which then fail over with this one and stop with it. Its Host is only a name.
func (c *Client) Config() *rest.Config {
	return &rest.Config{Host: "https://" + pki.ServerName, Transport: c.router, UserAgent: "kk", QPS: -1}
}

// Server is the HOST:PORT now in use.
func (c *Client) Server() string { return c.router.link().server }

// Close ends every request, watch and port-forward.
func (c *Client) Close() { c.router.close() }
