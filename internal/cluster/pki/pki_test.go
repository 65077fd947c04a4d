package pki_test

import (
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/tools/clientcmd"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"kk.dev/kk/internal/cluster/pki"
	"kk.dev/kk/internal/cluster/pki/pkitest"
)

var generate = sync.OnceValues(pki.Generate)

func generated(t *testing.T) *pki.Keys {
	t.Helper()
	keys, err := generate()
	require.NoError(t, err)
	return keys
}

func parse(t *testing.T, text []byte) *x509.Certificate {
	t.Helper()
	certificates, err := certutil.ParseCertsPEM(text)
	require.NoError(t, err)
	return certificates[0]
}

func verify(client *x509.Certificate, ca []byte, at time.Time) error {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	_, err := client.Verify(x509.VerifyOptions{Roots: roots, CurrentTime: at, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}})
	return err
}

// rsaAuthority is a cluster CA such as kubeadm makes.
func rsaAuthority(t *testing.T, files map[string][]byte, end time.Time) {
	t.Helper()
	key, err := keyutil.ParsePrivateKeyPEM(files["sa.key"])
	require.NoError(t, err)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "kubernetes"}, NotAfter: end, IsCA: true, BasicConstraintsValid: true}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.(*rsa.PrivateKey).Public(), key)
	require.NoError(t, err)
	files["ca.crt"], files["ca.key"] = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), files["sa.key"]
}

func TestGenerateMakesWhatKubeadmExpects(t *testing.T) {
	keys := generated(t)
	files := keys.Files()
	assert.ElementsMatch(t, []string{"ca.crt", "ca.key", "front-proxy-ca.crt", "front-proxy-ca.key", "etcd/ca.crt", "etcd/ca.key", "sa.key", "sa.pub"},
		slices.Collect(maps.Keys(files)))
	for path, name := range map[string]string{"ca.crt": "kubernetes", "front-proxy-ca.crt": "front-proxy-ca", "etcd/ca.crt": "etcd-ca"} {
		ca := parse(t, files[path])
		assert.Equal(t, name, ca.Subject.CommonName)
		assert.Equal(t, "P-256", ca.PublicKey.(*ecdsa.PublicKey).Params().Name)
		assert.NoError(t, verify(ca, files[path], time.Now().Add(-14*time.Hour)), "on a host whose clock is behind")
		assert.NoError(t, verify(ca, files[path], time.Now().AddDate(9, 0, 0)))
	}
	key, err := keyutil.ParsePrivateKeyPEM(files["sa.key"])
	require.NoError(t, err)
	assert.Equal(t, 2048, key.(*rsa.PrivateKey).N.BitLen())

	public, err := x509.MarshalPKIXPublicKey(parse(t, files["ca.crt"]).PublicKey)
	require.NoError(t, err)
	assert.Equal(t, fmt.Sprintf("%x", sha256.Sum256(public))[:16], keys.ID())
}

func TestKeysSurviveASecret(t *testing.T) {
	keys := generated(t)
	for name := range keys.SecretData() {
		assert.Empty(t, validation.IsConfigMapKey(name))
	}
	again, err := pki.FromSecretData(keys.SecretData())
	require.NoError(t, err)
	assert.Equal(t, keys.Files(), again.Files())
	assert.Equal(t, keys.ID(), again.ID())
	assert.Equal(t, "keys of cluster "+keys.ID(), fmt.Sprintf("%#v", keys))
}

func TestIDFollowsTheKeyAndNotTheCertificate(t *testing.T) {
	var ids []string
	for years := range 2 {
		files := generated(t).Files()
		rsaAuthority(t, files, time.Now().AddDate(1+years, 0, 0))
		keys, err := pki.FromFiles(files)
		require.NoError(t, err)
		ids = append(ids, keys.ID())
		client, err := keys.APIClient()
		require.NoError(t, err)
		assert.NoError(t, verify(client.Certificates[0].Leaf, files["ca.crt"], time.Now()))
	}
	assert.Equal(t, ids[0], ids[1])
	assert.NotEqual(t, generated(t).ID(), ids[0])
}

func TestFromFilesNamesEveryProblem(t *testing.T) {
	keys := generated(t)
	files := keys.Files()
	files["ca.key"], files["sa.key"] = files["etcd/ca.key"], files["etcd/ca.key"]
	files["front-proxy-ca.key"] = files["front-proxy-ca.key"][:80]
	delete(files, "front-proxy-ca.crt")
	files["etcd/ca.crt"], files["etcd/ca.key"] = pkitest.Issue(t, keys, "etcd/ca", "leaf")
	_, err := pki.FromFiles(files)
	assert.EqualError(t, err, `the cluster's keys cannot be used; restore them from /etc/kubernetes/pki of a control plane:
ca.key does not belong to ca.crt
front-proxy-ca.crt is missing or empty
front-proxy-ca.key holds no private key in PEM
etcd/ca.crt is not the certificate of an authority
sa.key does not belong to sa.pub`)
}

func TestClientsBelongToTheirOwnAuthority(t *testing.T) {
	keys := generated(t)
	files := keys.Files()
	api, err := keys.APIClient()
	require.NoError(t, err)
	etcd, err := keys.EtcdClient()
	require.NoError(t, err)
	for ca, client := range map[string]*tls.Config{"ca.crt": api, "etcd/ca.crt": etcd} {
		leaf := client.Certificates[0].Leaf
		assert.NoError(t, verify(leaf, files[ca], time.Now().Add(-time.Hour)))
		assert.Error(t, verify(leaf, files[ca], time.Now().Add(13*time.Hour)))
		assert.Error(t, verify(leaf, files["front-proxy-ca.crt"], time.Now()))
	}
	assert.Equal(t, []string{"system:masters"}, api.Certificates[0].Leaf.Subject.Organization)
}

func TestKubeconfig(t *testing.T) {
	keys := generated(t)
	text, err := keys.Kubeconfig("lab", "[2001:db8::1]:6443", 2*time.Hour)
	require.NoError(t, err)
	config, err := clientcmd.RESTConfigFromKubeConfig(text)
	require.NoError(t, err)
	assert.Equal(t, "https://[2001:db8::1]:6443", config.Host)
	assert.Equal(t, pki.ServerName, config.ServerName)
	admin := parse(t, config.CertData)
	assert.Equal(t, []string{"kubeadm:cluster-admins"}, admin.Subject.Organization)
	assert.NoError(t, verify(admin, config.CAData, time.Now().Add(time.Hour)))
	assert.Error(t, verify(admin, config.CAData, time.Now().Add(3*time.Hour)))

	_, err = keys.Kubeconfig("lab", "a:1", 0)
	assert.ErrorContains(t, err, "cannot be valid for 0s")
	_, err = keys.Kubeconfig("lab", "a:1", 11*365*24*time.Hour)
	assert.ErrorContains(t, err, "cannot outlast the cluster's CA")
}

func TestAnExpiredAuthorityIsReadButIssuesNothing(t *testing.T) {
	files := generated(t).Files()
	rsaAuthority(t, files, time.Date(2020, 1, 2, 0, 0, 0, 0, time.UTC))
	keys, err := pki.FromFiles(files)
	require.NoError(t, err)
	_, err = keys.APIClient()
	assert.ErrorContains(t, err, `"kubernetes" expired on 2020-01-02`)
}
