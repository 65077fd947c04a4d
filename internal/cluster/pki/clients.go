package pki

import (
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"strings"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// ServerName is in every API server's certificate, whichever address leads to it.
const ServerName = "kubernetes.default.svc"

// ownValidity outlasts any one run. The key never leaves this process's memory.
const ownValidity = 12 * time.Hour

// APIClient is how kk itself talks to the API. Its group needs no RBAC binding, which kubeadm may not have made yet.
func (k *Keys) APIClient() (*tls.Config, error) {
	return k.cluster.client(pkix.Name{CommonName: "kk", Organization: []string{"system:masters"}}, ServerName)
}

// EtcdClient is how kk talks to a member of etcd on that member's loopback.
func (k *Keys) EtcdClient() (*tls.Config, error) {
	return k.etcd.client(pkix.Name{CommonName: "kk"}, "localhost")
}

func (a *authority) client(subject pkix.Name, server string) (*tls.Config, error) {
	issued, err := a.issue(subject, ownValidity)
	if err != nil {
		return nil, err
	}
	certificate, err := tls.X509KeyPair(issued.certificate, issued.key)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	for _, root := range a.trusted {
		roots.AddCert(root)
	}
	return &tls.Config{MinVersion: tls.VersionTLS12, ServerName: server, RootCAs: roots, Certificates: []tls.Certificate{certificate}}, nil
}

// Kubeconfig makes an administrator's kubeconfig for server, which is HOST:PORT or a URL.
// Its rights come from kubeadm's RBAC binding, so they can be taken away.
func (k *Keys) Kubeconfig(name, server string, validity time.Duration) ([]byte, error) {
	if validity <= 0 {
		return nil, fmt.Errorf("a kubeconfig cannot be valid for %s: give a time such as 24h", validity)
	}
	if end := k.cluster.certificate.NotAfter; time.Now().Before(end) && validity > time.Until(end) {
		return nil, fmt.Errorf("a kubeconfig cannot outlast the cluster's CA, which ends on %s: give a shorter time", end.Format(time.DateOnly))
	}
	issued, err := k.cluster.issue(pkix.Name{CommonName: "kubernetes-admin", Organization: []string{"kubeadm:cluster-admins"}}, validity)
	if err != nil {
		return nil, err
	}
	if !strings.Contains(server, "://") {
		server = "https://" + server
	}
	// Names that hold the cluster's let several such files be merged.
	user := name + "-admin"
	return clientcmd.Write(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{
			name: {Server: server, TLSServerName: ServerName, CertificateAuthorityData: k.files[clusterCA+".crt"]},
		},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{user: {ClientCertificateData: issued.certificate, ClientKeyData: issued.key}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: user}},
		CurrentContext: name,
	})
}
