//go:build e2e

package e2e

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kk.dev/kk/internal/source"
)

// gitSource is a repository to fetch playbooks from, and a cache to fetch them into.
type gitSource struct {
	t          *testing.T
	dir, cache string
}

func newGitSource(t *testing.T, initFlags ...string) *gitSource {
	config := filepath.Join(t.TempDir(), "gitconfig")
	require.NoError(t, os.WriteFile(config, []byte("[user]\nname = test\nemail = test@localhost\n[protocol \"file\"]\nallow = always\n"), 0o600))
	t.Setenv("GIT_CONFIG_GLOBAL", config)
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	t.Setenv("GIT_TERMINAL_PROMPT", "0")
	g := &gitSource{t: t, dir: t.TempDir(), cache: t.TempDir()}
	g.git(append([]string{"init", "--initial-branch=main"}, initFlags...)...)
	return g
}

func (g *gitSource) git(args ...string) string {
	out, err := exec.Command(tool(g.t, "git"), append([]string{"-C", g.dir}, args...)...).CombinedOutput()
	require.NoError(g.t, err, string(out))
	return strings.TrimSpace(string(out))
}

func (g *gitSource) commit(content string) string {
	require.NoError(g.t, os.WriteFile(filepath.Join(g.dir, "site.yml"), []byte(content), 0o644))
	g.git("add", ".")
	g.git("commit", "-m", content)
	return g.git("rev-parse", "HEAD")
}

func (g *gitSource) requireFetches(url, revision, wantCommit, wantContent string) (dir string) {
	g.t.Helper()
	dir, commit, err := source.FetchGit(g.t.Context(), url, revision, g.cache)
	require.NoError(g.t, err, revision)
	require.Equal(g.t, wantCommit, commit, revision)
	g.requireContent(dir, wantContent)
	return dir
}

func (g *gitSource) requireContent(dir, want string) {
	g.t.Helper()
	content, err := os.ReadFile(filepath.Join(dir, "site.yml"))
	require.NoError(g.t, err)
	require.Equal(g.t, want, string(content))
}

func TestGitSourceRevisions(t *testing.T) {
	for _, format := range []string{"sha1", "sha256"} {
		g := newGitSource(t, "--object-format="+format)
		first, second := g.commit("first"), g.commit("second")
		g.git("tag", "light")
		g.git("tag", "-a", "-m", "release", "v1")
		g.git("branch", "feature/x")
		third := g.commit("third")
		for revision, want := range map[string][2]string{
			"": {third, "third"}, "main": {third, "third"}, "refs/heads/main": {third, "third"}, "feature/x": {second, "second"},
			"light": {second, "second"}, "v1": {second, "second"}, first: {first, "first"}, first[:8]: {first, "first"},
		} {
			g.cache = t.TempDir()
			g.requireFetches("file://"+g.dir, revision, want[0], want[1])
		}
	}
}

func TestGitSourceCheckoutsNeverChange(t *testing.T) {
	g := newGitSource(t)
	first := g.commit("first")
	old := g.requireFetches(g.dir, "main", first, "first")
	second := g.commit("second")
	edited := g.requireFetches(g.dir, "main", second, "second")
	g.requireContent(old, "first")

	require.NoError(t, os.WriteFile(filepath.Join(edited, "site.yml"), []byte("edited by a run"), 0o644))
	g.requireFetches(g.dir, "main", second, "second")
	g.requireContent(edited, "edited by a run")

	require.NoError(t, os.RemoveAll(g.dir))
	require.Equal(t, old, g.requireFetches(g.dir, first, first, "first"))
}

func TestGitSourceConcurrentFetches(t *testing.T) {
	g := newGitSource(t)
	commit := g.commit("first")
	dirs := make([]string, 6)
	var group sync.WaitGroup
	for i := range dirs {
		group.Go(func() {
			var err error
			dirs[i], _, err = source.FetchGit(t.Context(), g.dir, "main", g.cache)
			assert.NoError(t, err)
		})
	}
	group.Wait()
	left, err := filepath.Glob(g.cache + "/*/*")
	require.NoError(t, err)
	require.Equal(t, []string{g.requireFetches(g.dir, "main", commit, "first")}, left)
	for _, dir := range dirs {
		require.Equal(t, left[0], dir)
	}
}

func TestGitSourceSubmodulesFromAHook(t *testing.T) {
	role, g := newGitSource(t), newGitSource(t)
	role.commit("role")
	g.git("submodule", "add", "../"+filepath.Base(role.dir), "roles/web")
	commit := g.commit("play")
	t.Setenv("GIT_DIR", filepath.Join(role.dir, ".git"))
	dir := g.requireFetches(g.dir, "", commit, "play")
	g.requireContent(filepath.Join(dir, "roles/web"), "role")
	require.Equal(t, dir, g.requireFetches(g.dir, "", commit, "play"))
}

func TestGitSourceOverPlainHTTP(t *testing.T) {
	g := newGitSource(t)
	commit := g.commit("first")
	g.git("update-server-info")
	server := httptest.NewServer(http.FileServer(http.Dir(filepath.Join(g.dir, ".git"))))
	defer server.Close()
	g.requireFetches(server.URL, "main", commit, "first")

	_, _, err := source.FetchGit(t.Context(), strings.Replace(server.URL, "//", "//me:hunter2@", 1)+"/absent", "main", g.cache)
	require.ErrorContains(t, err, "not found")
	require.NotContains(t, err.Error(), "hunter2")
}

func TestGitSourceMistakes(t *testing.T) {
	g := newGitSource(t)
	g.commit("first")
	for _, c := range []struct{ url, revision, want string }{
		{g.dir, "mian", `did you mean "main"?`},
		{g.dir, "--help", "no such branch or tag"},
		{g.dir, "main:other", "no such branch or tag"},
		{g.dir, "abcdef", "no such branch, tag or commit"},
		{g.dir, strings.Repeat("a", 40), "no such branch, tag or commit"},
		{"--help", "main", "not the address of a repository"},
		{g.dir + "/absent", "main", "does not appear to be a git repository"},
	} {
		_, _, err := source.FetchGit(t.Context(), c.url, c.revision, g.cache)
		require.ErrorContains(t, err, c.want)
	}
	left, err := filepath.Glob(g.cache + "/*/*")
	require.NoError(t, err)
	require.Empty(t, left)
}
