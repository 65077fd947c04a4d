package admission

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"kk.dev/kk/internal/backup"
	"kk.dev/kk/internal/kube"
	"kk.dev/kk/internal/roll"
	"kk.dev/kk/internal/suggest"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

// OperationProblems returns what is wrong with the spec of an Operation, or with a Schedule of them, whatever is stored.
func OperationProblems(object metav1.Object) field.ErrorList {
	r := &report{}
	switch object := object.(type) {
	case *v1alpha1.Operation:
		r.operation("spec", &object.Spec, object.Namespace)
		r.limits("spec", &object.Spec)
	case *v1alpha1.Schedule:
		checkSchedule(r, object, nil)
	}
	return r.problems
}

func checkOperation(r *report, op, old *v1alpha1.Operation) {
	spec := &op.Spec
	r.limits("spec", spec)
	if old != nil {
		r.operationUpdate(spec, old)
		return
	}
	r.operation("spec", spec, op.Namespace)
	r.words("spec.approved", spec.Approved, nil, op)
	r.words("spec.skipped", spec.Skipped, nil, op)
	if owner := metav1.GetControllerOf(op); owner == nil || owner.Kind != kube.Clusters.Kind || owner.Name != spec.ClusterName {
		if spec.Type == v1alpha1.OperationUpgrade {
			r.refuse("spec.type", "a cluster makes its own upgrades; change its spec.version or its settings, and apply that")
		} else if configure := spec.Configure; configure != nil && !configure.Repair && spec.Mode != v1alpha1.ModeDryRun {
			r.refuse("spec.type", "a cluster rolls out its own MachineConfigs; apply those, or undo drift with `kk operation configure`")
		}
	}
}

func (r *report) operation(at string, spec *v1alpha1.OperationSpec, namespace string) {
	r.name(at+".clusterName", "a KKCluster in the same namespace", spec.ClusterName)
	r.selector(at+".selector", spec.Selector)
	for _, part := range []struct {
		name  string
		owner v1alpha1.OperationType
		given bool
	}{
		{"stages", v1alpha1.OperationCustom, len(spec.Stages) > 0}, {"upgrade", v1alpha1.OperationUpgrade, spec.Upgrade != nil},
		{"configure", v1alpha1.OperationConfigure, spec.Configure != nil}, {"restore", v1alpha1.OperationRestore, spec.Restore != nil},
		{"backup", v1alpha1.OperationBackup, spec.Backup != nil},
	} {
		switch {
		case part.given && spec.Type != part.owner:
			r.refuse(at+"."+part.name, "this goes with the type %s, and the type is %s", part.owner, spec.Type)
		case part.given || spec.Type != part.owner || part.owner == v1alpha1.OperationBackup:
		case part.owner == v1alpha1.OperationCustom:
			r.refuse(at+".stages", "the type Custom needs at least one stage")
		default:
			r.refuse(at+".type", "kk writes the %s of this type itself: use %s", at+"."+part.name, makers[part.owner])
		}
	}
	r.problems = append(r.problems, backup.Check(spec.Backup, field.NewPath(at, "backup"))...)
	if spec.Restore != nil {
		r.name(at+".restore.secretRef.name", "a Secret in the same namespace", spec.Restore.SecretRef.Name)
	}
	for i, stage := range spec.Stages {
		at := kube.Item(at+".stages", i)
		if validation.IsDNS1123Label(stage.Name) != nil {
			r.refuse(at+".name", "%q cannot name a stage; use lower-case letters and digits, with dashes between them", stage.Name)
		} else if slices.ContainsFunc(spec.Stages[:i], func(s v1alpha1.Stage) bool { return s.Name == stage.Name }) {
			r.refuse(at+".name", "an earlier stage is called %q too", stage.Name)
		}
		if r.selector(at+".selector", stage.Selector); stage.Pipeline != nil {
			r.problems = append(r.problems, StageProblems(stage.Pipeline, field.NewPath(at, "pipeline"))...)
			run := *stage.Pipeline
			run.NodeName = ""
			r.pipeline(at+".pipeline", &run, namespace)
		} else if !stage.Drain && !stage.Reboot {
			r.refuse(at, "the stage does nothing; give it a pipeline, drain or reboot")
		}
	}
}

var makers = map[v1alpha1.OperationType]string{
	v1alpha1.OperationUpgrade:   "`kk apply` of the cluster, with a new spec.version",
	v1alpha1.OperationConfigure: "`kk apply` of MachineConfigs, or `kk operation configure`",
	v1alpha1.OperationRestore:   "`kk operation restore`",
}

// StageProblems refuses what a Pipeline may have, but not a stage's.
func StageProblems(spec *v1alpha1.PipelineSpec, at *field.Path) (errs field.ErrorList) {
	refuse := func(set bool, path *field.Path, why string) {
		if set {
			errs = append(errs, field.Forbidden(path, why))
		}
	}
	const picked, steered = "the stage's selector and pick choose the hosts", "set it on the Operation"
	refuse(spec.InventoryRef != nil, at.Child("inventoryRef"), picked)
	refuse(spec.Options.Limit != "", at.Child("options", "limit"), picked)
	refuse(spec.NodeName != "", at.Child("nodeName"), picked)
	refuse(spec.Options.Check, at.Child("options", "check"), "the node would be drained all the same; give the Operation the mode DryRun")
	refuse(len(spec.Options.AcceptHostKeys) > 0, at.Child("options", "acceptHostKeys"), "the cluster pins its hosts' keys; `kk apply` it to accept a new one")
	refuse(spec.Paused, at.Child("paused"), steered)
	refuse(spec.Cancelled, at.Child("cancelled"), steered)
	refuse(spec.Retry != nil, at.Child("retry"), steered)
	var vars map[string]json.RawMessage
	refuse(spec.Vars != nil && json.Unmarshal(spec.Vars.Raw, &vars) != nil, at.Child("vars"), "give a mapping of names to values")
	refuse(vars["kk"] != nil, at.Child("vars", "kk"), "kk sets this variable; choose another name")
	return errs
}

func (r *report) selector(at string, selector *metav1.LabelSelector) {
	if _, err := metav1.LabelSelectorAsSelector(selector); err != nil {
		r.refuse(at, "%v", err)
	}
}

// limits checks what may change without a look at the turns.
func (r *report) limits(at string, spec *v1alpha1.OperationSpec) {
	if _, err := roll.Budget(spec.MaxUnavailable, 1); err != nil {
		r.refuse(at+".maxUnavailable", "%v", err)
	}
	if len(spec.Approved) > 0 && spec.Mode != v1alpha1.ModeStep {
		r.refuse(at+".approved", "only the mode Step waits for approval")
	}
}

func (r *report) operationUpdate(spec *v1alpha1.OperationSpec, old *v1alpha1.Operation) {
	now, was := reflect.ValueOf(*spec.Fixed()), reflect.ValueOf(*old.Spec.Fixed())
	for i := range now.NumField() {
		if !equality.Semantic.DeepEqual(now.Field(i).Interface(), was.Field(i).Interface()) {
			name, _, _ := strings.Cut(now.Type().Field(i).Tag.Get("json"), ",")
			r.refuse("spec."+name, "only maxUnavailable, drainTimeoutSeconds, paused, cancelled, approved, skipped and retry can change; other work needs a new Operation")
		}
	}
	if old.Spec.Cancelled && !spec.Cancelled {
		r.refuse("spec.cancelled", "an Operation is cancelled for good; make a new one")
	}
	if spec.Retry < old.Spec.Retry {
		r.refuse("spec.retry", "it can only rise, and is %d", old.Spec.Retry)
	}
	r.words("spec.approved", spec.Approved, old.Spec.Approved, old)
	r.words("spec.skipped", spec.Skipped, old.Spec.Skipped, old)
}

// words checks the new entries of a list of turns against what is known of op's.
func (r *report) words(at string, words, earlier []string, op *v1alpha1.Operation) {
	var turns []string
	for _, stage := range op.Status.Stages {
		for _, turn := range stage.Turns {
			turns = append(turns, stage.Name+"/"+turn.Host)
		}
	}
	for i, word := range words {
		stage, host, _ := strings.Cut(word, "/")
		switch {
		case slices.Contains(earlier, word):
		case stage == "" || validation.IsDNS1123Subdomain(host) != nil:
			r.refuse(kube.Item(at, i), "%q is not STAGE/HOST; `kk operation status` lists the turns", word)
		case len(op.Status.Stages) > 0 && !slices.Contains(turns, word):
			r.refuse(kube.Item(at, i), "there is no turn %q%s", word, suggest.Hint(word, turns))
		case op.Spec.Type == v1alpha1.OperationCustom && !slices.ContainsFunc(op.Spec.Stages, func(s v1alpha1.Stage) bool { return s.Name == stage }):
			r.refuse(kube.Item(at, i), "there is no stage %q", stage)
		}
	}
}

func (r *report) scheduledOperation(at string, spec *v1alpha1.OperationSpec, namespace string) {
	if makers[spec.Type] != "" {
		r.refuse(at+".type", "a Schedule can repeat Backup, RenewCertificates, Reboot and Custom; for %s, use %s", spec.Type, makers[spec.Type])
		return
	}
	rest := *spec
	rest.Backup = nil
	if spec.Type == v1alpha1.OperationBackup {
		r.problems = append(r.problems, backup.CheckDefaults(spec.Backup, field.NewPath(at, "backup"))...)
		spec = &rest
	}
	r.operation(at, spec, namespace)
	r.limits(at, spec)
	if spec.Paused || spec.Cancelled || spec.Retry != 0 || len(spec.Approved)+len(spec.Skipped) > 0 {
		r.refuse(at, "paused, cancelled, approved, skipped and retry are for an Operation that exists; to stop the Schedule, set spec.paused")
	}
}
