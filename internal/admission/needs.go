package admission

import (
	"strconv"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"kk.dev/kk/internal/cluster/clusterspec"
	"kk.dev/kk/internal/kube"
	"kk.dev/kk/pkg/apis/v1alpha1"
	consts "kk.dev/kk/pkg/const"
)

// Needs are the rights that kk would use on behalf of an object's author, all in the object's namespace.
type Needs struct {
	Rights []Right
	// Inventory, if set, names one whose own needs count too.
	Inventory string
	// Cluster does the same for a KKCluster.
	Cluster string
}

// Right is a right to one object.
type Right struct {
	// Field is where the object is named.
	Field string
	// Any one of Verbs will do.
	Verbs    []string
	Resource schema.GroupResource
	Name     string
}

func read(path, resource, name string) Right {
	return Right{Field: path, Verbs: []string{"get"}, Resource: schema.ParseGroupResource(resource), Name: name}
}

func secret(path, name string) Right { return read(path, kube.Secrets.Plural, name) }

func pipelineNeeds(p *v1alpha1.Pipeline) Needs { return runNeeds("spec", &p.Spec) }

func scheduleNeeds(s *v1alpha1.Schedule) Needs {
	if s.Spec.Operation != nil {
		return rollNeeds("spec.operation", s.Spec.Operation)
	}
	if s.Spec.Pipeline == nil {
		return Needs{}
	}
	return runNeeds("spec.pipeline", s.Spec.Pipeline)
}

func runNeeds(at string, spec *v1alpha1.PipelineSpec) Needs {
	needs := Needs{Rights: pipelineSecrets(at, spec)}
	add := func(right Right) { needs.Rights = append(needs.Rights, right) }
	if account := spec.ServiceAccountName; account != "" && account != consts.PipelineAccount {
		// Kubernetes' roles edit and admin have impersonate, which gives all that a run could.
		add(Right{at + ".serviceAccountName", []string{"use", "impersonate"}, schema.GroupResource{Resource: "serviceaccounts"}, account})
	}
	pieces := kube.Secrets.Plural
	if spec.NodeName != "" {
		pieces = "runpieces." + v1alpha1.GroupVersion.Group
	}
	if spec.Retry != nil && spec.Retry.PasswordsRef != nil {
		add(read(at+".retry.passwordsRef", pieces, spec.Retry.PasswordsRef.Name))
	}
	if files := spec.Source.ConfigMap; files != nil {
		add(read(at+".source.configMap", "configmaps", files.Name))
	}
	if upload := spec.Source.Upload; upload != nil {
		for i := range int(min(upload.Pieces, consts.MaxRunPieces)) {
			add(read(at+".source.upload", pieces, upload.Name+"-"+strconv.Itoa(i)))
		}
	}
	if spec.InventoryRef != nil {
		needs.Inventory = spec.InventoryRef.Name
	}
	return needs
}

// pipelineSecrets are those that go into a run's fixed copy.
func pipelineSecrets(at string, spec *v1alpha1.PipelineSpec) (rights []Right) {
	for i, ref := range spec.VarsFrom {
		rights = append(rights, secret(kube.Item(at+".varsFrom", i), ref.Name))
	}
	if git := spec.Source.Git; git != nil && git.SecretRef != nil {
		rights = append(rights, secret(at+".source.git.secretRef", git.SecretRef.Name))
	}
	if oci := spec.Source.OCI; oci != nil && oci.SecretRef != nil {
		rights = append(rights, secret(at+".source.oci.secretRef", oci.SecretRef.Name))
	}
	return rights
}

// InventoryNeeds returns the needs of whoever writes an Inventory, or runs a Pipeline on it.
func InventoryNeeds(inventory *v1alpha1.Inventory) (needs Needs) {
	eachCredential(&inventory.Spec, func(path string, ref v1alpha1.SecretKey) {
		needs.Rights = append(needs.Rights, secret(path, ref.Name))
	})
	return needs
}

// ClusterNeeds returns the needs of whoever writes a KKCluster, or has work done on its hosts.
func ClusterNeeds(cluster *v1alpha1.KKCluster) Needs { return specNeeds("spec", &cluster.Spec) }

func planNeeds(plan *v1alpha1.Plan) Needs {
	needs := specNeeds("spec.cluster", &plan.Spec.Cluster)
	for i, config := range plan.Spec.MachineConfigs {
		if config.Spec != nil {
			needs.Rights = append(needs.Rights, contentSecrets(kube.Item("spec.machineConfigs", i)+".spec", config.Spec)...)
		}
	}
	return needs
}

// machineNeeds include the cluster, since a step on a host can hand it the cluster's keys.
func machineNeeds(machine *v1alpha1.KKMachine) Needs {
	needs := specNeeds("spec.host.ssh", &v1alpha1.KKClusterSpec{SSH: machine.Spec.Host.SSH})
	if !machine.Spec.ForClusterAPI() {
		needs.Rights = append(needs.Rights, onCluster("spec.clusterName", machine.Spec.ClusterName).Rights...)
	}
	return needs
}

func specNeeds(at string, spec *v1alpha1.KKClusterSpec) (needs Needs) {
	for _, ref := range clusterspec.SecretRefs(spec) {
		needs.Rights = append(needs.Rights, secret(at, ref.Name))
	}
	if from := spec.ArtifactsFrom; from != nil && from.SecretRef != nil {
		needs.Rights = append(needs.Rights, secret(at+".artifactsFrom.secretRef", from.SecretRef.Name))
	}
	needs.Rights = append(needs.Rights, backupSecrets(at+".backup", &spec.Backup)...)
	if spec.InventoryRef != nil {
		needs.Inventory = spec.InventoryRef.Name
	}
	return needs
}
