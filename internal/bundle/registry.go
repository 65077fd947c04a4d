package bundle

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"kk.dev/kk/internal/blob"
	"kk.dev/kk/internal/download"
)

// RegistryOptions say how to reach a registry.
type RegistryOptions struct {
	// CA holds certificates in PEM, to trust beside the system's.
	CA []byte
	// With no Username, Docker's credentials are used.
	Username, Password string
}

// Registry is a folder of a registry, to push to.
type Registry struct {
	// username is the one that kk logs in with, if it knows of one.
	username       string
	ca             []byte
	scheme, prefix string
	host           name.Registry
	pusher         *remote.Pusher
	puller         *remote.Puller
}

// NewRegistry takes HOST[:PORT][/PREFIX]. It speaks TLS, unless http:// comes first. It sends nothing yet.
func NewRegistry(ctx context.Context, address string, o RegistryOptions) (*Registry, error) {
	r, err := parseRegistry(address)
	if err != nil {
		return nil, err
	}
	inner := remote.DefaultTransport.(*http.Transport).Clone()
	inner.ResponseHeaderTimeout = 5 * time.Minute
	if o.CA != nil {
		roots, err := x509.SystemCertPool()
		if err != nil {
			roots = x509.NewCertPool()
		}
		if !roots.AppendCertsFromPEM(o.CA) {
			return nil, errors.New("--ca-file holds no certificate in PEM")
		}
		if r.scheme == "http" {
			return nil, errors.New("--ca-file has no use with http://; drop one of them")
		}
		r.ca, inner.TLSClientConfig = o.CA, &tls.Config{RootCAs: roots}
	}
	var login authn.Authenticator = &authn.Basic{Username: o.Username, Password: o.Password}
	if o.Username == "" {
		if login, err = authn.Resolve(ctx, authn.DefaultKeychain, r.host); err != nil {
			return nil, fmt.Errorf("cannot read Docker's credentials for %s; mend them, or give --username: %w", r.host, err)
		}
	}
	if config, err := authn.Authorization(ctx, login); err == nil {
		r.username = config.Username
	}
	secured := download.FixScheme(inner, r.host.RegistryStr(), r.scheme)
	options := []remote.Option{remote.WithAuth(login), remote.WithTransport(secured), remote.WithUserAgent("kk")}
	if r.pusher, err = remote.NewPusher(options...); err != nil {
		return nil, err
	}
	r.puller, err = remote.NewPuller(options...)
	return r, err
}

func parseRegistry(address string) (*Registry, error) {
	if strings.Contains(address, "@") {
		return nil, errors.New("the registry's address must hold no user or password; use --username and --password-stdin")
	}
	r := &Registry{scheme: "https"}
	rest, plain := strings.CutPrefix(address, "http://")
	var options []name.Option
	if plain {
		r.scheme, options = "http", []name.Option{name.Insecure}
	} else {
		rest = strings.TrimPrefix(rest, "https://")
	}
	host, prefix, _ := strings.Cut(strings.TrimRight(rest, "/"), "/")
	_, err := parseName(host + "/" + path.Join(prefix, "x") + ":x")
	if err == nil {
		r.host, err = name.NewRegistry(host, options...)
	}
	if r.prefix = prefix; err != nil || prefix != "" && path.Clean("/"+prefix) != "/"+prefix {
		return nil, fmt.Errorf("%q is not a registry; write HOST[:PORT][/PREFIX], with the prefix in lower case", address)
	}
	return r, nil
}

// MirrorPath returns the folder that takes the images of a registry, given as images name it.
func MirrorPath(registry string) string {
	return strings.Trim(regexp.MustCompile(`[^a-z0-9.-]+`).ReplaceAllString(strings.ToLower(registry), "_"), "_")
}

// mirror is where containerd finds the pushed images of one registry.
type mirror struct{ registry, url string }

// mirrors returns the mirror of each registry that the bundles' images name.
func (r *Registry) mirrors(bundles []*Bundle) []mirror {
	var mirrors []mirror
	for _, b := range bundles {
		for _, t := range b.layout.targets {
			if from := t.ref.registry; from != "" {
				mirrors = append(mirrors, mirror{from, r.scheme + "://" + path.Join(r.host.RegistryStr(), "v2", r.prefix, MirrorPath(from))})
			}
		}
	}
	slices.SortFunc(mirrors, func(a, b mirror) int { return strings.Compare(a.registry, b.registry) })
	return slices.Compact(mirrors)
}

// repository returns where an image goes, or for the zero reference the artifact.
func (r *Registry) repository(ref reference) name.Repository {
	if ref == (reference{}) {
		return r.host.Repo(r.prefix, artifactName)
	}
	return r.host.Repo(r.prefix, MirrorPath(ref.registry), ref.repository)
}

// digestTag is the tag of what has none of its own. Registries may collect what is not tagged.
func digestTag(digest blob.Digest) string { return "kk-" + digest.Hex()[:16] }

func hasStatus(err error, codes ...int) bool {
	failure, ok := errors.AsType[*transport.Error](err)
	return ok && slices.Contains(codes, failure.StatusCode)
}

// explain adds the remedy to the usual failures.
func (r *Registry) explain(err error) error {
	var remedy string
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		remedy = "Give the certificate of the registry's CA with --ca-file"
	} else if _, ok := errors.AsType[tls.RecordHeaderError](err); ok || errors.Is(err, http.ErrSchemeMismatch) {
		remedy = "If the registry has no TLS, put http:// before its address"
	} else if hasStatus(err, http.StatusUnauthorized, http.StatusForbidden) && r.username == "" {
		remedy = "Log in with `docker login`, or give --username with --password-stdin or --password-file"
	} else if hasStatus(err, http.StatusUnauthorized, http.StatusForbidden) {
		remedy = fmt.Sprintf("Check the password of %q, that this user may push, and that the prefix exists", r.username)
	} else {
		return err
	}
	return fmt.Errorf("%w\n  %s", err, remedy)
}
