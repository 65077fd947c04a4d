package nodeconfig

import (
	"fmt"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
)

// table is settings in a format that belongs to another program, and that users may add to.
type table = map[string]any

// merge lays over on base, table by table. A list replaces, and a null counts as left out.
func merge(base, over table) table {
	for key, v := range over {
		if inner, ok := v.(table); ok {
			below, ok := base[key].(table)
			if !ok {
				below = table{}
			}
			base[key] = merge(below, inner)
		} else if v != nil {
			base[key] = v
		}
	}
	return base
}

func overrides(field string, raw *runtime.RawExtension) (own table, err error) {
	if raw == nil || len(raw.Raw) == 0 {
		return nil, nil
	}
	if err := json.Unmarshal(raw.Raw, &own); err != nil {
		return nil, fmt.Errorf("spec.%s: %w", field, err)
	}
	return own, nil
}
