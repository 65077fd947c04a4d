package value

import (
	"fmt"
	"regexp"
	"slices"
)

var identifier = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// CheckName reports a value that cannot name a variable.
func CheckName(v Value) error {
	name, _ := v.(string)
	if !identifier.MatchString(name) || slices.Contains([]string{"true", "True", "false", "False", "none", "None", "not"}, name) {
		return fmt.Errorf("%s cannot name a variable: use letters, digits and underscores, and do not start with a digit", Repr(v))
	}
	return nil
}

// AsList returns a List as it is, nothing for nil, and anything else as a List of one.
func AsList(v Value) List {
	if list, ok := v.(List); ok || v == nil {
		return list
	}
	return List{v}
}
