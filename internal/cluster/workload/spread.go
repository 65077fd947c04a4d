package workload

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// SpreadDNS has one CoreDNS pod made anew if all are on one node, and another could take it.
// The first node to be Ready gets them all, and its death would stop DNS for minutes.
func (c *Client) SpreadDNS(ctx context.Context) error {
	err := poll(ctx, waitTimeout, func(ctx context.Context) error {
		pods, err := c.api.CoreV1().Pods(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{LabelSelector: "k8s-app=" + dnsService})
		if err != nil {
			return err
		}
		nodes, err := c.api.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		if name := crowdedPod(pods.Items, nodes.Items); name != "" {
			return client.IgnoreNotFound(c.api.CoreV1().Pods(metav1.NamespaceSystem).Delete(ctx, name, metav1.DeleteOptions{}))
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("spreading CoreDNS over the nodes: %w", err)
	}
	return nil
}

// crowdedPod names the pod to move, if there is one. It is never the only one that is ready.
func crowdedPod(pods []corev1.Pod, nodes []corev1.Node) string {
	pods = slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
	if len(pods) < 2 || slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return pod.Spec.NodeName != pods[0].Spec.NodeName }) {
		return ""
	}
	hasRoom := func(node corev1.Node) bool {
		return node.Name != pods[0].Spec.NodeName && !slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool {
			return taint.Effect != corev1.TaintEffectPreferNoSchedule &&
				!slices.ContainsFunc(pods[0].Spec.Tolerations, func(t corev1.Toleration) bool { return t.Key == taint.Key && t.Effect == taint.Effect })
		})
	}
	if !slices.ContainsFunc(nodes, hasRoom) {
		return ""
	}
	starting := slices.IndexFunc(pods, func(pod corev1.Pod) bool {
		return !slices.ContainsFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return s.Ready })
	})
	return pods[max(starting, 0)].Name
}
