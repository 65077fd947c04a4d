package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kk.dev/kk/internal/clusters"
	"kk.dev/kk/internal/install"
	"kk.dev/kk/internal/move"
	"kk.dev/kk/pkg/apis/v1alpha1"
	consts "kk.dev/kk/pkg/const"
)

func init() { commands = append(commands, newMove) }

type moveFlags struct {
	applyFlags
	back, skipUnreachable bool
}

func newMove(a *app) *cobra.Command {
	var flags moveFlags
	cmd := &cobra.Command{
		Use:   "move [CLUSTER] --kubeconfig FILE",
		Short: "Hand a cluster to a controller manager, or take it back",
		Long: "Hand a cluster, with its Secrets, pinned host keys, MachineConfigs and Schedules of Operations, from this machine's store\n" +
			"to the controller manager that `kk install` put in a cluster: itself, or another. Its SSH key is copied there. --back does the opposite.\n" +
			"A move that was cut off is finished by the same command, and undone by the opposite one.\n\n" +
			"--take-over brings a cluster back whose manager is broken. If its API is down too, give its file in place of --kubeconfig.",
		Example: "  kk move prod --kubeconfig prod.kubeconfig\n  kk move prod --kubeconfig prod.kubeconfig --back\n" +
			"  kk move --take-over -f cluster.yaml --bundle site.tar",
		Args: usage(func(cmd *cobra.Command, args []string) error {
			return flags.check(cmd, args, a.inCluster())
		}),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(flags.files) > 0 {
				return a.apply(cmd.Context(), &flags.applyFlags)
			}
			return a.move(cmd.Context(), &flags, append(args, "")[0])
		},
	}
	flags.add(cmd.Flags())
	cmd.Flags().BoolVar(&flags.back, "back", false, "move from the cluster to this machine's store")
	cmd.Flags().BoolVar(&flags.skipUnreachable, "skip-unreachable", false, "move although some hosts do not answer; they are handed over when they return")
	cmd.Flags().BoolVarP(&flags.yes, "yes", "y", false, "also make the changes that the cluster still needs, without asking")
	return cmd
}

func (f *moveFlags) check(cmd *cobra.Command, args []string, remote bool) error {
	switch {
	case len(f.files) > 0 && (!f.takeOver || remote):
		return errors.New("-f goes with --take-over, and takes the place of --kubeconfig")
	case len(f.files) > 0:
		return f.clusterFlags.check(cmd, args)
	case len(args) > 1:
		return errors.New("move one cluster at a time")
	case !remote && f.takeOver:
		return errors.New("give the cluster's file with -f, or --kubeconfig if its API still answers")
	case !remote:
		return errors.New("name the cluster that has the controller manager, with --kubeconfig or --context")
	case len(f.bundles) > 0 || f.mirrored():
		return errors.New("a move takes what the cluster was made from; bundles and mirrors go only with -f")
	}
	return nil
}

func (a *app) move(ctx context.Context, flags *moveFlags, name string) error {
	ctx, release := untilInterrupted(ctx)
	defer release()
	here := &app{}
	defer func() { _ = here.close() }()
	local, err := here.clusters(ctx)
	if err != nil {
		return err
	}
	remote, err := a.clusters(ctx)
	if err != nil {
		return err
	}
	m := &move.Move{
		From: local, To: remote, Key: client.ObjectKey{Namespace: cmp.Or(a.namespace, consts.DefaultNamespace), Name: name},
		Inward: !flags.back && !flags.takeOver, TakeOver: flags.takeOver,
		Hosts: move.Sessions{Operator: &mover{flags: flags}, SkipUnreachable: flags.skipUnreachable},
	}
	now := "the controller manager's. Change it with kubectl, or with `kk apply --kubeconfig`"
	if !m.Inward {
		m.From, m.To, now = remote, local, "in this machine's store"
	} else if err := checkManager(ctx, remote, m.Key.Namespace); err != nil {
		return err
	}
	if name == "" {
		only, err := m.From.Find(ctx, m.Key)
		if err != nil {
			if only, _ = m.To.Find(ctx, m.Key); only == nil || only.Name == "" {
				return m.Advise(err)
			}
		}
		m.Key.Name = only.Name
	}
	err = m.Run(ctx)
	if unfinished, ok := errors.AsType[*move.UnfinishedError](err); ok {
		at, op := a, unfinished.Operation
		if m.Inward {
			at = here
		}
		return fmt.Errorf("%w\n  To finish it: %s\n  To give it up: %s", err, at.commandFor("operation "+remedyFor(op), op), at.commandFor("operation cancel", op))
	} else if err != nil && !errors.Is(err, move.ErrDone) {
		return err
	}
	if m.Inward && m.Key.Namespace == consts.DefaultNamespace {
		warn("its authorities and SSH key are now Secrets in the namespace default, so whoever may create a Pod or a Pipeline there can read them")
	}
	say("Cluster %s is %s.", m.Key.Name, now)
	return nil
}

// checkManager refuses to leave a cluster where nothing would look after it.
func checkManager(ctx context.Context, remote *clusters.Client, namespace string) error {
	api, err := install.NewClient(remote.Config)
	if err != nil {
		return err
	}
	found, err := install.Find(ctx, api)
	switch {
	case err != nil:
		return err
	case found.Watched != "" && found.Watched != namespace:
		return fmt.Errorf("the controller manager watches only the namespace %q, and the cluster is in %q", found.Watched, namespace)
	case !found.Ready:
		return fmt.Errorf("the controller manager in namespace %q is not ready; `kk install` says why", found.Namespace)
	}
	return nil
}

// mover is the operator's side of a move.
type mover struct {
	flags *moveFlags
	// passwords are asked for once.
	passwords *corev1.Secret
}

func (m *mover) Propose(ctx context.Context, stored *v1alpha1.KKCluster) (clusters.Proposal, *corev1.Secret, error) {
	flags := m.flags.loginFlags
	flags.known = m.passwords
	proposal, passwords, err := flags.proposal(ctx, &clusterFile{Cluster: stored})
	m.passwords = passwords
	return proposal, passwords, err
}

func (m *mover) Review(ctx context.Context, session *clusters.Session) error {
	if err := (&change{Session: session}).plan(ctx, ""); session.Plan != nil && session.Refused() {
		return errors.New("the plan was refused")
	} else if err != nil {
		return err
	}
	if m.flags.yes || !slices.ContainsFunc(session.Plan.Status.Steps, func(s v1alpha1.Step) bool {
		return s.Action != v1alpha1.ActionHandOver && s.Action != v1alpha1.ActionStock
	}) {
		return nil
	}
	return confirm(ctx, fmt.Sprintf("Make these changes to %s? [y/N] ", session.Cluster.Name), "y", "yes")
}

func (*mover) Execute(ctx context.Context, session *clusters.Session) (*v1alpha1.KKCluster, error) {
	return showSteps(ctx, session, "")
}
