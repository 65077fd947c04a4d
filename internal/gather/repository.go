package gather

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"kk.dev/kk/internal/blob"
	"kk.dev/kk/internal/download"
)

const (
	acceptManifests = string(types.OCIImageIndex + "," + types.DockerManifestList + "," + types.OCIManifestSchema1 + "," + types.DockerManifestSchema2)
	maxTagPages     = 100
)

// repository is one repository of a registry, logged in to. go-containerregistry does the login.
// The transfers are download's, which can carry on where an earlier run stopped.
type repository struct {
	*registries
	base *url.URL
	http *http.Client
}

// open connects to a server. Unless at has a scheme, it uses HTTPS, and on loopback HTTP if that fails.
func (r *registries) open(ctx context.Context, at *url.URL, repositoryPath string) (*repository, error) {
	scheme := at.Scheme
	if host := at.Hostname(); scheme == "" && host != "localhost" && !net.ParseIP(host).IsLoopback() {
		scheme = "https"
	}
	var options []name.Option
	if scheme != "https" {
		options = append(options, name.Insecure)
	}
	registry, err := name.NewRegistry(at.Host, options...)
	if err != nil {
		return nil, err
	}
	repositoryPath = path.Join("/", at.Path, repositoryPath)[1:]
	repo := registry.Repo(repositoryPath)
	login, err := loginFor(ctx, repo, at.User)
	if err != nil {
		return nil, fmt.Errorf("cannot read Docker's credentials for %s: %w", at.Host, err)
	}
	inner := download.FixScheme(r.transport(at.Host), registry.RegistryStr(), scheme)
	var loggedIn http.RoundTripper
	err = r.client.Retry(ctx, func() (err error) {
		loggedIn, err = transport.NewWithContext(ctx, registry, login, inner, []string{repo.Scope(transport.PullScope)})
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", at.Host, err)
	}
	base := &url.URL{Scheme: cmp.Or(scheme, "http"), Host: registry.RegistryStr(), Path: "/v2/" + repositoryPath}
	return &repository{r, base, &http.Client{Transport: loggedIn}}, nil
}

func loginFor(ctx context.Context, repo name.Repository, user *url.Userinfo) (authn.Authenticator, error) {
	if user == nil {
		return authn.Resolve(ctx, authn.DefaultKeychain, repo)
	}
	password, _ := user.Password()
	return &authn.Basic{Username: user.Username(), Password: password}, nil
}

func (r *repository) manifest(ctx context.Context, id string) (*manifest, error) {
	want := blob.Digest(id)
	if data, err := r.blobs.Read(want); err == nil { // Docker Hub counts requests for manifests
		return parseManifest(data, "")
	}
	u := r.base.JoinPath("manifests", id)
	data, header, err := r.client.Read(ctx, download.Request{URL: u, Via: r.http, Accept: acceptManifests}, maxManifest)
	if err != nil {
		return nil, err
	}
	if got := blob.Of(data); want.Check() == nil && got != want {
		return nil, fmt.Errorf("%s: %w", u, &blob.MismatchError{Want: want, Got: got})
	}
	return parseManifest(data, header.Get("Content-Type"))
}

func (r *repository) blob(ctx context.Context, d blob.Digest, bar *download.Bar) error {
	_, err := r.client.Store(ctx, download.Request{URL: r.base.JoinPath("blobs", string(d)), Via: r.http}, d, bar)
	return err
}

func (r *repository) tags(ctx context.Context) (tags []string, err error) {
	u := r.base.JoinPath("tags", "list")
	for range maxTagPages {
		data, header, err := r.client.Read(ctx, download.Request{URL: u, Via: r.http}, maxManifest)
		if err != nil {
			return nil, err
		}
		var page struct{ Tags []string }
		if err := json.Unmarshal(data, &page); err != nil {
			return nil, fmt.Errorf("the list of its tags cannot be read: %w", err)
		}
		tags = append(tags, page.Tags...)
		link, _, more := strings.Cut(strings.TrimPrefix(header.Get("Link"), "<"), ">")
		next, err := url.Parse(link)
		if !more || err != nil {
			return tags, nil
		}
		u.RawQuery = next.RawQuery
	}
	return nil, fmt.Errorf("it has more than %d tags; give an exact version", len(tags))
}
