package main

import (
	"errors"
	"os"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/types"

	"kk.dev/kk/internal/kube"
)

func init() { commands = append(commands, newKubeconfig) }

func newKubeconfig(a *app) *cobra.Command {
	var (
		server   string
		validity time.Duration
	)
	cmd := &cobra.Command{
		Use:   "kubeconfig [NAME]",
		Short: "Print an administrator's kubeconfig for a cluster",
		Long: "Print a kubeconfig with a new administrator's certificate. It names the cluster's load balancer,\n" +
			"or else a control plane that answers now; run it again if that one goes. NAME is optional if there is one cluster.",
		Example: "  kk kubeconfig prod >prod.kubeconfig\n  kk kubeconfig prod --server api.example.com:6443 --valid-for 8h",
		Args: usage(func(cmd *cobra.Command, args []string) error {
			if validity <= 0 {
				return errors.New("--valid-for must be above zero")
			}
			return cobra.MaximumNArgs(1)(cmd, args)
		}),
		ValidArgsFunction: func(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
			return a.completeObject(cmd, []string{kube.Clusters.Plural}, "")
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			client, err := a.clusters(ctx)
			if err != nil {
				return err
			}
			key := types.NamespacedName{Name: append(args, "")[0]}
			if key.Namespace, err = a.currentNamespace(ctx); err != nil {
				return err
			}
			text, err := client.Kubeconfig(ctx, key, server, validity)
			if err == nil {
				_, err = os.Stdout.Write(text)
			}
			return err
		},
	}
	cmd.Flags().StringVar(&server, "server", "", "the `HOST:PORT` to name, such as a tunnel's or a load balancer's")
	cmd.Flags().DurationVar(&validity, "valid-for", 365*24*time.Hour, "how long the certificate lasts; it cannot be revoked")
	return cmd
}
