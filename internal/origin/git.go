package origin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/config"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/plumbing/transport"
	"github.com/go-git/go-git/v5/storage/filesystem"

	"kk.dev/kk/internal/gitref"
	"kk.dev/kk/internal/kube"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

// maxServerText bounds an error, which may hold a server's whole page.
const maxServerText = 600

// repository is a revision's way into a tree.
type repository struct {
	// address holds no password.
	address *transport.Endpoint
	login   gitLogin
	files   *tree
	// prefix is where its files go, and depth how many repositories it is a submodule of.
	prefix string
	depth  int
}

func fetchGit(ctx context.Context, source v1alpha1.GitSource, secret map[string][]byte, files *tree) (commit string, err error) {
	address, err := parseAddress(source.URL)
	if err != nil {
		return "", err
	}
	r := repository{address: address, login: gitLogin{secret: secret, home: address}, files: files, prefix: "."}
	type result struct {
		commit string
		err    error
	}
	// go-git's SSH handshake does not heed the context.
	done := make(chan result, 1)
	go func() {
		commit, err := r.checkOut(ctx, cmp.Or(source.Revision, "HEAD"))
		done <- result{commit, err}
	}()
	select {
	case <-ctx.Done():
		return "", ctx.Err()
	case result := <-done:
		return result.commit, result.err
	}
}

func parseAddress(url string) (*transport.Endpoint, error) {
	address, err := transport.NewEndpoint(url)
	switch {
	case err != nil:
		// The parser's own error could quote a password.
		return nil, errors.New("the URL is not the address of a repository")
	case address.Password != "", strings.HasPrefix(address.Protocol, "http") && address.User != "":
		return nil, errors.New(`the URL holds a login, which is stored in the clear; put "username" and "password" in a Secret, and name it in secretRef`)
	}
	return address, nil
}

func (r repository) checkOut(ctx context.Context, revision string) (id string, err error) {
	dir, err := os.MkdirTemp("", "kk-git-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(dir)
	commit, err := r.find(ctx, revision, dir)
	if err == nil {
		err = r.write(ctx, commit)
	}
	if errors.Is(err, transport.ErrAuthenticationRequired) && r.login.secret == nil {
		err = errors.New(`it needs a login; put "username" and "password" in a Secret, and name it in secretRef`)
	}
	if err != nil {
		return "", fmt.Errorf("fetching %s of %s: %s", revision, r.address, strings.TrimSpace(kube.Head(err.Error(), maxServerText)))
	}
	return commit.Hash.String(), nil
}

// find fetches a revision's objects into dir.
func (r repository) find(ctx context.Context, revision, dir string) (*object.Commit, error) {
	if r.address.Protocol == "file" {
		local, err := git.PlainOpen(r.address.Path)
		if err != nil {
			return nil, err
		}
		return commitOf(local, revision)
	}
	auth, err := r.login.authFor(r.address, dir)
	if err != nil {
		return nil, err
	}
	store := filesystem.NewStorage(osfs.New(dir), cache.NewObjectLRU(16*cache.MiByte))
	fetched, err := git.Init(store, nil)
	if err != nil {
		return nil, err
	}
	remote := git.NewRemote(store, &config.RemoteConfig{Name: git.DefaultRemoteName, URLs: []string{r.url()}})
	authority := r.login.secret["ca.crt"]
	refs, err := remote.ListContext(ctx, &git.ListOptions{Auth: auth, CABundle: authority})
	if err != nil {
		return nil, err
	}
	fetch := func(depth int, specs ...config.RefSpec) error {
		return remote.FetchContext(ctx, &git.FetchOptions{RefSpecs: specs, Depth: depth, Auth: auth, CABundle: authority, Tags: git.NoTags})
	}
	const wanted = "refs/kk/wanted"
	name, err := nameOf(revision, refs)
	if err != nil {
		return nil, err
	}
	if name != "" {
		if err := fetch(1, config.RefSpec("+"+name+":"+wanted)); err == nil {
			return commitOf(fetched, wanted)
		} else if !plumbing.IsHash(name) {
			return nil, err
		}
	}
	// A short id cannot be asked for, and some servers give no commit by its id.
	if err := fetch(0, "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"); err != nil {
		return nil, err
	}
	return commitOf(fetched, strings.ToLower(revision))
}

// url keeps user@host:path as it is, since ssh://user@host/path would start from the root.
func (r repository) url() string {
	if a := r.address; a.Protocol == "ssh" && !strings.HasPrefix(a.Path, "/") {
		return strings.TrimPrefix(fmt.Sprintf("%s@%s:%d:%s", a.User, a.Host, a.Port, a.Path), "@")
	}
	return r.address.String()
}

// nameOf returns one of the repository's own names or a whole id, and nothing for the start of an id.
func nameOf(revision string, refs []*plumbing.Reference) (string, error) {
	if plumbing.IsHash(revision) {
		return strings.ToLower(revision), nil
	}
	names := make([]string, len(refs))
	for i, ref := range refs {
		names[i] = ref.Name().String()
	}
	return gitref.Find(revision, names)
}

func commitOf(fetched *git.Repository, revision string) (*object.Commit, error) {
	id, err := fetched.ResolveRevision(plumbing.Revision(revision))
	if err != nil {
		return nil, errors.New("it has no such branch, tag or commit")
	}
	return fetched.CommitObject(*id)
}
