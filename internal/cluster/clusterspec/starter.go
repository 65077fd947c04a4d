package clusterspec

import (
	_ "embed"
	"strings"
	"text/template"

	"sigs.k8s.io/yaml"

	"kk.dev/kk/internal/release"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

//go:embed starter.yaml
var starter string

// Starter returns a commented file with the name, version, SSH user and hosts of a cluster that has passed Check.
// It pins the components, but for kubeadm's tags, which would not follow an edit of the version.
func Starter(cluster *v1alpha1.KKCluster) (_ string, err error) {
	cluster = cluster.DeepCopy()
	if cluster.Spec.Components, err = release.Complete(cluster.Spec.Version, cluster.Spec.Components); err != nil {
		return "", err
	}
	// text quotes what YAML would take for something else, such as 007 or no.
	text := func(s string) (string, error) {
		scalar, err := yaml.Marshal(s)
		return strings.TrimSuffix(string(scalar), "\n"), err
	}
	t, err := template.New("starter").Funcs(template.FuncMap{"text": text}).Parse(starter)
	if err != nil {
		return "", err
	}
	var file strings.Builder
	err = t.Execute(&file, cluster)
	return file.String(), err
}
