package gitref

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestFind(t *testing.T) {
	refs := []string{"HEAD", "refs/heads/main", "refs/heads/v1", "refs/tags/v1", "refs/heads/cafe", "refs/pull/7/head"}
	for revision, want := range map[string]string{
		"HEAD": "HEAD", "main": "refs/heads/main", "v1": "refs/tags/v1", "heads/v1": "refs/heads/v1",
		"pull/7/head": "refs/pull/7/head", "cafe": "refs/heads/cafe", "C0FFEE": "",
	} {
		got, err := Find(revision, refs)
		require.NoError(t, err, revision)
		require.Equal(t, want, got, revision)
	}
	for _, revision := range []string{"", "abc", "--upload-pack=x", "main:other", "refs/*"} {
		_, err := Find(revision, refs)
		require.ErrorContains(t, err, "no such branch or tag", revision)
	}
	_, err := Find("mian", refs)
	require.ErrorContains(t, err, `"main"`)
}
