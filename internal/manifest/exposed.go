package manifest

import (
	"fmt"
	"strings"

	"kk.dev/kk/internal/playbook"
	"kk.dev/kk/internal/value"
)

// Exposed returns a warning for each password that storing the object would leave unencrypted.
func (d *Document) Exposed() []string {
	if d == nil {
		return nil
	}
	return d.exposedIn(d.Fields.At("spec"))
}

func (d *Document) exposedIn(v value.Value) (warnings []string) {
	switch v := v.(type) {
	case value.List:
		for _, item := range v {
			warnings = append(warnings, d.exposedIn(item)...)
		}
	case *value.Map:
		for key, item := range v.All() {
			if name := value.String(key); playbook.IsPasswordVar(name) && !strings.Contains(value.String(item), "{{ ") {
				at := value.Pos{File: d.Pos.File, Line: v.KeyPos(name).Line}
				warnings = append(warnings, fmt.Sprintf("%s: %s is stored unencrypted here; put it in a Secret, and name that "+
					"in the Inventory's connection or the Pipeline's varsFrom", at, name))
			}
			warnings = append(warnings, d.exposedIn(item)...)
		}
	}
	return warnings
}
