// Package pkitest gives tests' servers the certificates that kubeadm would.
package pkitest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/util/keyutil"

	"kk.dev/kk/internal/cluster/pki"
)

// Issue returns, in PEM, a certificate for a server and client of the given names and addresses. ca is "ca" or "etcd/ca".
func Issue(t testing.TB, keys *pki.Keys, ca string, names ...string) (certificate, key []byte) {
	t.Helper()
	files := keys.Files()
	authority, err := tls.X509KeyPair(files[ca+".crt"], files[ca+".key"])
	require.NoError(t, err)
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: names[0]}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	for _, name := range names {
		if address := net.ParseIP(name); address != nil {
			template.IPAddresses = append(template.IPAddresses, address)
		} else {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, authority.Leaf, private.Public(), authority.PrivateKey)
	require.NoError(t, err)
	key, err = keyutil.MarshalPrivateKeyToPEM(private)
	require.NoError(t, err)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), key
}

// Server is the TLS of a server with such a certificate, which admits only clients of the same CA.
func Server(t testing.TB, keys *pki.Keys, ca string, names ...string) *tls.Config {
	t.Helper()
	certificate, err := tls.X509KeyPair(Issue(t, keys, ca, names...))
	require.NoError(t, err)
	clients := x509.NewCertPool()
	require.True(t, clients.AppendCertsFromPEM(keys.Files()[ca+".crt"]))
	return &tls.Config{Certificates: []tls.Certificate{certificate}, ClientCAs: clients, ClientAuth: tls.RequireAndVerifyClientCert}
}
