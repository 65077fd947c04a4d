package tool

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestGuards(t *testing.T) {
	require.NoError(t, Operand("a", "a b", "é", "a-"))
	for _, bad := range []string{"", "-a", "a\nb", "a\x00", "a\x1b"} {
		require.ErrorContains(t, Operand("name", bad), `"name"`)
	}
	require.Error(t, Word("a", "a b"))
	for _, bad := range []string{"", "..", "a/b", "a\n"} {
		require.Error(t, FileName("a", bad))
	}
	require.NotContains(t, OneLine("password", "secret\n").Error(), "secret")
	require.EqualError(t, Refuse("no", map[string]bool{"a": false, "b": true, "c": true}), `argument "b" is not supported: no`)
}

func TestAwaitLock(t *testing.T) {
	for name, c := range map[string]struct {
		command string
		seconds int
		want    string
		ok      bool
	}{
		"released":      {`if [ -e tried ]; then echo done; else touch tried; echo busy >&2; false; fi`, 5, "Waiting for another process to release the lock...\ndone\n", true},
		"never":         {`echo busy >&2; false`, 0, "busy\n", false},
		"another fault": {`echo broken >&2; false`, 5, "broken\n", false},
	} {
		cmd := exec.Command("sh", "-c", AwaitLock(c.command, "busy", c.seconds))
		cmd.Dir = t.TempDir()
		output, err := cmd.CombinedOutput()
		require.Equal(t, c.want, string(output), name)
		require.Equal(t, c.ok, err == nil, name)
	}
}
