package survey

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"kk.dev/kk/internal/childrun"
	"kk.dev/kk/internal/cluster/clusterspec"
	"kk.dev/kk/internal/cluster/facts"
	"kk.dev/kk/internal/cluster/hostwork"
	"kk.dev/kk/internal/cluster/pki"
	"kk.dev/kk/internal/cluster/planner"
	"kk.dev/kk/internal/suggest"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

// ErrNoSuchHost is a mistake of the caller's, unlike a host that does not answer.
var ErrNoSuchHost = errors.New("the cluster has no such host")

// Aim lists the hosts to observe. A pinned key belongs to an address, so a host keeps it under a new name.
func Aim(spec *v1alpha1.KKClusterSpec, machines []v1alpha1.KKMachine, agreedKeys map[string][]string, acceptKeys []string) (targets []childrun.Target, _ error) {
	hosts, listed := slices.Clone(spec.Hosts), map[string]bool{}
	for _, host := range hosts {
		listed[host.Name] = true
	}
	pins := map[string][]string{}
	for _, machine := range machines {
		host := machine.Spec.Host
		if len(machine.Spec.HostKeys) > 0 && (listed[host.Name] || pins[host.Address] == nil) {
			pins[host.Address] = machine.Spec.HostKeys
		}
		if !listed[host.Name] {
			host.SSH = filled(host.SSH, spec.SSH)
			hosts = append(hosts, host)
		}
	}
	var names []string
	for _, host := range hosts {
		target := childrun.Target{ClusterHost: host, HostKeys: pins[host.Address]}
		if agreed := agreedKeys[host.Name]; len(agreed) > 0 {
			target.HostKeys = agreed
		}
		targets, names = append(targets, target), append(names, host.Name)
	}
	for _, name := range acceptKeys {
		i := slices.Index(names, clusterspec.NodeName(name))
		if i < 0 {
			return nil, fmt.Errorf("cannot accept a new key of %q, since %w%s", name, ErrNoSuchHost, suggest.Hint(name, names))
		}
		targets[i].AcceptHostKey = true
	}
	return targets, nil
}

// filled gives a host that has left the spec the cluster's present credentials, where it has none of its own.
func filled(own, cluster v1alpha1.SSH) v1alpha1.SSH {
	if own.PrivateKeyFile == "" && own.PrivateKeyRef == nil {
		own.PrivateKeyFile, own.PrivateKeyRef = cluster.PrivateKeyFile, cluster.PrivateKeyRef
	}
	own.PasswordRef = cmp.Or(own.PasswordRef, cluster.PasswordRef)
	own.BecomePasswordRef = cmp.Or(own.BecomePasswordRef, cluster.BecomePasswordRef)
	return own
}

// pinned returns the targets with the keys that they showed.
func (s *surveyor) pinned(hosts map[string]*facts.Host) []childrun.Target {
	targets := slices.Clone(s.targets)
	for i := range targets {
		target, seen := &targets[i], hosts[targets[i].Name]
		if (len(target.HostKeys) == 0 || target.AcceptHostKey) && len(seen.HostKeys) > 0 && !seen.KeyChanged {
			target.HostKeys = seen.HostKeys
		}
		target.AcceptHostKey = false
	}
	return targets
}

// observe sets in.Hosts, and returns the store's keys, or else those of the cluster that the hosts name, if they can be had.
func (s *surveyor) observe(ctx context.Context, in *planner.Input) (keys *pki.Keys, err error) {
	if in.Hosts, err = s.readHosts(ctx, s.stored == nil); err != nil {
		return nil, err
	}
	// Even where the hosts show no cluster, the API may show the stored one.
	if s.stored != nil {
		return s.stored, nil
	}
	id := planner.Identify(*in)
	for _, target := range s.targets {
		if files := in.Hosts[target.Name].Keys; files != nil {
			if keys, err := pki.FromFiles(files); err == nil && keys.ID() == id {
				return keys, nil
			}
		}
	}
	return nil, nil
}

// Read observes some of a stored cluster's hosts, and decides nothing.
func (a Access) Read(ctx context.Context, cluster *v1alpha1.KKCluster, targets []childrun.Target) (map[string]*facts.Host, error) {
	s := &surveyor{Access: a, Request: Request{Cluster: cluster, Owner: cluster}, targets: targets}
	return s.readHosts(ctx, false)
}

// readHosts keeps its Pipeline only if that failed, for its log, and only until the next look.
func (s *surveyor) readHosts(ctx context.Context, withKeys bool) (map[string]*facts.Host, error) {
	childrun.Discard(ctx, s.API, s.Cluster.Namespace, s.kept)
	result, err := s.Hosts.Run(ctx, childrun.Request{
		Owner: s.Owner, Cluster: s.Cluster.Name, Purpose: "observe", Targets: s.targets, Job: hostwork.Observe(withKeys),
	})
	if err != nil {
		return nil, fmt.Errorf("observing the hosts: %w", err)
	}
	if s.kept = result.Pipeline; result.Succeeded {
		childrun.Discard(ctx, s.API, s.Cluster.Namespace, result.Pipeline)
		s.kept = ""
	}
	return hostwork.Observed(result)
}
