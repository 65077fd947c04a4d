package workload

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestALeaseBearsOutAReadyCondition(t *testing.T) {
	now := time.Now()
	ago := func(seconds time.Duration) time.Time { return now.Add(-seconds * time.Second) }
	lease := func(stamped time.Time) *coordinationv1.Lease {
		return &coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{ManagedFields: []metav1.ManagedFieldsEntry{{Time: &metav1.Time{Time: stamped}}}},
			// The node's clock is ten minutes ahead.
			Spec: coordinationv1.LeaseSpec{RenewTime: &metav1.MicroTime{Time: stamped.Add(10 * time.Minute)}},
		}
	}
	assert.Empty(t, leaseTrouble(lease(ago(21)), ago(100), now))
	assert.Empty(t, leaseTrouble(lease(ago(1)), ago(-100), now), "the server's clock was set back")
	assert.Contains(t, leaseTrouble(lease(ago(30)), ago(100), now), "silent for 30s")
	assert.Contains(t, leaseTrouble(lease(ago(12)), ago(5), now), "silent since the API server started")
	assert.Contains(t, leaseTrouble(nil, ago(5), now), "holds no lease")
}

func TestTextFromTheClusterStaysText(t *testing.T) {
	assert.Equal(t, "is not Ready: no [2J network, DiskPressure", conditionTrouble(&corev1.Node{Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{
		{Type: corev1.NodeMemoryPressure, Status: corev1.ConditionFalse},
		{Type: corev1.NodeDiskPressure, Status: corev1.ConditionTrue},
		{Type: corev1.NodeReady, Status: corev1.ConditionFalse, Message: "no\x1b[2J\r\nnetwork"},
	}}}))
}

func TestAWaitTellsWhatWasWrongBeforeItWasCutShort(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	tries := 0
	err := poll(ctx, time.Hour, func(ctx context.Context) error {
		if tries++; tries == 1 {
			return errors.New("n1 is not Ready")
		}
		cancel()
		return ctx.Err()
	})
	assert.EqualError(t, err, "interrupted: n1 is not Ready")
	assert.ErrorIs(t, err, context.Canceled)
}
