package engine

import (
	"slices"
	"strings"

	"kk.dev/kk/internal/value"
)

// condition evaluates one item of when or its like. A template may give the text of an
// expression, which is evaluated only if an author wrote it: a host's output never is.
func (e *evaluator) condition(raw value.Value, pos value.Pos) (bool, error) {
	return e.conditionOf(raw, pos, false)
}

// conditionOf also takes, if several is set, a template that gives a list of conditions.
func (e *evaluator) conditionOf(raw value.Value, pos value.Pos, several bool) (bool, error) {
	template, _ := raw.(value.Template)
	text := strings.TrimSpace(template.Text)
	if !strings.HasPrefix(text, "{{") || !strings.HasSuffix(text, "}}") {
		return e.env.Condition(raw, pos)
	}
	result, err := e.env.Resolve(value.Template{Text: text, Pos: template.Pos})
	if err != nil {
		return false, err
	}
	items, isList := result.(value.List)
	if !isList || !several {
		items = value.List{result}
	}
	for _, item := range items {
		holds, isBool := item.(bool)
		if expression, isText := item.(string); isText && e.authored(expression) {
			holds, err = e.env.Condition(expression, pos)
		} else if !isBool {
			err = value.Errorf(pos, "the condition %s gave neither a boolean nor an expression from the playbook's own variables; "+
				"compare it, or add | bool", value.Repr(text))
		}
		if !holds || err != nil {
			return false, err
		}
	}
	return true, nil
}

// authored reports whether text stands, whole, among the task's values that come straight from authors' files.
func (v *view) authored(text string) bool {
	scope := v.scope()
	// A file that cannot be read has failed the template that led here.
	fromFiles, _ := v.varsFiles()
	raw := value.List{v.ExtraVars, scope.Vars, scope.RoleVars, scope.RoleDefaults, v.play.roleVars, v.play.roleDefaults, v.vars, fromFiles}
	if v.task.Loop != nil {
		raw = append(raw, v.task.Loop.Items)
	}
	if v.Inventory.Version() == v.inventoryVersion {
		fromInventory, _ := v.inventoryVars(v.host.name)
		raw = append(raw, fromInventory)
	}
	for _, name := range v.host.keys() {
		included, _ := v.host.get(includedLayer, name)
		raw = append(raw, included)
	}
	return holdsText(raw, text)
}

func holdsText(v value.Value, text string) bool {
	switch v := v.(type) {
	case string:
		return v == text
	case value.List:
		return slices.ContainsFunc(v, func(item value.Value) bool { return holdsText(item, text) })
	case *value.Map:
		for _, item := range v.All() {
			if holdsText(item, text) {
				return true
			}
		}
	}
	return false
}
