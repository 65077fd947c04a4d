package lease

import (
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kk.dev/kk/internal/kube/kubetest"
	consts "kk.dev/kk/pkg/const"
)

var meta = metav1.ObjectMeta{Namespace: "default", Name: "run"}

func TestOneOfManyGetsTheLease(t *testing.T) {
	_, c := kubetest.Start(t)
	for epoch := int32(1); epoch <= 3; epoch++ {
		var (
			racing sync.WaitGroup
			leases [6]*Lease
			errs   [6]error
		)
		for i := range leases {
			racing.Go(func() { leases[i], errs[i] = Acquire(t.Context(), c, meta, 0) })
		}
		racing.Wait()
		var won []*Lease
		for i, l := range leases {
			if l != nil {
				won = append(won, l)
			} else {
				require.ErrorAs(t, errs[i], new(*HeldError))
			}
		}
		require.Len(t, won, 1)
		require.Equal(t, epoch, won[0].Epoch)
		require.ErrorContains(t, Check(t.Context(), c, meta), won[0].Holder)
		require.NoError(t, won[0].Release(t.Context()))
		require.NoError(t, Check(t.Context(), c, meta))
	}
}

func TestALeaseThatRanOutIsTakenAndItsHolderLearnsOfIt(t *testing.T) {
	_, c := kubetest.Start(t)
	sleeper, err := Acquire(t.Context(), c, meta, 0)
	require.NoError(t, err)
	sleeper.object.Spec.RenewTime = new(metav1.NewMicroTime(time.Now().Add(-2 * Duration)))
	require.NoError(t, c.Update(t.Context(), sleeper.object))

	next, err := Acquire(t.Context(), c, meta, 0)
	require.NoError(t, err)
	require.Equal(t, int32(2), next.Epoch)
	require.ErrorIs(t, sleeper.Keep(t.Context(), time.Millisecond), ErrLost)
	require.NoError(t, sleeper.Release(t.Context()))
	require.ErrorContains(t, Check(t.Context(), c, meta), next.Holder)
}

func TestEpochsRiseEvenIfTheLeaseIsDeleted(t *testing.T) {
	_, c := kubetest.Start(t)
	first, err := Acquire(t.Context(), c, meta, 4)
	require.NoError(t, err)
	require.NoError(t, c.Delete(t.Context(), first.object))
	require.ErrorIs(t, first.Keep(t.Context(), time.Millisecond), ErrLost)
	second, err := Acquire(t.Context(), c, meta, first.Epoch)
	require.NoError(t, err)
	require.Equal(t, int32(6), second.Epoch)
}

func TestTheLeaseOfADeadProcessIsTakenAtOnce(t *testing.T) {
	_, c := kubetest.Start(t)
	other := exec.CommandContext(t.Context(), "sleep", "600")
	require.NoError(t, other.Start())
	process := identify(other.Process.Pid)
	held, err := Acquire(t.Context(), c, meta, 0)
	require.NoError(t, err)
	held.object.Annotations[consts.ProcessAnnotation], held.object.Spec.LeaseDurationSeconds = process, new(int32(3600))
	require.NoError(t, c.Update(t.Context(), held.object))
	require.Error(t, Check(t.Context(), c, meta))

	require.NoError(t, other.Process.Kill())
	require.Eventually(t, func() bool { return provablyDead(process) }, time.Minute, time.Millisecond, "a zombie is dead")
	require.Error(t, other.Wait())
	_, err = Acquire(t.Context(), c, meta, 0)
	require.NoError(t, err)
	require.False(t, provablyDead("another-machine"+process[strings.Index(process, " "):]))
}

func TestAReusedPidIsAnotherProcess(t *testing.T) {
	self := identify(os.Getpid())
	require.False(t, provablyDead(self))
	require.True(t, provablyDead(self+"1"))
	require.False(t, provablyDead(""))
}
