package manifest

import (
	"fmt"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v3"

	"kk.dev/kk/internal/kube"
	"kk.dev/kk/internal/manifest/shape"
	"kk.dev/kk/internal/value"
)

// check returns every way in which the fields do not fit the document's kind. syntax may be nil.
func (d *Document) check(fields *value.Map, syntax *yaml.Node) error {
	s := spelling{unquoted: map[string]string{}}
	d.noteLines(fields, "")
	d.spell(&s, syntax, "")
	misfits, mistakes := shape.Check(fields, reflect.TypeOf(d.Object), ""), s.repeated
	if d.Kind.Kind != kube.Clusters.Kind {
		for _, m := range misfits {
			mistakes = append(mistakes, d.explainMisfit(m))
		}
		return inOrder(mistakes)
	}
	more, faulty := d.clusterMistakes(misfits, &s)
	if mistakes = append(mistakes, more...); len(mistakes) == 0 {
		return nil
	}
	return inOrder(append(mistakes, d.furtherProblems(fields, faulty)...))
}

// noteLines records where each field below v was written.
func (d *Document) noteLines(v value.Value, path string) {
	switch v := v.(type) {
	case value.List:
		for i, item := range v {
			itemPath := fmt.Sprintf("%s[%d]", path, i)
			if fields, ok := item.(*value.Map); ok {
				d.lines[itemPath] = fields.Pos.Line
			}
			d.noteLines(item, itemPath)
		}
	case *value.Map:
		for key, item := range v.All() {
			fieldPath := shape.Child(path, value.String(key))
			d.lines[fieldPath] = v.KeyPos(key).Line
			d.noteLines(item, fieldPath)
		}
	}
}

func (d *Document) errorAt(path, format string, args ...any) *value.Error {
	return &value.Error{Pos: d.PosOf(path), Err: fmt.Errorf(format, args...)}
}

func (d *Document) explainMisfit(m shape.Misfit) *value.Error {
	switch {
	case m.Wanted == "":
		return d.errorAt(m.Path, "%s has no field %q%s", d.Kind.Kind, m.Path, m.Hint)
	case m.Wanted == shape.Text && strings.HasSuffix(m.Path, ".inline"):
		return d.errorAt(m.Path, "%s must be text; write `inline: |` above the plays", m.Path)
	}
	return d.errorAt(m.Path, "%s must be %s", m.Path, m.Wanted)
}
