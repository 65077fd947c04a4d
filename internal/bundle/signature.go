package bundle

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/crypto/ssh"
)

// The format is that of OpenSSH's PROTOCOL.sshsig.
const (
	// signatureNamespace keeps a signature made for something else, such as a Git commit, from counting here.
	signatureNamespace = "kk-bundle"
	signatureMagic     = "SSHSIG"
	signatureArmor     = "SSH SIGNATURE"
	maxSignature       = 64 << 10
)

type envelope struct {
	Version   uint32
	PublicKey []byte
	Namespace string
	Reserved  string
	Hash      string
	Signature []byte
}

// signedData returns what the key signs, for a message.
func (e envelope) signedData(message []byte) ([]byte, error) {
	var sum []byte
	switch e.Hash {
	case "sha512":
		array := sha512.Sum512(message)
		sum = array[:]
	case "sha256":
		array := sha256.Sum256(message)
		sum = array[:]
	default:
		return nil, fmt.Errorf("the hash %q is unknown", e.Hash)
	}
	return append([]byte(signatureMagic), ssh.Marshal(struct {
		Namespace, Reserved, Hash string
		Sum                       []byte
	}{e.Namespace, e.Reserved, e.Hash, sum})...), nil
}

func sign(signer ssh.Signer, message []byte) ([]byte, error) {
	e := envelope{Version: 1, PublicKey: signer.PublicKey().Marshal(), Namespace: signatureNamespace, Hash: "sha512"}
	data, err := e.signedData(message)
	if err != nil {
		return nil, err
	}
	var signature *ssh.Signature
	if versatile, ok := signer.(ssh.AlgorithmSigner); ok && plainKey(signer.PublicKey()).Type() == ssh.KeyAlgoRSA {
		signature, err = versatile.SignWithAlgorithm(rand.Reader, data, ssh.KeyAlgoRSASHA512)
	} else {
		signature, err = signer.Sign(rand.Reader, data)
	}
	if err != nil {
		return nil, err
	}
	e.Signature = ssh.Marshal(signature)
	armored := pem.EncodeToMemory(&pem.Block{Type: signatureArmor, Bytes: append([]byte(signatureMagic), ssh.Marshal(e)...)})
	// A signature that the site would refuse is better found out here.
	_, err = signerOf(armored, message)
	return armored, err
}

// signerOf returns the key that made a valid signature of the message.
func signerOf(armored, message []byte) (ssh.PublicKey, error) {
	block, rest := pem.Decode(armored)
	if block == nil || block.Type != signatureArmor || len(rest) > 0 || !bytes.HasPrefix(block.Bytes, []byte(signatureMagic)) {
		return nil, errors.New("it is not an SSH signature")
	}
	var e envelope
	var signature ssh.Signature
	if ssh.Unmarshal(block.Bytes[len(signatureMagic):], &e) != nil || ssh.Unmarshal(e.Signature, &signature) != nil || e.Version != 1 {
		return nil, errors.New("it is not an SSH signature of version 1")
	}
	if e.Namespace != signatureNamespace {
		return nil, fmt.Errorf("its namespace is %q, and should be %q", e.Namespace, signatureNamespace)
	}
	if signature.Format == ssh.KeyAlgoRSA || signature.Format == "ssh-dss" {
		return nil, fmt.Errorf("%s uses SHA-1, which can be forged", signature.Format)
	}
	key, err := ssh.ParsePublicKey(e.PublicKey)
	if err != nil {
		return nil, err
	}
	data, err := e.signedData(message)
	if err == nil {
		err = key.Verify(data, &signature)
	}
	if err != nil {
		return nil, err
	}
	return plainKey(key), nil
}

// plainKey returns the key of a certificate. Trust goes to keys, not to their issuers.
func plainKey(key ssh.PublicKey) ssh.PublicKey {
	if certificate, ok := key.(*ssh.Certificate); ok {
		return certificate.Key
	}
	return key
}

func sameKey(a, b ssh.PublicKey) bool {
	return bytes.Equal(plainKey(a).Marshal(), plainKey(b).Marshal())
}

// Signer returns the fingerprint of the key that signed the bundle, or "". Anyone can sign: see CheckSignature.
func (b *Bundle) Signer() string {
	if b.signer == nil {
		return ""
	}
	return ssh.FingerprintSHA256(b.signer)
}

// CheckSignature refuses a bundle that none of these keys signed, so with no keys it refuses all.
// The signature covers the blobs through their digests, which Import and Verify check.
func (b *Bundle) CheckSignature(trusted []ssh.PublicKey) error {
	if b.signer == nil {
		return b.fault(errors.New("it is not signed, and --trusted-key demands a signature; make it with `kk bundle create --sign-key`"))
	}
	if !slices.ContainsFunc(trusted, func(key ssh.PublicKey) bool { return sameKey(key, b.signer) }) {
		return b.fault(fmt.Errorf("it is signed by the key %s, which is not among the trusted keys; ask its maker which key they used", b.Signer()))
	}
	return nil
}
