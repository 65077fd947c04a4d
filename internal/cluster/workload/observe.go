package workload

import (
	"context"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"kk.dev/kk/internal/cluster/facts"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

const (
	observeTimeout = 20 * time.Second
	// observeRetry is how long Observe goes on asking after a failure, such as an election or a pod that is not shown yet.
	observeRetry = 3 * time.Second
)

// Observe reports the cluster's Nodes and etcd's members. It leaves Addons out.
func (c *Client) Observe(ctx context.Context) *facts.Cluster {
	ctx, cancel := context.WithTimeout(ctx, observeTimeout)
	defer cancel()
	retry, stop := context.WithTimeout(ctx, observeRetry)
	defer stop()

	cluster := &facts.Cluster{}
	var etcd sync.WaitGroup
	etcd.Go(func() {
		members, err := persist(ctx, retry, c.surveyEtcd)
		if err != nil {
			cluster.EtcdUnknown = err.Error()
		}
		for _, m := range members {
			cluster.Members = append(cluster.Members, m.Member)
		}
	})
	nodes, err := persist(ctx, retry, c.nodes)
	if err != nil {
		cancel()
	}
	etcd.Wait()
	if err != nil {
		return &facts.Cluster{Unreachable: err.Error()}
	}
	for _, n := range nodes {
		cluster.Nodes = append(cluster.Nodes, n.facts())
	}
	return cluster
}

// persist starts no new try once retry has ended, but lets the last one finish.
func persist[T any](ctx, retry context.Context, try func(context.Context) (T, error)) (result T, err error) {
	_ = poll(retry, observeRetry, func(context.Context) error {
		result, err = try(ctx)
		return err
	})
	return result, err
}

func (n node) facts() facts.Node {
	seen := facts.Node{
		Name: n.Name, Version: strings.TrimPrefix(n.Status.NodeInfo.KubeletVersion, "v"), Role: v1alpha1.RoleWorker,
		Ready: n.trouble == "", Cordoned: n.Spec.Unschedulable,
	}
	if _, has := n.Labels[controlPlaneRole]; has {
		seen.Role = v1alpha1.RoleControlPlane
	}
	for _, address := range n.Status.Addresses {
		if address.Type == corev1.NodeInternalIP {
			seen.Address = address.Address
			break
		}
	}
	describeLabels(n.Node, &seen)
	return seen
}
