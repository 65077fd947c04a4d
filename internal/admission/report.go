package admission

import (
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"kk.dev/kk/internal/cluster/clusterspec"
	"kk.dev/kk/internal/kube"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

// report collects the problems of one object.
type report struct {
	ownNamespace string
	problems     field.ErrorList
}

func (r *report) refuse(path, format string, args ...any) {
	r.problems = append(r.problems, kube.Problem(path, format, args...))
}

// name quotes nothing, in case a secret was put where its name belongs.
func (r *report) name(path, what, name string) {
	if name != "" && validation.IsDNS1123Subdomain(name) != nil {
		r.refuse(path, "give the name of %s, in lower-case letters, digits, dashes and dots", what)
	}
}

func (r *report) secretKey(path string, ref v1alpha1.SecretKey) {
	r.problems = append(r.problems, clusterspec.SecretKeyProblems(path, ref)...)
}
