package store

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apiserver/pkg/apis/example"
	"k8s.io/apiserver/pkg/storage"
)

const childRoleVariable = "STORE_TEST_CHILD"

// runChild is the other process: it creates objects until it fails or is killed, and prints each name once acknowledged.
func runChild(role, dir string) {
	if role == "limited" {
		if err := syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 300_000, Max: 300_000}); err != nil {
			panic(err)
		}
	}
	fmt.Println("started")
	s, err := Open(dir, Options{})
	for i := 0; err == nil; i++ {
		name := fmt.Sprint("p", os.Getpid(), "-", i)
		if err = pods(s).Create(context.Background(), "/pods/"+name, pod(name, 6000*(i%3)), nil, 0); err == nil {
			fmt.Println(name)
		}
	}
	fmt.Fprint(os.Stderr, err)
	os.Exit(1)
}

type child struct {
	*exec.Cmd
	out    *bufio.Reader
	stderr strings.Builder
}

func startChild(t *testing.T, role, dir string) *child {
	c := &child{Cmd: exec.CommandContext(t.Context(), os.Args[0], dir)}
	c.Env, c.Stderr = append(os.Environ(), childRoleVariable+"="+role), &c.stderr
	out, err := c.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, c.Start())
	c.out = bufio.NewReader(out)
	require.Equal(t, "started", c.line(t))
	return c
}

func (c *child) line(t *testing.T) string {
	line, err := c.out.ReadString('\n')
	require.NoError(t, err)
	return strings.TrimSpace(line)
}

// wait returns the names that the child went on to print.
func (c *child) wait(t *testing.T) []string {
	rest, err := io.ReadAll(c.out)
	require.NoError(t, err)
	require.Error(t, c.Wait())
	return strings.Fields(string(rest))
}

func requireStored(t *testing.T, dir string, names []string) {
	s := open(t, dir, Options{})
	for _, name := range names {
		require.NoError(t, pods(s).Get(t.Context(), "/pods/"+name, storage.GetOptions{}, &example.Pod{}))
	}
	put(t, pods(s), pod("afterwards", len(names)))
	require.NoError(t, s.Close())
	checkFile(t, dir)
}

func TestAKillLosesNothingAcknowledged(t *testing.T) {
	t.Parallel()
	random, dir := rand.New(rand.NewPCG(3, 4)), t.TempDir()
	for range 8 {
		c := startChild(t, "writer", dir)
		first := c.line(t)
		_, err := Open(dir, Options{})
		require.ErrorIs(t, err, ErrLocked)
		time.Sleep(time.Duration(random.IntN(20_000)) * time.Microsecond)
		require.NoError(t, c.Process.Kill())
		requireStored(t, dir, append(c.wait(t), first))
	}
}

func TestAKillDuringCreationLeavesAStoreThatOpens(t *testing.T) {
	t.Parallel()
	for i := range 16 {
		dir := t.TempDir()
		c := startChild(t, "writer", dir)
		time.Sleep(time.Duration(i) * 300 * time.Microsecond)
		require.NoError(t, c.Process.Kill())
		requireStored(t, dir, c.wait(t))
	}
}

func TestAFileThatCannotGrowStillOpens(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	c := startChild(t, "limited", dir)
	names := c.wait(t)
	require.NotEmpty(t, names)
	require.Contains(t, c.stderr.String(), "writing to the store")
	require.Contains(t, c.stderr.String(), "file too large")
	requireStored(t, dir, names)
}
