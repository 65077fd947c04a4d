package proxy

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/subtle"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"kk.dev/kk/pkg/proxy/internal/apiserver"
)

// publishedName names the cluster, user and context of a published kubeconfig.
const publishedName = "kk-serve"

// Endpoint is the embedded API on a loopback port.
type Endpoint struct {
	URL string

	server     *http.Server
	kubeconfig string
	written    []byte
}

// Publish serves the embedded API over TLS on a loopback address, such as 127.0.0.1:0, to whoever has the token in the
// kubeconfig that it writes. The token and the certificate last as long as the Endpoint.
func (c *Connection) Publish(address, kubeconfig string) (*Endpoint, error) {
	if !c.Embedded {
		return nil, errors.New("only the embedded API can be served; kubectl can reach a cluster by itself")
	}
	at, err := loopbackAddress(address)
	if err != nil {
		return nil, err
	}
	certificate, err := selfSigned(at.Addr())
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", at.String())
	if err != nil {
		return nil, err
	}
	token := rand.Text() + rand.Text()
	e := &Endpoint{URL: "https://" + listener.Addr().String(), kubeconfig: kubeconfig, server: &http.Server{
		Handler:           requireToken(token, forwardTo(c.Config.Transport)),
		TLSConfig:         &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS13},
		ReadHeaderTimeout: 30 * time.Second,
		ErrorLog:          log.New(verboseLog{}, "", 0),
	}}
	e.written, err = clientcmd.Write(clientcmdapi.Config{
		CurrentContext: publishedName,
		Contexts:       map[string]*clientcmdapi.Context{publishedName: {Cluster: publishedName, AuthInfo: publishedName, Namespace: c.Namespace}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{publishedName: {Token: token}},
		Clusters: map[string]*clientcmdapi.Cluster{publishedName: {
			Server: e.URL, CertificateAuthorityData: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Certificate[0]}),
		}},
	})
	if err == nil {
		err = writeKubeconfig(kubeconfig, e.written)
	}
	if err != nil {
		listener.Close()
		return nil, err
	}
	go func() { _ = e.server.ServeTLS(listener, "", "") }()
	return e, nil
}

// Close stops serving, and removes the kubeconfig unless it has been replaced.
func (e *Endpoint) Close() error {
	err := e.server.Close()
	if text, _ := os.ReadFile(e.kubeconfig); bytes.Equal(text, e.written) {
		err = errors.Join(err, os.Remove(e.kubeconfig))
	}
	return err
}

// loopbackAddress looks up no names: a resolver could answer with anything.
func loopbackAddress(address string) (netip.AddrPort, error) {
	literal := address
	if port, ok := strings.CutPrefix(address, "localhost:"); ok {
		literal = "127.0.0.1:" + port
	}
	at, err := netip.ParseAddrPort(literal)
	if err != nil || !at.Addr().IsLoopback() {
		return at, fmt.Errorf("%q is not a loopback address and port, such as 127.0.0.1:6443; from another machine, use an SSH tunnel", address)
	}
	return at, nil
}

func selfSigned(address netip.Addr) (tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: publishedName}, IPAddresses: []net.IP{address.AsSlice()}, DNSNames: []string{"localhost"},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(10, 0, 0),
		KeyUsage: x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		IsCA: true, BasicConstraintsValid: true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, err
}

func requireToken(token string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+token)) != 1 {
			apiserver.WriteError(w, r, apierrors.NewUnauthorized("Unauthorized"))
			return
		}
		if r.Header.Get(authenticationv1.ImpersonateUserHeader) != "" {
			apiserver.WriteError(w, r, apierrors.NewBadRequest("the embedded API has one user, who cannot act as another"))
			return
		}
		next.ServeHTTP(w, r)
	})
}

func forwardTo(embedded http.RoundTripper) http.Handler {
	return &httputil.ReverseProxy{
		Transport: embedded, FlushInterval: -1, ErrorLog: log.New(verboseLog{}, "", 0),
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host, _ = strings.Cut(embeddedHost, "://")
			for _, name := range []string{"Authorization", "Accept-Encoding", "Connection", "Upgrade", apiserver.WriteHeader, apiserver.ResumeHeader} {
				r.Out.Header.Del(name)
			}
		},
		ErrorHandler: func(w http.ResponseWriter, r *http.Request, err error) {
			apiserver.WriteError(w, r, apierrors.NewServiceUnavailable(err.Error()))
		},
	}
}

// writeKubeconfig replaces only a file that an earlier Publish wrote: any other may hold the keys to a cluster.
func writeKubeconfig(path string, text []byte) error {
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		old, err := clientcmd.LoadFromFile(path)
		if err != nil || old.Clusters[publishedName] == nil || len(old.Clusters) != 1 || len(old.AuthInfos) != 1 {
			return fmt.Errorf("%s exists and was not written by kk serve; name another file, or remove it", path)
		}
	}
	draft, err := os.CreateTemp(filepath.Dir(path), ".kubeconfig")
	if err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	defer os.Remove(draft.Name())
	_, err = draft.Write(text)
	if err := errors.Join(err, draft.Close()); err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	return os.Rename(draft.Name(), path)
}
