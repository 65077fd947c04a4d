// Package survey observes a cluster's hosts and API, and has the planner decide. It changes nothing.
package survey

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"kk.dev/kk/internal/addon"
	"kk.dev/kk/internal/childrun"
	"kk.dev/kk/internal/cluster/clusterspec"
	"kk.dev/kk/internal/cluster/facts"
	"kk.dev/kk/internal/cluster/nodeconfig"
	"kk.dev/kk/internal/cluster/pki"
	"kk.dev/kk/internal/cluster/planner"
	"kk.dev/kk/internal/cluster/records"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

// Request says what to survey.
type Request struct {
	// Cluster holds the spec that is wanted. It has no UID if it is not stored.
	Cluster *v1alpha1.KKCluster
	// Owner owns the Pipelines.
	Owner                   client.Object
	Delete, SkipUnreachable bool
	// HostKeys replace the pinned ones, by host. AcceptHostKeys names hosts whose key may have changed.
	HostKeys       map[string][]string
	AcceptHostKeys []string
	// Waited is true if an earlier survey has given the cluster its time to start.
	Waited bool
	// Waiting is told why the survey takes longer.
	Waiting func(why string)
}

// Survey is what was seen, and what follows from it.
type Survey struct {
	*Wanted
	Machines []v1alpha1.KKMachine
	// Targets are the spec's hosts, then those that only Machines name, each with the keys to pin.
	Targets []childrun.Target
	Hosts   map[string]*facts.Host
	// Cluster is nil if the API was not asked.
	Cluster *facts.Cluster
	// Keys are those of Plan.ID, from the store or a control plane. They are nil if there are none to be had.
	Keys   *pki.Keys
	Addons []*addon.Addon
	Plan   planner.Plan
	// Pipeline names the observation if it is kept, which is when it failed on some host.
	Pipeline string
}

// surveyor holds what stays the same from one look to the next.
type surveyor struct {
	Access
	Request
	wanted   *Wanted
	machines []v1alpha1.KKMachine
	targets  []childrun.Target
	stored   *pki.Keys
	addons   func() ([]*addon.Addon, error)
	// kept names the Pipeline of the last look, if that failed.
	kept string
}

// Survey waits a while for a cluster that is still starting. What is wrong with hosts is in the Plan, and is no error.
func (a Access) Survey(ctx context.Context, request Request) (*Survey, error) {
	s := &surveyor{Access: a, Request: request}
	if err := s.load(ctx); err != nil {
		return nil, err
	}
	s.Tunnels.Use(s.Cluster.Namespace, s.targets)
	seen, err := s.look(ctx)
	for began := time.Now(); err == nil && !s.Delete && !s.Waited; seen, err = s.look(ctx) {
		left := seen.patience() - time.Since(began)
		if left <= 0 {
			break
		}
		s.Waiting("control planes are up, but the cluster does not answer yet; waiting for it")
		if err := s.awaitAPI(ctx, seen.Keys, left); err != nil {
			return nil, err
		}
	}
	return seen, err
}

func (s *surveyor) load(ctx context.Context) (err error) {
	if s.Delete {
		// A lost blob or registry password must not keep hosts from being reset.
		s.wanted = &Wanted{Name: s.Cluster.Name, Spec: clusterspec.ResolveForDeletion(&s.Cluster.Spec)}
	} else if s.wanted, err = s.Load(ctx, s.Cluster); err != nil {
		return err
	}
	if s.Cluster.UID != "" {
		if s.machines, err = records.Machines(ctx, s.API, s.Cluster); err != nil {
			return err
		}
		if s.stored, err = records.KeysOf(ctx, s.API, s.Cluster); err != nil && !errors.Is(err, records.ErrNoKeys) {
			return err
		}
	}
	s.addons = sync.OnceValues(func() ([]*addon.Addon, error) {
		if w := s.wanted; w.Artifacts != nil {
			return addon.Load(w.Spec, w.Artifacts, s.Blobs, w.secrets)
		}
		return nil, nil
	})
	// Charts are rendered while the hosts are read.
	go func() { _, _ = s.addons() }()
	return s.aim()
}

func (s *surveyor) look(ctx context.Context) (*Survey, error) {
	in := planner.Input{
		Name: s.Cluster.Name, Spec: s.wanted.Spec, Machines: s.machines, Artifacts: s.wanted.Artifacts,
		Delete: s.Delete, SkipUnreachable: s.SkipUnreachable,
	}
	if s.stored != nil {
		in.ID = s.stored.ID()
	}
	early, stop := s.askEarly(ctx)
	defer stop()
	keys, err := s.observe(ctx, &in)
	if err != nil {
		return nil, err
	}
	targets := s.pinned(in.Hosts)
	answered := slices.DeleteFunc(slices.Clone(targets), func(t childrun.Target) bool { return in.Hosts[t.Name].Unreachable != "" })
	if s.Tunnels.Use(s.Cluster.Namespace, answered) {
		// The early question lacked a tunnel that there is now.
		early = nil
	}
	s.probe(ctx, in.Hosts)
	addons, err := s.addons()
	if err != nil {
		return nil, err
	}
	for _, a := range addons {
		in.Addons = append(in.Addons, planner.Addon{Name: a.Name, Revision: a.Revision, Network: a.Network})
	}
	if in.Configs, err = s.configure(in.Hosts); err != nil {
		return nil, err
	}

	plan := s.decide(ctx, &in, keys, early)
	for _, a := range addons {
		for _, warning := range a.Warnings() {
			// Once it is installed, there is no need to say so at each apply.
			if slices.ContainsFunc(plan.Steps, func(step planner.Step) bool { return step.Addon == a.Name }) {
				plan.Problems = append(plan.Problems, v1alpha1.Problem{Reason: "Addon", Message: warning, Warning: true})
			}
		}
	}
	if keys != nil && keys.ID() != plan.ID {
		keys = nil
	}
	return &Survey{
		Wanted: s.wanted, Machines: s.machines, Targets: targets, Hosts: in.Hosts,
		Cluster: in.Cluster, Keys: keys, Addons: addons, Plan: plan, Pipeline: s.kept,
	}, ctx.Err()
}

// decide asks the API, if there is one to ask, and makes the plan.
func (s *surveyor) decide(ctx context.Context, in *planner.Input, keys *pki.Keys, early <-chan *facts.Cluster) planner.Plan {
	if keys == nil {
		return planner.Make(*in)
	}
	if keys == s.stored && early != nil {
		// The early answer is older than the hosts', so a join that ended in between would look
		// like damage. It is good only for finding that there is nothing to do.
		in.Cluster = <-early
		if plan := planner.Make(*in); s.Delete || len(plan.Steps) == 0 && !plan.Refused() {
			return plan
		}
	}
	in.Cluster = s.ask(ctx, keys)
	return planner.Make(*in)
}

func (s *surveyor) configure(hosts map[string]*facts.Host) (map[string]*nodeconfig.Config, error) {
	configs := map[string]*nodeconfig.Config{}
	for _, host := range s.wanted.Spec.Hosts {
		seen := hosts[host.Name]
		if s.Delete || seen.Unreachable != "" || !s.wanted.suits(seen.Arch) {
			continue
		}
		config, err := nodeconfig.For(s.wanted.Node(host, seen.HostInfo))
		if err != nil {
			return nil, fmt.Errorf("host %s: %w", host.Name, err)
		}
		configs[host.Name] = config
	}
	return configs, nil
}

// Joined reports whether a host answered, and records that it is a node of this cluster.
func (s *Survey) Joined(host string) bool {
	record := s.Hosts[host].Record
	return record != nil && record.ClusterID == s.Plan.ID && record.Stage == facts.Joined
}
