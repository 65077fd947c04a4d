package workload

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
)

func TestCrowdedPod(t *testing.T) {
	pod := func(name, node string, ready bool) (p corev1.Pod) {
		p.Name, p.Spec.NodeName, p.Status.ContainerStatuses = name, node, []corev1.ContainerStatus{{Ready: ready}}
		p.Spec.Tolerations = []corev1.Toleration{{Key: "tolerated", Effect: corev1.TaintEffectNoSchedule}}
		return p
	}
	nodes := func(taints ...string) []corev1.Node {
		all := make([]corev1.Node, 2)
		all[0].Name, all[1].Name = "n1", "n2"
		for _, key := range taints {
			all[1].Spec.Taints = append(all[1].Spec.Taints, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule})
		}
		return all
	}
	together := func() []corev1.Pod { return []corev1.Pod{pod("a", "n1", true), pod("b", "n1", false)} }
	require.Equal(t, "b", crowdedPod(together(), nodes()))
	require.Equal(t, "b", crowdedPod(together(), nodes("tolerated")))
	require.Empty(t, crowdedPod(together(), nodes(corev1.TaintNodeNotReady)))
	require.Empty(t, crowdedPod(together(), nodes()[:1]))
	require.Empty(t, crowdedPod(together()[:1], nodes()))
	require.Empty(t, crowdedPod([]corev1.Pod{pod("a", "n1", true), pod("b", "n2", true)}, nodes()))
}
