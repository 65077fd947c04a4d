package playbook

import (
	"testing"

	"kk.dev/kk/internal/value"
)

func TestAPasswordIsATemplateOnlyWhereThatIsPlainlyMeant(t *testing.T) {
	for text, isTemplate := range map[string]bool{
		"{{ vault_password }}": true, "{{vault.password}}": true, "pre-{{ a }}-{{ b | default('{#') }}": true,
		`p{{w{#$'"`: false, "a{{b}}c": false, "a{#b#}c": false, "{{ x }}{#": false, "{%x": false, "{{1*7}}": false,
	} {
		if got := Password(value.Template{Text: text}); (got != text) != isTemplate {
			t.Errorf("%s gave %#v", text, got)
		}
	}
}
