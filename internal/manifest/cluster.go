package manifest

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"kk.dev/kk/internal/cluster/clusterspec"
	"kk.dev/kk/internal/manifest/shape"
	"kk.dev/kk/internal/value"
	"kk.dev/kk/internal/yamlfile"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

// clusterMistakes explains a KKCluster's misfits, and refuses numbers that would change on being read, as 1.30 and
// 022 do. It may quote values, since a KKCluster holds no secret.
func (d *Document) clusterMistakes(misfits []shape.Misfit, s *spelling) (mistakes []*value.Error, faulty []string) {
	for _, m := range misfits {
		switch written, unquoted := s.unquoted[m.Path]; {
		case !unquoted || m.Wanted != shape.Text:
			mistakes = append(mistakes, d.explainMisfit(m))
		case m.Path == "spec.version":
			mistakes = append(mistakes, d.errorAt(m.Path, "spec.version: %s is not a Kubernetes release: give all three numbers, such as 1.34.3", written))
		default:
			mistakes = append(mistakes, d.errorAt(m.Path, "%s must be text, which to YAML %s is not; write %[2]q", m.Path, written))
		}
		if faulty = append(faulty, m.Path); m.Meant != "" {
			faulty = append(faulty, m.Meant)
		}
	}
	for _, path := range slices.Sorted(maps.Keys(s.unquoted)) {
		written := s.unquoted[path]
		if number, changes := misread(written); changes && !slices.Contains(faulty, path) {
			mistakes = append(mistakes, d.errorAt(path, "%s: YAML reads %s as the number %s; write the number that you mean, or %[2]q for text", path, written, number))
			faulty = append(faulty, path)
		}
	}
	return mistakes, faulty
}

// misread returns the number that an unquoted scalar stands for, if that is stored in another spelling.
func misread(written string) (number string, changes bool) {
	v, _ := yamlfile.ParseData(written)
	switch v := v.(type) {
	case int64:
		number = strconv.FormatInt(v, 10)
	case float64:
		number = strconv.FormatFloat(v, 'f', -1, 64)
	default:
		return "", false
	}
	return number, number != written
}

// furtherProblems checks what can be read of a KKCluster that is refused already, so that one round shows everything.
// It leaves out the problems that follow from the faulty fields.
func (d *Document) furtherProblems(fields *value.Map, faulty []string) []*value.Error {
	var cluster v1alpha1.KKCluster
	text, err := value.ToJSON(fields)
	if err != nil {
		return nil
	}
	_ = json.Unmarshal(text, &cluster) // It carries on past the fields that do not fit.
	return d.place(slices.DeleteFunc(clusterspec.Check(&cluster), func(problem *field.Error) bool {
		return slices.ContainsFunc(faulty, func(path string) bool { return within(problem.Field, path) || within(path, problem.Field) })
	}))
}

func within(path, outer string) bool {
	return path == outer || strings.HasPrefix(path, outer+".") || strings.HasPrefix(path, outer+"[")
}
