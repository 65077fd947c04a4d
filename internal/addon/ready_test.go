package addon

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

func liveObject(t *testing.T, version, kind, rest string) object {
	objects, _, err := parse("f", []byte("{apiVersion: "+version+", kind: "+kind+
		", metadata: {name: a, uid: u, generation: 2, annotations: {deprecated.daemonset.template.generation: '2'}}, "+rest+"}"))
	require.NoError(t, err)
	return objects[0]
}

func TestReadiness(t *testing.T) {
	const unseen, seen = "its controller has not seen it yet", "status: {observedGeneration: 2, "
	for _, test := range []struct {
		version, kind, rest, reason string
		failed                      bool
	}{
		{"apps/v1", "Deployment", "spec: {replicas: 1}, status: {observedGeneration: 1, updatedReplicas: 1, availableReplicas: 1}", unseen, false},
		{"apps/v1", "Deployment", "spec: {replicas: 1}, " + seen + "replicas: 2, updatedReplicas: 1, availableReplicas: 1}", "1 of its pods are still the old ones", false},
		{"apps/v1", "Deployment", "spec: {replicas: 1}, " + seen + "replicas: 1, availableReplicas: 1}", "0 of 1 pods are up to date", false},
		{"apps/v1", "Deployment", "spec: {replicas: 2}, " + seen + "replicas: 2, updatedReplicas: 2, availableReplicas: 1}", "1 of 2 pods are ready", false},
		{"apps/v1", "Deployment", "spec: {replicas: 1}, " + seen + "conditions: [{type: ReplicaFailure, status: 'True', message: quota}]}", "ReplicaFailure is True: quota", false},
		{"apps/v1", "Deployment", "spec: {replicas: 0}, " + seen + "}", "", false},
		{"apps/v1", "Deployment", "spec: {replicas: 1, paused: true}, " + seen + "}", "", false},
		{"apps/v1", "StatefulSet", "spec: {replicas: 3}, " + seen + "readyReplicas: 3, updatedReplicas: 1}", "1 of 3 pods are up to date", false},
		{"apps/v1", "StatefulSet", "spec: {replicas: 3, updateStrategy: {rollingUpdate: {partition: 2}}}, " + seen + "readyReplicas: 3, updatedReplicas: 1}", "", false},
		{"apps/v1", "StatefulSet", "spec: {replicas: 3, updateStrategy: {type: OnDelete}}, " + seen + "readyReplicas: 3}", "", false},
		{"apps/v1", "DaemonSet", "status: {desiredNumberScheduled: 0}", unseen, false},
		{"apps/v1", "DaemonSet", seen + "desiredNumberScheduled: 2, updatedNumberScheduled: 2, numberReady: 1}", "1 of 2 pods are ready", false},
		{"batch/v1", "Job", "status: {active: 1}", "it has not finished", false},
		{"batch/v1", "Job", "spec: {suspend: true}", "", false},
		{"batch/v1", "Job", "status: {conditions: [{type: Failed, status: 'True', reason: DeadlineExceeded}]}", "Failed is True: DeadlineExceeded", true},
		{"v1", "Pod", "status: {phase: Running}", "it is not ready", false},
		{"v1", "Pod", "status: {phase: Succeeded, conditions: [{type: Ready, status: 'False'}]}", "", false},
		{"v1", "Pod", "status: {phase: Failed}", "it failed", true},
		{"v1", "PersistentVolumeClaim", "status: {phase: Pending}", "", false},
		{"apiextensions.k8s.io/v1", "CustomResourceDefinition", "status: {}", "it is not served yet", false},
		{"apiextensions.k8s.io/v1", "CustomResourceDefinition", "status: {conditions: [{type: NamesAccepted, status: 'False'}]}", "NamesAccepted is False", true},
		{"apiregistration.k8s.io/v1", "APIService", "status: {conditions: [{type: Available, status: 'False', reason: MissingEndpoints}]}", "Available is False: MissingEndpoints", false},
		{"x.example/v1", "Deployment", "status: {conditions: [{type: Ready, status: 'True'}]}", "", false},
		{"x.example/v1", "Widget", "status: {observedGeneration: 1}", unseen, false},
		{"x.example/v1", "Widget", "status: {conditions: [{type: Ready, status: 'True', observedGeneration: 1}]}", unseen, false},
		{"x.example/v1", "Widget", "status: {conditions: [{type: Stalled, status: 'True', message: \"a\\nb\"}]}", "Stalled is True: a b", false},
		{"x.example/v1", "Widget", "status: fine", "", false},
	} {
		o := liveObject(t, test.version, test.kind, test.rest)
		require.Equal(t, state{test.reason, test.failed}, ownState(o.ref(""), o.Unstructured), "%s %s", test.kind, test.rest)
	}
}

func TestADaemonSetIsJudgedOnTheNodesThatAreUp(t *testing.T) {
	set := liveObject(t, "apps/v1", "DaemonSet", "status: {desiredNumberScheduled: 2, currentNumberScheduled: 2}")
	on := func(node, generation string, ready corev1.ConditionStatus) corev1.Pod {
		return corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"pod-template-generation": generation},
				OwnerReferences: []metav1.OwnerReference{{UID: "u", Controller: ptr.To(true)}}},
			Spec:   corev1.PodSpec{NodeName: node},
			Status: corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: ready}}},
		}
	}
	reason := func(pods ...corev1.Pod) string {
		return daemonStateWithout([]string{"down"}, set.Unstructured, append(pods, on("down", "1", "False"))).reason
	}
	require.Empty(t, reason(on("up", "2", "True")))
	require.Equal(t, "1 of 2 pods have been made", reason(corev1.Pod{}))
	require.Equal(t, "0 of 1 pods are ready on the nodes that are up", reason(on("up", "2", "False")))
	require.Contains(t, reason(on("up", "1", "True")), "held up by those that are down (down)")
}
