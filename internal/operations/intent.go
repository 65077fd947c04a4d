package operations

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"kk.dev/kk/internal/cluster/clusterspec"
	"kk.dev/kk/internal/cluster/pools"
	"kk.dev/kk/internal/cluster/records"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

// Hosts returns those that a new Operation's selector matches. It fails if the cluster can have no turn now.
func Hosts(cluster *v1alpha1.KKCluster, spec *v1alpha1.OperationSpec) (hosts []string, err error) {
	if cluster.DeletionTimestamp != nil {
		return nil, fmt.Errorf("the cluster %s is being deleted; finish that with `kk delete cluster %[1]s`", cluster.Name)
	}
	if err := records.CheckPause(cluster); err != nil {
		return nil, err
	}
	resolved, err := clusterspec.Resolve(&cluster.Spec)
	if err != nil {
		return nil, err
	}
	selector := labels.Everything()
	if spec.Selector != nil {
		if selector, err = metav1.LabelSelectorAsSelector(spec.Selector); err != nil {
			return nil, err
		}
	}
	var members, known []string
	if spec.Configure != nil {
		members = pools.Hosts(resolved, spec.Configure.Pool)
	}
	for _, host := range resolved.Hosts {
		seen := pools.Labels(host)
		if selector.Matches(seen) && (len(members) == 0 || slices.Contains(members, host.Name)) {
			hosts = append(hosts, host.Name)
		}
		if len(known) < 3 {
			known = append(known, fmt.Sprintf("\n  %s has %s", host.Name, seen))
		}
	}
	if len(hosts) == 0 {
		return nil, fmt.Errorf("no host of the cluster %s matches the selector %s. For example:%s", cluster.Name, selector, strings.Join(known, ""))
	}
	return hosts, nil
}

// Intent says what an Operation will do, as the start of a sentence that ends with its hosts.
func Intent(spec *v1alpha1.OperationSpec) string {
	switch spec.Type {
	case v1alpha1.OperationReboot:
		return "Drain and reboot"
	case v1alpha1.OperationRenewCertificates:
		return "Renew the certificates of"
	case v1alpha1.OperationCustom:
		stage := spec.Stages[0]
		text := "Run " + stage.Name
		if needs := Disruption(Turn{Turn: v1alpha1.Turn{Drain: stage.Drain, Reboot: stage.Reboot}}); needs != "" {
			text += " (" + needs + ")"
		}
		return text + " on" + map[v1alpha1.Pick]string{v1alpha1.PickFirst: " the first of", v1alpha1.PickRest: " all but the first of"}[stage.Pick]
	}
	return string(spec.Type)
}
