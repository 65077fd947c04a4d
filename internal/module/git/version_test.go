package git

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestResolve(t *testing.T) {
	const listing = "ref: refs/heads/main\tHEAD\naaaa\tHEAD\nbbbb\trefs/heads/x/v1\ncccc\trefs/tags/v1\ndddd\trefs/tags/v1^{}\neeee\trefs/heads/cafe\n"
	for version, want := range map[string]target{
		"HEAD": {"refs/heads/main", "aaaa"}, "v1": {"refs/tags/v1", "dddd"}, "cafe": {"refs/heads/cafe", "eeee"}, "abc123": {"", "abc123"},
	} {
		got, err := resolve(version, listing, false)
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
	_, err := resolve("v2", listing, false)
	require.ErrorContains(t, err, "no branch or tag v2")
}
