//go:build e2e

// Package e2e tests kk against real servers and hosts. `make e2e` installs what it needs and runs it.
package e2e

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"kk.dev/kk/test/binary"
)

// kkBinary returns the kk under test, which `make e2e` builds and names in $KK.
func kkBinary(t testing.TB) string {
	t.Helper()
	path := os.Getenv("KK")
	if path == "" {
		t.Fatal("$KK does not name the kk binary to test; run `make e2e`")
	}
	return path
}

// tool finds a program on $PATH, where `make e2e` puts the ones it installs.
func tool(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		t.Fatalf("%v; run `make e2e`, which installs it", err)
	}
	return path
}

// operator is a user with a home, a kk state folder and a project folder of their own.
type operator struct {
	t         testing.TB
	Home, Dir string
	Env       []string
	// Prefix is put before the kk binary, to run it beside the lab's hosts.
	Prefix []string
}

func newOperator(t testing.TB) *operator {
	home := t.TempDir()
	return &operator{t: t, Home: home, Dir: t.TempDir(), Env: binary.Env(home)}
}

// Write makes a file in the project folder, or at an absolute path, and returns its path.
func (o *operator) Write(name, content string) string {
	o.t.Helper()
	if !filepath.IsAbs(name) {
		name = filepath.Join(o.Dir, name)
	}
	if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, []byte(content), 0o600)); err != nil {
		o.t.Fatal(err)
	}
	return name
}

// Command prepares `kk args...`.
func (o *operator) Command(args ...string) *exec.Cmd {
	argv := append(append(append([]string{}, o.Prefix...), kkBinary(o.t)), args...)
	cmd := exec.CommandContext(o.t.Context(), argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = o.Dir, o.Env
	return cmd
}

// Try runs kk, and returns both streams and its exit code.
func (o *operator) Try(args ...string) (string, int) {
	o.t.Helper()
	var output bytes.Buffer
	cmd := o.Command(args...)
	cmd.Stdout, cmd.Stderr = &output, &output
	if err := cmd.Run(); cmd.ProcessState == nil {
		o.t.Fatal(err)
	}
	return output.String(), cmd.ProcessState.ExitCode()
}

// KK runs kk, which must succeed.
func (o *operator) KK(args ...string) string {
	o.t.Helper()
	output, code := o.Try(args...)
	if code != 0 {
		o.t.Fatalf("kk %s: exit %d\n%s", strings.Join(args, " "), code, output)
	}
	return output
}
