package source

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"kk.dev/kk/internal/gitref"
)

const (
	draftPrefix = "fetching-"
	// abandonedAfter is the age at which an unfinished checkout is taken for that of a killed process.
	abandonedAfter = 24 * time.Hour
)

// FetchGit returns a checkout, with its submodules, of a branch, tag or commit;
// "" is the default branch. A checkout appears whole or not at all and is never
// updated, so any number of runs may share cacheDir. A cached commit that is
// named in full needs no network.
func FetchGit(ctx context.Context, url, revision, cacheDir string) (dir, commit string, err error) {
	if _, err := exec.LookPath("git"); err != nil {
		return "", "", errors.New("a playbook from a git repository needs the git program, which is not on $PATH: install it, or copy the repository here and give a path")
	}
	revision = cmp.Or(revision, "HEAD")
	dir, commit, err = fetchGit(ctx, url, revision, cacheDir)
	if ctx.Err() != nil {
		return "", "", ctx.Err()
	} else if err != nil {
		return "", "", errors.New(withoutCredentials(fmt.Sprintf("fetching %s of %s: %v", revision, url, err)))
	}
	return dir, commit, nil
}

func withoutCredentials(text string) string {
	return regexp.MustCompile(`(https?://)[^/\s]*@`).ReplaceAllString(text, "$1***@")
}

func fetchGit(ctx context.Context, url, revision, cacheDir string) (dir, commit string, err error) {
	if url == "" || strings.HasPrefix(url, "-") {
		return "", "", errors.New("that is not the address of a repository")
	}
	if _, err := os.Stat(url); err == nil {
		url = absolute(url)
	}
	digest := sha256.Sum256([]byte(url))
	r := repository{url: url, cache: absolute(filepath.Join(cacheDir, fmt.Sprintf("%x", digest[:8])))}
	if err := os.MkdirAll(r.cache, 0o700); err != nil {
		return "", "", err
	}
	want, err := r.resolve(ctx, revision)
	if err != nil {
		return "", "", err
	}
	if want.commit != "" {
		if dir, exists := r.place(ctx, want.commit); exists {
			return dir, want.commit, nil
		}
	}
	r.removeAbandoned()
	draft, err := os.MkdirTemp(r.cache, draftPrefix)
	if err != nil {
		return "", "", err
	}
	defer os.RemoveAll(draft)
	if commit, err = r.checkOut(ctx, draft, want); err != nil {
		return "", "", err
	}
	dir, exists := r.place(ctx, commit)
	if !exists {
		if err := os.Rename(draft, dir); err != nil && !errors.Is(err, os.ErrExist) {
			return "", "", err
		}
	}
	return dir, commit, nil
}

type repository struct{ url, cache string }

// target is what to fetch. commit is empty while name is only the start of one.
type target struct {
	name, commit string
	sha256       bool
}

func (r repository) resolve(ctx context.Context, revision string) (target, error) {
	id := strings.ToLower(revision)
	if gitref.IsID(id) && (len(id) == 40 || len(id) == 64) {
		return target{name: id, commit: id, sha256: len(id) == 64}, nil
	}
	listing, err := git(ctx, r.cache, "ls-remote", "--", r.url)
	if err != nil {
		return target{}, err
	}
	ids, refs, idSize := map[string]string{}, []string{}, 0
	for line := range strings.Lines(listing) {
		id, ref, _ := strings.Cut(strings.TrimSpace(line), "\t")
		ids[ref], refs, idSize = id, append(refs, ref), len(id)
	}
	ref, err := gitref.Find(revision, refs)
	if ref == "" {
		return target{name: id, sha256: idSize == 64}, err
	}
	return target{name: ref, commit: cmp.Or(ids[ref+"^{}"], ids[ref]), sha256: idSize == 64}, nil
}

// place returns where a commit's checkout is, or should go. It passes over one whose tracked files have been edited.
func (r repository) place(ctx context.Context, commit string) (dir string, exists bool) {
	dir = filepath.Join(r.cache, commit)
	for n := 2; ; n++ {
		if _, err := os.Lstat(dir); err != nil {
			return dir, false
		}
		edits, err := git(ctx, dir, "--git-dir=.git", "--no-optional-locks", "diff", "--name-only", "--ignore-submodules=untracked", commit, "--")
		if err == nil && edits == "" {
			return dir, true
		}
		dir = filepath.Join(r.cache, fmt.Sprintf("%s-%d", commit, n))
	}
}

func (r repository) checkOut(ctx context.Context, dir string, want target) (commit string, err error) {
	create := []string{"init", "--quiet", "--template="}
	if want.sha256 {
		create = append(create, "--object-format=sha256")
	}
	if _, err := git(ctx, dir, create...); err != nil {
		return "", err
	}
	fetched := "FETCH_HEAD"
	if want.commit != "" {
		_, err = git(ctx, dir, "fetch", "--quiet", "--depth=1", "--no-tags", "--", r.url, want.name)
	}
	if want.commit == "" || err != nil {
		// A short id cannot be asked for, and some servers give neither a single commit nor a shallow history.
		fetched = cmp.Or(want.commit, want.name)
		refspecs := []string{"+refs/heads/*:refs/remotes/origin/*", "+refs/tags/*:refs/tags/*"}
		if _, err := git(ctx, dir, append([]string{"fetch", "--quiet", "--", r.url}, refspecs...)...); err != nil {
			return "", err
		}
	}
	if commit, err = git(ctx, dir, "rev-parse", "--quiet", "--verify", fetched+"^{commit}"); err != nil {
		return "", errors.New("it has no such branch, tag or commit, or more than one commit that starts so")
	}
	if _, err := git(ctx, dir, "checkout", "--quiet", "--detach", commit); err != nil {
		return "", err
	}
	if err := checkLFS(ctx, dir); err != nil {
		return "", err
	}
	if _, err := os.Lstat(filepath.Join(dir, ".gitmodules")); err != nil {
		return commit, nil
	}
	_, err = git(ctx, dir, "-c", "remote.origin.url="+r.url, "submodule", "--quiet", "update", "--init", "--recursive")
	return commit, err
}

func (r repository) removeAbandoned() {
	entries, _ := os.ReadDir(r.cache)
	for _, e := range entries {
		if info, err := e.Info(); err == nil && strings.HasPrefix(e.Name(), draftPrefix) && time.Since(info.ModTime()) > abandonedAfter {
			os.RemoveAll(filepath.Join(r.cache, e.Name()))
		}
	}
}

// repositoryVariables are set when kk is run from a git hook, and would point git at the user's own repository.
var repositoryVariables = []string{
	"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES",
	"GIT_COMMON_DIR", "GIT_NAMESPACE", "GIT_PREFIX", "GIT_QUARANTINE_PATH", "GIT_SHALLOW_FILE",
}

func git(ctx context.Context, dir string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "git", append([]string{"-c", "core.autocrlf=false", "-c", "maintenance.auto=false"}, args...)...)
	cmd.Dir, cmd.WaitDelay = dir, time.Second
	cmd.Env = slices.DeleteFunc(cmd.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains(repositoryVariables, name)
	})
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	// ssh may leave a shared connection behind that holds the pipes open.
	if err := cmd.Run(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return "", fmt.Errorf("git: %s", cmp.Or(strings.TrimSpace(stderr.String()), err.Error()))
	}
	return strings.TrimSpace(stdout.String()), nil
}
