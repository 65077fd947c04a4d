package files

import (
	"testing"

	"kk.dev/kk/internal/module/moduletest"
	"kk.dev/kk/internal/value"
)

func TestIniFile(t *testing.T) {
	const two = "[a]\nx = 1\nx = 2\n\n# tail\n[b]\nx = 1\n"
	r := moduletest.New(t, Modules()...)
	for _, c := range []struct {
		before, after string
		args          value.List
	}{
		{"", "\n[a]\nx = 1\n", value.List{"value", "1"}},
		{two, "[a]\nx = 3\n\n# tail\n[b]\nx = 1\n", value.List{"value", "3"}},
		{two, "[a]\nx = 2\n\n# tail\n[b]\nx = 1\n", value.List{"value", "2"}},
		{two, "[a]\nx = 1\nx = 2\nx = 3\n\n# tail\n[b]\nx = 1\n", value.List{"value", "3", "exclusive", false}},
		{two, "[a]\nx = 3\nx = 2\nx = 4\n\n# tail\n[b]\nx = 1\n", value.List{"values", "2,3,4,3"}},
		{two, "[a]\n\n# tail\n[b]\nx = 1\n", value.List{"state", "absent"}},
		{two, "[a]\nx = 1\n\n# tail\n[b]\nx = 1\n", value.List{"state", "absent", "exclusive", false, "value", "2"}},
		{two, "[b]\nx = 1\n", value.List{"state", "absent", "option", nil}},
		{two, "x=0\n" + two, value.List{"section", nil, "value", "0", "no_extra_spaces", true}},
		{"[a]\n;x=0\nxy = 1", "[a]\nx = 1\nxy = 1\n", value.List{"value", "1"}},
		{"[a]\n;x=0\n", "[a]\nx = 1\n;x=0\n", value.List{"value", "1", "modify_inactive_option", false}},
		{"[ a ]\ny=1\n", "[ a ]\ny=1\nx\n", value.List{"allow_no_value", true}},
		{"[a]\nx=1\nx=2\n", "[a]\nx=1\n", value.List{"value", "1", "ignore_spaces", true}},
		{"[a]\nid = 1\n[a]\nid = 2\n", "[a]\nid = 1\n[a]\nid = 2\nx = 1\n",
			value.List{"value", "1", "section_has_values", value.List{value.NewMap("option", "id", "value", "2")}}},
		{"[a]\nid = 1\n", "[a]\nid = 1\n[a]\nid = 2\nx = 1\n",
			value.List{"value", "1", "section_has_values", value.List{value.NewMap("option", "id", "value", "2")}}},
	} {
		r.Write("f", c.before)
		r.Converge("ini_file", append(value.List{"path", "f", "section", "a", "option", "x"}, c.args...)...)
		if got := r.Read("f"); got != c.after {
			t.Errorf("%v on %q gives %q, want %q", c.args, c.before, got, c.after)
		}
	}
	r.Refuse("value or values is required", "ini_file", "path", "f", "option", "x")
	r.Refuse("does not exist", "ini_file", "path", "absent", "option", "x", "value", "1", "create", false)
}
