package survey

import (
	"context"
	"slices"
	"time"

	"kk.dev/kk/internal/childrun"
	"kk.dev/kk/internal/clock"
	"kk.dev/kk/internal/cluster/facts"
	"kk.dev/kk/internal/cluster/pki"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

// startPatience is how long control planes that have just booted may take to serve the API.
const startPatience = 2 * time.Minute

const connectPatience = time.Minute

// askEarly asks the API while the hosts are being read, if the store has keys for it.
func (s *surveyor) askEarly(ctx context.Context) (<-chan *facts.Cluster, context.CancelFunc) {
	ctx, stop := context.WithCancel(ctx)
	answer := make(chan *facts.Cluster, 1)
	if s.stored != nil {
		go func() { answer <- s.ask(ctx, s.stored) }()
	}
	return answer, stop
}

// ask tries the control planes that are leaving too, as they may be the only ones that have joined.
func (s *surveyor) ask(ctx context.Context, keys *pki.Keys) *facts.Cluster {
	var hosts []v1alpha1.ClusterHost
	for _, target := range s.targets {
		hosts = append(hosts, target.ClusterHost)
	}
	api, err := s.Connect(ctx, keys, Servers(s.wanted.Spec, hosts))
	if err != nil {
		return &facts.Cluster{Unreachable: err.Error()}
	}
	defer api.Close()
	cluster := api.Observe(ctx)
	if cluster.Unreachable == "" && s.wanted.Artifacts != nil {
		if cluster.Addons, err = api.Addons(ctx); err != nil {
			return &facts.Cluster{Unreachable: err.Error()}
		}
	}
	return cluster
}

// starting reports whether the cluster looks as it does just after a power cut, when time is all that it needs.
func (s *Survey) starting() bool {
	if s.Cluster == nil || s.Keys == nil || s.Cluster.Unreachable == "" && (s.Cluster.EtcdUnknown == "" || !s.Plan.Refused()) {
		return false
	}
	if len(s.Plan.Steps) > 0 {
		// The planner knows what is missing.
		return false
	}
	return slices.ContainsFunc(s.Targets, func(target childrun.Target) bool {
		return target.Role == v1alpha1.RoleControlPlane && s.Joined(target.Name)
	})
}

// awaitAPI returns when the API and etcd answer, or patience ends. Only ctx's end is an error.
func (s *surveyor) awaitAPI(ctx context.Context, keys *pki.Keys) error {
	patient, stop := context.WithTimeout(ctx, startPatience)
	defer stop()
	for pause := 50 * time.Millisecond; clock.Sleep(patient, pause) == nil; pause = min(2*pause, time.Second) {
		if cluster := s.ask(patient, keys); cluster.Unreachable == "" && cluster.EtcdUnknown == "" {
			break
		}
	}
	return ctx.Err()
}

// AwaitConnection is Connect for an API that is known to be there. It rides out the pause that a change of etcd's members causes.
func (a Access) AwaitConnection(ctx context.Context, keys *pki.Keys, servers []string) (Workload, error) {
	patient, stop := context.WithTimeout(ctx, connectPatience)
	defer stop()
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		api, err := a.Connect(ctx, keys, servers)
		if err == nil || clock.Sleep(patient, pause) != nil {
			return api, err
		}
	}
}
