package lookup

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"kk.dev/kk/internal/value"
)

func TestFileTree(t *testing.T) {
	c := newContext(t, "files/host/a", "mine", "files/host/z/deep", "", "files/all/a", "", "files/all/b", "")
	require.NoError(t, os.Symlink("..", c.BaseDir+"/files/host/up"))
	require.NoError(t, os.Chmod(c.BaseDir+"/files/host/a", 0o750|os.ModeSetuid))
	const tree = `query('community.general.filetree', 'host/', 'missing', 'all')`
	for expression, want := range map[string]string{
		` | map(attribute='path') | join(' ')`:  "z a up z/deep b",
		` | map(attribute='state') | join(' ')`: "directory file link file file",
		`[1].src`:                               c.BaseDir + "/files/host/a",
		`[1].mode`:                              "04750",
		`[1].size`:                              "4",
		`[2].src`:                               "..",
		`[4].root`:                              c.BaseDir + "/files/all",
	} {
		got, err := c.Env.Eval(tree+expression, value.Pos{})
		require.NoError(t, err)
		require.Equal(t, want, value.String(got), expression)
	}
}
