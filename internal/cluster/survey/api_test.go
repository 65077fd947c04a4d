package survey

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"kk.dev/kk/internal/childrun"
	"kk.dev/kk/internal/cluster/facts"
	"kk.dev/kk/internal/cluster/pki"
	"kk.dev/kk/internal/cluster/planner"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

func TestADeadAPIIsWaitedForOnlyIfThatCanHelp(t *testing.T) {
	record := &facts.Record{ClusterID: "id", Stage: facts.Joined}
	kinds := map[string]*facts.Host{
		"up":      {Record: record, EtcdData: true},
		"stopped": {Record: record, EtcdData: true, Stopped: []string{"kubelet"}},
		"off":     {Unreachable: "no route to host"},
		"locked":  {Unreachable: "wrong password", Refused: true},
		"wiped":   {},
		"new":     {},
	}
	for _, c := range []struct {
		controlPlanes string
		refused       bool
		want          time.Duration
	}{
		{"up", false, startPatience},
		{"up up off", false, startPatience},
		{"up new new", true, startPatience},
		{"up locked off", true, startPatience},
		{"up off off", false, 0},
		{"up off off new new", true, 0},
		{"up wiped wiped", true, 0},
		{"off", false, 0},
		{"stopped", false, 0},
		{"stopped", true, unitPatience},
	} {
		s := &Survey{Cluster: &facts.Cluster{Unreachable: "refused"}, Keys: &pki.Keys{}, Plan: planner.Plan{ID: "id"}, Hosts: map[string]*facts.Host{}}
		s.Plan.Problems = []v1alpha1.Problem{{Warning: !c.refused}}
		for i, kind := range strings.Fields(c.controlPlanes) {
			host := v1alpha1.ClusterHost{Name: "abcde"[i : i+1], Role: v1alpha1.RoleControlPlane}
			s.Targets, s.Hosts[host.Name] = append(s.Targets, childrun.Target{ClusterHost: host}), kinds[kind]
			if kind != "new" {
				s.Machines = append(s.Machines, v1alpha1.KKMachine{Spec: v1alpha1.KKMachineSpec{Host: host}, Status: v1alpha1.KKMachineStatus{Joined: true}})
			}
		}
		assert.Equal(t, c.want, s.patience(), "%+v", c)
	}
}
