package host

import (
	"bytes"
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

var local = Target{Name: "localhost", Local: true}

const (
	awaitGo = "until [ -e go ]; do sleep 0.02; done"
	// stubbornTree ignores polite signals, and writes its processes' ids to files.
	stubbornTree = `trap '' TERM INT HUP; echo started
sleep 600 & echo $! >child
(sleep 600 & echo $! >orphan)
sh -c 'sleep 600 & echo $! >grandchild; wait'`
)

// rig is one run on this machine, whose executors share a working folder and receipts.
type rig struct {
	t              testing.TB
	sh, dir, state string
	// noProc has the shell find processes with ps, as on macOS.
	noProc bool
}

func newRig(t testing.TB) *rig {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return &rig{t: t, sh: "/bin/sh", dir: dir, state: filepath.Join(t.TempDir(), "it's state")}
}

// eachShell runs a test with /bin/sh, and with each other shell that is installed in its place.
func eachShell(t *testing.T, test func(*testing.T, *rig)) {
	for _, name := range []string{"sh", "bash", "busybox"} {
		path, err := exec.LookPath(name)
		if err != nil {
			continue
		}
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.sh = filepath.Join(t.TempDir(), "sh")
			if err := os.Symlink(path, r.sh); err != nil {
				t.Fatal(err)
			}
			test(t, r)
		})
	}
	if _, err := exec.LookPath("ps"); err == nil {
		t.Run("without proc", func(t *testing.T) {
			r := newRig(t)
			r.noProc = true
			test(t, r)
		})
	}
}

func (r *rig) pool(epoch int64, changes ...func(*Options)) *Pool {
	options := Options{RunID: r.dir, Epoch: epoch, Dir: r.dir, LocalState: r.state}
	for _, change := range changes {
		change(&options)
	}
	pool := NewPool(options)
	pool.shell = r.sh
	if r.noProc {
		pool.prelude += "_kk_proc=\n"
	}
	r.t.Cleanup(pool.Close)
	return pool
}

func (r *rig) shell(epoch int64, changes ...func(*Options)) Shell {
	return r.pool(epoch, changes...).Shell(local, nil)
}

// outside runs a script in the working folder, without kk.
func (r *rig) outside(script string) string {
	cmd := exec.Command("/bin/sh", "-c", script)
	cmd.Dir = r.dir
	output, _ := cmd.CombinedOutput()
	return string(output)
}

// feed gives the shell under test its whole input.
func (r *rig) feed(input string) {
	cmd := exec.Command(r.sh)
	cmd.Dir, cmd.Stdin = r.dir, strings.NewReader(input)
	_ = cmd.Run()
}

func (r *rig) read(name string) string {
	data, _ := os.ReadFile(filepath.Join(r.dir, name))
	return string(data)
}

func (r *rig) awaitFile(name string) {
	r.t.Helper()
	eventually(r.t, name+" is written", func() bool { return r.read(name) != "" })
}

// alive reports whether the process whose id is in a file is running.
func (r *rig) alive(name string) bool {
	pid := strings.TrimSpace(r.read(name))
	stat, _ := os.ReadFile("/proc/" + pid + "/stat")
	return r.outside("kill -0 "+pid) == "" && !bytes.Contains(stat, []byte(") Z "))
}

func (r *rig) awaitDeath(names ...string) {
	r.t.Helper()
	for _, name := range names {
		r.awaitFile(name)
		eventually(r.t, name+" is dead", func() bool { return !r.alive(name) })
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func mustRun(t testing.TB, sh Shell, call Call) Result {
	t.Helper()
	result, err := sh.Run(t.Context(), call)
	if err != nil {
		t.Fatalf("%s: %v", call.Script, err)
	}
	return result
}

type outcome struct {
	Result
	err error
}

func background(ctx context.Context, sh Shell, call Call) <-chan outcome {
	done := make(chan outcome, 1)
	go func() {
		result, err := sh.Run(ctx, call)
		done <- outcome{result, err}
	}()
	return done
}

func inputOf(data []byte, near string) *Input {
	return &Input{Size: int64(len(data)), Near: near, Open: func() (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(data)), nil
	}}
}
