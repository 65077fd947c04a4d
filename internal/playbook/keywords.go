package playbook

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"kk.dev/kk/internal/suggest"
	"kk.dev/kk/internal/value"
)

// keyword returns a keyword's raw value, having checked its templates, or its type if it has none.
func (p *parser) keyword(keywords *value.Map, name string, check func(value.Value) error) value.Value {
	v := keywords.At(name)
	if v == nil {
		return nil
	}
	p.checkTemplates(v)
	switch v.(type) {
	case value.Template, value.Deferred:
	default:
		if err := check(v); err != nil {
			p.errorf(keywords.KeyPos(name), "`%s`: %w", name, err)
			return nil
		}
	}
	return v
}

func (p *parser) conditions(keywords *value.Map, name string) []Condition {
	var conditions []Condition
	for _, v := range value.AsList(keywords.At(name)) {
		condition := Condition{Value: v, Pos: keywords.KeyPos(name)}
		p.checkCondition(condition)
		conditions = append(conditions, condition)
	}
	return conditions
}

// allow reports the keys of m that are not keywords of what it describes.
func (p *parser) allow(m *value.Map, what string, keywords []string) {
	for key := range m.All() {
		if name := value.String(key); !slices.Contains(keywords, name) {
			p.errorf(m.KeyPos(key), "%q is not a keyword of %s%s", name, what, keywordHint(name, keywords))
		}
	}
}

var formerKeywords = map[string]string{
	"sudo": "become", "sudo_user": "become_user", "su": "become", "always_run": "check_mode: false",
	"include": "include_tasks or import_tasks", "static": "import_tasks",
}

func keywordHint(name string, candidates []string) string {
	if current, ok := formerKeywords[name]; ok {
		return "; Ansible replaced it with " + current
	}
	return suggest.Hint(name, candidates)
}

func anything(value.Value) error { return nil }

func isBool(v value.Value) error {
	_, err := value.ToBool(v)
	return err
}

func isInt(v value.Value) error {
	_, err := value.ToInt(v)
	return err
}

func isNumber(v value.Value) error {
	_, err := value.ToFloat(v)
	return err
}

func isScalar(v value.Value) error {
	switch v.(type) {
	case value.List, *value.Map:
		return fmt.Errorf("%s is not a single value", value.Repr(v))
	}
	return nil
}

func isMapping(v value.Value) error {
	_, err := value.ToMap(v)
	return err
}

func isNames(v value.Value) error {
	for _, item := range value.AsList(v) {
		if err := isScalar(item); err != nil {
			return err
		}
	}
	return nil
}

func isEnvironment(v value.Value) error {
	for _, item := range value.AsList(v) {
		if _, later := item.(value.Template); !later {
			if err := isMapping(item); err != nil {
				return err
			}
		}
	}
	return nil
}

func isConnection(v value.Value) error {
	_, err := IsLocal(value.String(v))
	return err
}

// IsLocal tells the local connection from the ones that mean SSH.
func IsLocal(connection string) (bool, error) {
	switch strings.TrimPrefix(strings.TrimPrefix(connection, "ansible.builtin."), "ansible.legacy.") {
	case "local":
		return true, nil
	case "", "ssh", "smart", "paramiko", "paramiko_ssh":
		return false, nil
	}
	return false, fmt.Errorf("kk has no connection %q; it has ssh and local", connection)
}

// oneOf returns a check that a value is one of the choices.
func oneOf(choices ...string) func(value.Value) error {
	return func(v value.Value) error {
		text := strings.TrimPrefix(value.String(v), "ansible.builtin.")
		if slices.Contains(choices, text) {
			return nil
		}
		return errors.New(value.Repr(v) + " is not one of " + strings.Join(choices, ", ") + suggest.Hint(text, choices))
	}
}
