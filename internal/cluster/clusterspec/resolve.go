// Package clusterspec checks a KKCluster's spec, and fills in its defaults. It reads no file and asks no host.
package clusterspec

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"kk.dev/kk/internal/backup"
	"kk.dev/kk/internal/cluster/pools"
	"kk.dev/kk/internal/kube"
	"kk.dev/kk/internal/suggest"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

// APIPort is where each control plane serves the API.
const APIPort = 6443

// Resolve returns a copy of spec with every default filled in and every name in its one spelling,
// or else all of its problems, one to a line. Resolving the result again changes nothing.
func Resolve(spec *v1alpha1.KKClusterSpec) (*v1alpha1.KKClusterSpec, error) {
	if spec.ForClusterAPI() {
		return nil, ErrClusterAPI
	}
	return resolve(spec).result()
}

// ResolveContent is Resolve for a spec that only says what goes in a bundle, and so may have no hosts.
func ResolveContent(spec *v1alpha1.KKClusterSpec) (*v1alpha1.KKClusterSpec, error) {
	r := resolve(spec)
	r.problems = OfContent(spec, r.problems)
	return r.result()
}

// OfContent leaves out the problem that a spec has no hosts.
func OfContent(spec *v1alpha1.KKClusterSpec, problems field.ErrorList) field.ErrorList {
	return slices.DeleteFunc(problems, func(p *field.Error) bool { return p.Field == "spec.hosts" && len(spec.Hosts) == 0 })
}

func (r *resolver) result() (*v1alpha1.KKClusterSpec, error) {
	if len(r.problems) == 0 {
		return r.spec, nil
	}
	var errs []error
	for _, problem := range r.problems {
		errs = append(errs, fmt.Errorf("%s: %s", problem.Field, problem.Detail))
	}
	return nil, errors.Join(errs...)
}

// ResolveForDeletion is Resolve that passes over problems, so that a rule which is newer than a stored cluster
// cannot keep its hosts from being reset. Nothing may be installed from the result.
func ResolveForDeletion(spec *v1alpha1.KKClusterSpec) *v1alpha1.KKClusterSpec {
	return resolve(spec).spec
}

// Check returns all the problems of a cluster. The Detail of each stands by itself, and quotes no secret.
func Check(cluster *v1alpha1.KKCluster) field.ErrorList {
	r := resolve(&cluster.Spec)
	return append(CheckName(cluster.Name), r.problems...)
}

// CheckName returns the problem with a cluster's name, which also has to serve as the value of a label.
func CheckName(name string) field.ErrorList {
	var r resolver
	if name == "" {
		r.refuse("metadata.name", "the cluster needs a name")
	} else if len(name) > maxName || validation.IsDNS1123Subdomain(name) != nil {
		r.refuse("metadata.name", "%q cannot name a cluster; %s", name, nameRule)
	}
	return r.problems
}

// CheckUpdate is Check for a cluster that is stored already. It passes one that is being deleted, or whose spec
// stays the same: otherwise a rule that is newer than the cluster would keep its finalizer from being removed.
func CheckUpdate(cluster, old *v1alpha1.KKCluster) field.ErrorList {
	if old.DeletionTimestamp != nil || equality.Semantic.DeepEqual(cluster.Spec, old.Spec) {
		return nil
	}
	return Check(cluster)
}

const (
	maxName  = 63
	nameRule = "use up to 63 lower-case letters, digits, dashes and dots, with a letter or digit at each end"
)

// resolver changes its own copy of a spec, and collects the problems that it meets.
type resolver struct {
	spec     *v1alpha1.KKClusterSpec
	problems field.ErrorList
}

func resolve(spec *v1alpha1.KKClusterSpec) *resolver {
	r := &resolver{spec: spec.DeepCopy()}
	if spec.ForClusterAPI() {
		r.infrastructure()
		return r
	}
	r.standalone()
	r.versions()
	r.architectures()
	r.ssh("spec.ssh", r.spec.SSH)
	r.hosts()
	r.endpoint()
	r.certificateNames()
	r.network()
	r.content()
	r.registries()
	r.addons()
	r.containerd()
	r.overrides()
	for _, problem := range append(pools.CheckSpec(r.spec), backup.CheckDefaults(&r.spec.Backup, field.NewPath("spec", "backup"))...) {
		r.refuse(problem.Field, "%s", cmp.Or(problem.Detail, problem.ErrorBody()))
	}
	return r
}

func (r *resolver) refuse(path, format string, args ...any) {
	r.problems = append(r.problems, kube.Problem(path, format, args...))
}

func (r *resolver) oneOf(path, word string, words ...string) {
	if !slices.Contains(words, word) {
		r.refuse(path, "%q is not one of %s%s", word, strings.Join(words, ", "), suggest.Hint(word, words))
	}
}

// ImageRepository returns where the names of kubeadm's images begin.
func ImageRepository(spec *v1alpha1.KKClusterSpec) string {
	return cmp.Or(kubeadmOf(spec).ImageRepository, "registry.k8s.io")
}

func kubeadmOf(spec *v1alpha1.KKClusterSpec) (config clusterConfiguration) {
	if spec.Kubeadm != nil {
		_ = json.Unmarshal(spec.Kubeadm.Raw, &config) // Fields that do not fit stay empty, and overrides refuses them.
	}
	return config
}
