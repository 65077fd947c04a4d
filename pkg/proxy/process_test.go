package proxy

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

const childHomeVariable = "PROXY_TEST_CHILD_HOME"

func TestMain(m *testing.M) {
	home := os.Getenv(childHomeVariable)
	if home == "" {
		os.Exit(m.Run())
	}
	c, err := Connect(context.Background(), Options{Home: home})
	if err == nil {
		fmt.Println("connected")
		_, _ = io.Copy(io.Discard, os.Stdin)
		err = c.Close()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// child is another process that is connected to a home.
type child struct {
	*exec.Cmd
	stdin io.Closer
}

func startChild(t *testing.T, home string) child {
	t.Helper()
	cmd := exec.Command(os.Args[0])
	cmd.Env, cmd.Stderr = append(os.Environ(), childHomeVariable+"="+home, "GORACE=atexit_sleep_ms=0"), os.Stderr
	stdin, err := cmd.StdinPipe()
	must(t, err)
	stdout, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	c := child{cmd, stdin}
	t.Cleanup(c.kill)
	_, err = bufio.NewReader(stdout).ReadString('\n')
	must(t, err)
	return c
}

func (c child) kill() {
	_ = c.Process.Kill()
	_ = c.Wait()
}

func (c child) exit(t *testing.T) {
	t.Helper()
	c.stdin.Close()
	must(t, c.Wait())
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	err := wait.PollUntilContextTimeout(t.Context(), 5*time.Millisecond, time.Minute, true,
		func(context.Context) (bool, error) { return condition(), nil })
	if err != nil {
		t.Fatalf("waiting for %s: %v", what, err)
	}
}

func configMaps(c *Connection) corev1client.ConfigMapInterface {
	return corev1client.NewForConfigOrDie(c.Config).ConfigMaps(c.Namespace)
}

func create(t testing.TB, c *Connection, name string) *corev1.ConfigMap {
	t.Helper()
	made, err := configMaps(c).Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	must(t, err)
	return made
}

func holds(c *Connection) bool { return c.Config.Transport.(*transport).holder.Load() != nil }
