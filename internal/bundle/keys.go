package bundle

import (
	"bytes"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
)

// readKeyFile is bounded, since a slip on the command line may name the bundle itself.
func readKeyFile(path string) ([]byte, error) {
	const limit = 1 << 20
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, limit+1))
	if len(text) > limit || bytes.IndexByte(text, 0) >= 0 {
		return nil, fmt.Errorf("%s is not a file of SSH keys", path)
	}
	return text, err
}

// ReadTrustedKeys reads SSH public keys, one a line, as in a .pub file. There is at least one.
func ReadTrustedKeys(path string) ([]ssh.PublicKey, error) {
	text, err := readKeyFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the trusted keys: %w", err)
	}
	if bytes.Contains(text, []byte("PRIVATE KEY-----")) {
		return nil, fmt.Errorf("%s is a private key; trust its public half, which is usually %s.pub", path, path)
	}
	var keys []ssh.PublicKey
	var problems []error
	for i, line := range bytes.Split(text, []byte("\n")) {
		if line = bytes.TrimSpace(line); len(line) == 0 || line[0] == '#' {
			continue
		}
		key, _, options, _, err := ssh.ParseAuthorizedKey(line)
		switch {
		case err != nil:
			problems = append(problems, fmt.Errorf("%s:%d: this is not an SSH public key, such as `ssh-ed25519 AAAA...`", path, i+1))
		case len(options) > 0:
			problems = append(problems, fmt.Errorf("%s:%d: kk would not enforce what stands before the key; leave only the key", path, i+1))
		default:
			keys = append(keys, key)
		}
	}
	if len(problems) > 0 {
		return nil, errors.Join(problems...)
	}
	if len(keys) == 0 {
		return nil, fmt.Errorf("%s holds no SSH public key", path)
	}
	return keys, nil
}

// Ask is ui.Ask.
type Ask func(ctx context.Context, prompt string, echo bool) (answer string, ok bool, err error)

// LoadSigner returns the signing key that a file names: a private key, or the public half of one in the SSH agent.
// An encrypted key is used through the agent if that has it; otherwise its passphrase is asked for.
func LoadSigner(ctx context.Context, path string, ask Ask) (ssh.Signer, error) {
	text, err := readKeyFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the signing key: %w", err)
	}
	signer, err := ssh.ParsePrivateKey(text)
	if err == nil {
		return signer, nil
	}
	public, _, _, _, _ := ssh.ParseAuthorizedKey(text)
	locked, isLocked := errors.AsType[*ssh.PassphraseMissingError](err)
	if isLocked {
		public = locked.PublicKey
	}
	if public == nil { // an old PEM key, or a hardware key
		beside, _ := readKeyFile(path + ".pub")
		public, _, _, _, _ = ssh.ParseAuthorizedKey(beside)
	}
	inAgent := agentSigner{public}
	switch {
	case public != nil && inAgent.use(func(ssh.Signer) error { return nil }) == nil:
		return inAgent, nil
	case isLocked:
		return unlock(ctx, path, text, ask)
	case public != nil:
		return nil, fmt.Errorf("%s cannot sign by itself, and the SSH agent lacks its key; add that with ssh-add, or name the private key", path)
	}
	return nil, fmt.Errorf("%s is not an SSH key; `ssh-keygen -t ed25519` makes one: %w", path, err)
}

func unlock(ctx context.Context, path string, text []byte, ask Ask) (ssh.Signer, error) {
	prompt := "Passphrase for " + path + ": "
	for tries := 1; ; tries++ {
		passphrase, ok, err := ask(ctx, prompt, false)
		if err != nil {
			return nil, err
		}
		if !ok || passphrase == "" {
			return nil, fmt.Errorf("%s needs a passphrase; run kk on a terminal, or add the key to an agent with ssh-add", path)
		}
		signer, err := ssh.ParsePrivateKeyWithPassphrase(text, []byte(passphrase))
		if err == nil {
			return signer, nil
		}
		if tries == 3 || !errors.Is(err, x509.IncorrectPasswordError) {
			return nil, fmt.Errorf("cannot unlock %s: %w", path, err)
		}
		prompt = "Wrong. Passphrase for " + path + ": "
	}
}

// agentSigner dials the agent for each use, since long downloads may come between loading a key and signing.
type agentSigner struct{ public ssh.PublicKey }

func (s agentSigner) PublicKey() ssh.PublicKey { return plainKey(s.public) }

func (s agentSigner) Sign(random io.Reader, data []byte) (*ssh.Signature, error) {
	return s.SignWithAlgorithm(random, data, "")
}

func (s agentSigner) SignWithAlgorithm(random io.Reader, data []byte, algorithm string) (signature *ssh.Signature, err error) {
	err = s.use(func(signer ssh.Signer) (err error) {
		if versatile, ok := signer.(ssh.AlgorithmSigner); ok {
			signature, err = versatile.SignWithAlgorithm(random, data, algorithm)
		} else {
			signature, err = signer.Sign(random, data)
		}
		return err
	})
	return signature, err
}

func (s agentSigner) use(do func(ssh.Signer) error) error {
	connection, err := net.Dial("unix", os.Getenv("SSH_AUTH_SOCK"))
	if err != nil {
		return fmt.Errorf("cannot reach the SSH agent: %w", err)
	}
	defer connection.Close()
	signers, err := agent.NewClient(connection).Signers()
	if err != nil {
		return err
	}
	at := slices.IndexFunc(signers, func(signer ssh.Signer) bool { return sameKey(signer.PublicKey(), s.public) })
	if at < 0 {
		return errors.New("the SSH agent no longer has the key")
	}
	return do(signers[at])
}
