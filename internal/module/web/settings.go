package web

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"

	"golang.org/x/net/http/httpproxy"

	"kk.dev/kk/internal/module/remote"
	"kk.dev/kk/internal/module/tool"
)

// hostSettings is what a client running on the host would have found there.
type hostSettings struct {
	proxies httpproxy.Config
	netrc   string
	tls     *tls.Config
}

const readBundle = `for f in "$SSL_CERT_FILE" /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt /etc/ssl/ca-bundle.pem /etc/ssl/cert.pem; do
  if [ -f "$f" ]; then exec cat "$f"; fi
done`

func readSettings(ctx context.Context, c *client) (*hostSettings, error) {
	answers, err := tool.Probe(ctx, c.task,
		`printf %s "${http_proxy:-$HTTP_PROXY}"`, `printf %s "${https_proxy:-$HTTPS_PROXY}"`, `printf %s "${no_proxy:-$NO_PROXY}"`,
		fmt.Sprintf(`%t && cat "${NETRC:-$HOME/.netrc}"`, c.UseNetrc))
	if err != nil {
		return nil, err
	}
	settings := &hostSettings{netrc: answers[3].Stdout}
	if c.UseProxy {
		settings.proxies = httpproxy.Config{HTTPProxy: answers[0].Text(), HTTPSProxy: answers[1].Text(), NoProxy: answers[2].Text()}
	}
	return settings, nil
}

// readTLS is apart from readSettings because a bundle is large, and plain HTTP does without.
func readTLS(ctx context.Context, c *client) (*tls.Config, error) {
	read := func(path string) string {
		if path == "" {
			return ""
		}
		return "cat " + remote.Path(path)
	}
	bundle := read(c.caPath)
	if bundle == "" && c.ValidateCerts {
		bundle = readBundle
	}
	answers, err := tool.Probe(ctx, c.task, bundle, read(c.ClientCert), read(c.ClientKey))
	if err != nil {
		return nil, err
	}
	if err := errors.Join(answers[0].Err("read the trusted certificates"), answers[1].Err("read client_cert"), answers[2].Err("read client_key")); err != nil {
		return nil, err
	}
	config := &tls.Config{InsecureSkipVerify: !c.ValidateCerts}
	// A host without a bundle borrows the trust of the machine that kk runs on.
	if pool := x509.NewCertPool(); pool.AppendCertsFromPEM([]byte(answers[0].Stdout)) {
		config.RootCAs = pool
	} else if c.caPath != "" {
		return nil, fmt.Errorf("ca_path %s holds no PEM certificate", c.caPath)
	}
	if c.ClientCert != "" {
		pair, err := tls.X509KeyPair([]byte(answers[1].Stdout), []byte(answers[2].Stdout+"\n"+answers[1].Stdout))
		if err != nil {
			return nil, fmt.Errorf("client_cert %s: %w", c.ClientCert, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
