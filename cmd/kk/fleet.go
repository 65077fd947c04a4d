package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kk.dev/kk/internal/fleet/hub"
	"kk.dev/kk/internal/fleet/overview"
	"kk.dev/kk/internal/fleet/site"
	"kk.dev/kk/internal/kube"
	"kk.dev/kk/internal/suggest"
	"kk.dev/kk/pkg/apis/v1alpha1"
	"kk.dev/kk/pkg/proxy"
)

func init() { commands = append(commands, newFleet) }

func newFleet(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "fleet",
		Short: "Deliver manifests to many clusters, over a link or by carried file",
		Long: "The hub is the embedded API, or the cluster that --kubeconfig names. Each of its namespaces is one set of clusters.\n" +
			"`kk apply` of a Placement says what they get.",
		Example: "  kk fleet join edge-1 --member-kubeconfig edge-1.conf --label ring=canary\n  kk apply -f placement.yaml\n" +
			"  kk fleet sync --member-kubeconfig edge-1.conf --wait 5m\n  kk fleet status",
		Args: usage(subcommand),
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(newFleetJoin(a), newFleetLeave(a), newFleetCard(), newFleetStatus(a), newFleetSync(a), newFleetExport(a), newFleetImport(a), newFleetAgent(a))
	cmd.AddCommand(newFleetSteering(a)...)
	return cmd
}

// fleetSet is the set of clusters that the global flags name.
type fleetSet struct {
	*hub.Hub
	name       string
	commandFor overview.CommandFor
}

func (a *app) fleetSet(ctx context.Context) (fleetSet, error) {
	c, key, err := a.connectTo(ctx, nil)
	if err != nil {
		return fleetSet{}, err
	}
	return fleetSet{hub.Direct(c.API), key.Namespace, a.commandFor}, nil
}

func (s fleetSet) key(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: s.name, Name: name}
}

func (s fleetSet) settle(ctx context.Context) error { return kube.Explain(s.Settle(ctx, s.name)) }

func (s fleetSet) members(ctx context.Context) ([]v1alpha1.Member, error) {
	var all v1alpha1.MemberList
	err := s.API.List(ctx, &all, client.InNamespace(s.name))
	return all.Items, kube.Explain(err)
}

func (s fleetSet) member(ctx context.Context, name string) (*v1alpha1.Member, error) {
	all, err := s.members(ctx)
	var names []string
	for i := range all {
		if names = append(names, all[i].Name); all[i].Name == name {
			return &all[i], nil
		}
	}
	return nil, cmp.Or(err, fmt.Errorf("there is no member %q in the set %s%s", name, s.name, suggest.Hint(name, names)))
}

func addMemberFlag(flags *pflag.FlagSet, kubeconfig *string) {
	flags.StringVar(kubeconfig, "member-kubeconfig", "", "reach the member, as an administrator, by the current context of this `FILE`")
}

// openSite returns nil for no kubeconfig.
func openSite(ctx context.Context, kubeconfig string) (*site.Site, error) {
	if kubeconfig == "" {
		return nil, nil
	}
	connection, err := proxy.Connect(ctx, proxy.Options{Kubeconfig: kubeconfig})
	if err != nil {
		return nil, err
	}
	return site.Open(ctx, connection.Config)
}
