// Package registry reaches an OCI registry as an object's spec describes it.
package registry

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kk.dev/kk/internal/download"
	"kk.dev/kk/internal/kube"
	"kk.dev/kk/pkg/apis/v1alpha1"
)

// Options returns what a source names, and how to reach it with the login and the CA in its Secret.
// This machine's own Docker configuration is not used.
func Options(ctx context.Context, c client.Reader, namespace string, source v1alpha1.OCISource) (name.Reference, []remote.Option, error) {
	var secret corev1.Secret
	if ref := source.SecretRef; ref != nil {
		if err := kube.Get(ctx, c, client.ObjectKey{Namespace: namespace, Name: ref.Name}, &secret); err != nil {
			return nil, nil, fmt.Errorf("reading the registry's Secret in namespace %q: %w", namespace, err)
		}
	}
	return WithSecret(ctx, source, secret.Data)
}

// WithSecret is Options for a Secret that has been read.
func WithSecret(ctx context.Context, source v1alpha1.OCISource, secret map[string][]byte) (name.Reference, []remote.Option, error) {
	reference, err := parse(source)
	if err != nil {
		return nil, nil, err
	}
	transport := remote.DefaultTransport.(*http.Transport).Clone()
	login := authn.Anonymous
	if source.SecretRef != nil {
		if login, err = loginTo(reference.Context(), secret); err == nil {
			transport.TLSClientConfig, err = trusting(secret[corev1.ServiceAccountRootCAKey])
		}
		if err != nil {
			return nil, nil, fmt.Errorf("the Secret %q: %w", source.SecretRef.Name, err)
		}
	}
	options := []remote.Option{remote.WithContext(ctx), remote.WithAuth(login), remote.WithUserAgent("kk")}
	if source.PlainHTTP {
		return reference, append(options, remote.WithTransport(transport)), nil
	}
	return reference, append(options, remote.WithTransport(onlyTLS{transport})), nil
}

func parse(source v1alpha1.OCISource) (name.Reference, error) {
	var options []name.Option
	if source.PlainHTTP {
		options = append(options, name.Insecure)
	}
	reference, err := name.ParseReference(strings.TrimPrefix(source.Reference, "oci://"), options...)
	if err != nil {
		// The text may hold a password, so it is not repeated.
		return nil, errors.New("the reference is not REGISTRY/REPOSITORY, in lower case, with perhaps a :TAG or @DIGEST; a login belongs in secretRef")
	}
	return reference, nil
}

// onlyTLS stops the library from falling back to plain HTTP, as it does for private addresses.
type onlyTLS struct{ http.RoundTripper }

func (t onlyTLS) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Scheme != "https" {
		return nil, errors.New("a registry without TLS needs plainHTTP: true")
	}
	response, err := t.RoundTripper.RoundTrip(request)
	if _, untrusted := errors.AsType[x509.UnknownAuthorityError](err); untrusted {
		err = fmt.Errorf(`%w; put its CA in a Secret as "ca.crt", and name that in secretRef`, err)
	}
	return response, err
}

func loginTo(repository name.Repository, secret map[string][]byte) (authn.Authenticator, error) {
	user, password := secret[corev1.BasicAuthUsernameKey], secret[corev1.BasicAuthPasswordKey]
	switch config := secret[corev1.DockerConfigJsonKey]; {
	case len(config) > 0:
		return dockerLogin(repository, config)
	case len(user) > 0 && len(password) > 0:
		// A Secret made from a file ends in a newline.
		return &authn.Basic{Username: strings.TrimRight(string(user), "\r\n"), Password: strings.TrimRight(string(password), "\r\n")}, nil
	case len(user) == 0 && len(password) == 0 && len(secret[corev1.ServiceAccountRootCAKey]) > 0:
		return authn.Anonymous, nil
	}
	return nil, errors.New(`it needs ".dockerconfigjson", or "username" and "password", or only "ca.crt"`)
}

// dockerLogin takes the longest entry that the repository is under, as the kubelet does.
func dockerLogin(repository name.Repository, text []byte) (authn.Authenticator, error) {
	var config struct{ Auths map[string]authn.AuthConfig }
	if json.Unmarshal(text, &config) != nil {
		return nil, errors.New(`its ".dockerconfigjson" is not a Docker configuration; make it with kubectl create secret docker-registry`)
	}
	var best string
	var login authn.Authenticator
	entries := slices.Sorted(maps.Keys(config.Auths))
	for _, entry := range entries {
		host, path, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(entry, "https://"), "http://"), "/")
		if path = strings.Trim(path, "/"); path == "v1" || path == "v2" {
			path = ""
		}
		registry, err := name.NewRegistry(host)
		prefix := strings.TrimSuffix(registry.RegistryStr()+"/"+path, "/") + "/"
		if err == nil && strings.HasPrefix(repository.Name()+"/", prefix) && len(prefix) > len(best) {
			best, login = prefix, authn.FromConfig(config.Auths[entry])
		}
	}
	if login == nil {
		return nil, fmt.Errorf(`its ".dockerconfigjson" has no login for %s, only for %q`, repository.RegistryStr(), entries)
	}
	return login, nil
}

func trusting(authority []byte) (*tls.Config, error) {
	if len(authority) == 0 {
		return nil, nil
	}
	config, ok := download.Trusting(authority)
	if !ok {
		return nil, errors.New(`its "ca.crt" holds no PEM certificate`)
	}
	return config, nil
}
