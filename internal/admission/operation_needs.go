package admission

import (
	"kk.dev/kk/internal/cluster/pools"
	"kk.dev/kk/internal/kube"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

// onCluster is the need of whatever is worth root on a cluster's hosts: all that it takes to change that cluster.
func onCluster(path, name string) Needs {
	return Needs{Cluster: name, Rights: []Right{{path, []string{"update", "patch"}, kube.Clusters.Resource().GroupResource(), name}}}
}

func operationNeeds(op *v1alpha1.Operation) Needs { return rollNeeds("spec", &op.Spec) }

func rollNeeds(at string, spec *v1alpha1.OperationSpec) Needs {
	needs := onCluster(at+".clusterName", spec.ClusterName)
	for i, stage := range spec.Stages {
		if stage.Pipeline != nil {
			needs.Rights = append(needs.Rights, runNeeds(kube.Item(at+".stages", i)+".pipeline", stage.Pipeline).Rights...)
		}
	}
	if spec.Restore != nil {
		needs.Rights = append(needs.Rights, secret(at+".restore.secretRef", spec.Restore.SecretRef.Name))
	}
	needs.Rights = append(needs.Rights, backupSecrets(at+".backup", spec.Backup)...)
	return needs
}

func backupSecrets(at string, spec *v1alpha1.BackupSpec) []Right {
	if spec == nil || spec.PushTo == nil || spec.PushTo.SecretRef == nil {
		return nil
	}
	return []Right{secret(at+".pushTo.secretRef", spec.PushTo.SecretRef.Name)}
}

func configNeeds(config *v1alpha1.MachineConfig) Needs {
	needs := onCluster("spec.clusterName", config.Spec.ClusterName)
	needs.Rights = append(needs.Rights, contentSecrets("spec", &config.Spec)...)
	return needs
}

func contentSecrets(at string, spec *v1alpha1.MachineConfigSpec) (rights []Right) {
	for i, file := range spec.Files {
		if file.ContentRef != nil {
			rights = append(rights, secret(kube.Item(at+".files", i)+".contentRef", file.ContentRef.Name))
		}
	}
	return rights
}

func checkConfig(r *report, config, old *v1alpha1.MachineConfig) {
	r.name("spec.clusterName", "a KKCluster in the same namespace", config.Spec.ClusterName)
	// The hosts of the cluster that it left would change, and its author may have no right to that one.
	if old != nil && old.Spec.ClusterName != config.Spec.ClusterName {
		r.refuse("spec.clusterName", "it cannot change; for another cluster, make another MachineConfig")
	}
	r.problems = append(r.problems, pools.Check(config)...)
}
