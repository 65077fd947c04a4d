package dnf

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPlan(t *testing.T) {
	installed := map[string]bool{"has": true, "*": true}
	for want, a := range map[string]dnfArgs{
		"[]":                            {Names: []string{"has"}},
		"[[install new @group]]":        {Names: []string{"has, new", "@group"}},
		"[[install new] [upgrade has]]": {Names: []string{"has", "new"}, State: "latest"},
		"[[upgrade has]]":               {Names: []string{"has", "new"}, State: "latest", UpdateOnly: true},
		"[[upgrade --security]]":        {Names: []string{"*"}, State: "latest", Security: true},
		"[[remove has] [autoremove]]":   {Names: []string{"has", "new"}, State: "removed", Autoremove: true},
	} {
		require.Equal(t, want, fmt.Sprint(a.plan(a.names(), installed)))
	}
}

func TestWithSection(t *testing.T) {
	const old = "# top\n[a]\nname=A\nbaseurl=x\n  y\n\n# about b\n[b]\nname=B\n"
	require.Equal(t, old, withSection(old, "a", map[string]string{"name": "A", "baseurl": "x\ny"}))
	require.Equal(t, "# top\n[a]\nbaseurl = x\n\tz\nname = A\n\n# about b\n[b]\nname=B\n", withSection(old, "a", map[string]string{"name": "A", "baseurl": "x\nz"}))
	require.Equal(t, "# top\n# about b\n[b]\nname=B\n", withSection(old, "a", nil))
	require.Equal(t, old+"[c]\nname = C\n\n", withSection(old, "c", map[string]string{"name": "C"}))
	require.Equal(t, old, withSection(old, "c", nil))
}

func TestASettingCannotAddAnother(t *testing.T) {
	_, err := (&repositoryArgs{Description: "A\ngpgcheck = 0"}).settings()
	require.ErrorContains(t, err, "line break")
}
