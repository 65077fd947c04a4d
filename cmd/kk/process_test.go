package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// gated runs a command that waits for the test between two others. Each leaves a line in $name.out.
const gated = `- hosts: localhost
  gather_facts: false
  tasks:
    - shell: echo one >>{{ name }}.out
    - name: wait
      shell: |
        echo two >>{{ name }}.out
        echo $$ >{{ name }}.pid
        until [ -e {{ name }}.open ] || [ ! -e gated.yaml ]; do sleep 0.02; done
    - shell: echo three >>{{ name }}.out
`

const patience = time.Minute

// desk is an operator's folder and state, shared by the processes of one test.
type desk struct {
	*testing.T
	dir string
	env []string
}

func newDesk(t *testing.T) desk {
	t.Parallel()
	d := desk{t, t.TempDir(), environment(t.TempDir())}
	d.write("gated.yaml", gated)
	return d
}

func (d desk) write(name, text string) {
	require.NoError(d, os.WriteFile(filepath.Join(d.dir, name), []byte(text), 0o600))
}

func (d desk) read(name string) string {
	text, _ := os.ReadFile(filepath.Join(d.dir, name))
	return string(text)
}

// process is a kk whose two streams go to one file.
type process struct {
	desk
	cmd   *exec.Cmd
	log   string
	ended chan struct{}
}

func (d desk) prepare(args ...string) process {
	log, err := os.CreateTemp(d.dir, "log")
	require.NoError(d, err)
	d.Cleanup(func() { log.Close() })
	cmd := exec.CommandContext(d.Context(), "kk", args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = d.dir, d.env, log, log
	// A session of its own keeps it from the terminal of whoever runs the tests.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return process{d, cmd, filepath.Base(log.Name()), make(chan struct{})}
}

func (d desk) start(args ...string) process { return d.prepare(args...).launch() }

func (p process) launch() process {
	require.NoError(p, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait()
		close(p.ended)
	}()
	return p
}

// await fails as soon as the process has ended without bringing it about.
func (p process) await(what string, holds func() bool) {
	p.Helper()
	for deadline := time.After(patience); !holds(); {
		select {
		case <-time.After(10 * time.Millisecond):
			continue
		case <-p.ended:
		case <-deadline:
		}
		require.True(p, holds(), "waiting until %s\n%s\n%s", what, p.cmd, p.read(p.log))
	}
}

// kk runs a command that must succeed.
func (d desk) kk(args ...string) string {
	d.Helper()
	return d.start(args...).exits(0)
}

// startGated returns once the run is in its waiting command.
func (d desk) startGated(name string) process {
	p := d.start("run", "gated.yaml", "--name", name, "-e", "name="+name)
	p.await("the command starts", func() bool { return strings.HasSuffix(d.read(name+".pid"), "\n") })
	p.prints(`TASK \[wait\]`)
	return p
}

func (d desk) commandLives(name string) bool {
	pid, err := strconv.Atoi(strings.TrimSpace(d.read(name + ".pid")))
	require.NoError(d, err)
	// Where nothing reaps orphans, a dead command lingers as a zombie.
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	return syscall.Kill(pid, 0) == nil && !strings.Contains(string(stat), ") Z ")
}

// finishes lets the waiting command end, and expects resume to complete the run with each command run once.
func (d desk) finishes(name string) {
	d.Helper()
	require.True(d, d.commandLives(name))
	d.write(name+".open", "")
	d.kk("resume")
	require.Equal(d, "one\ntwo\nthree\n", d.read(name+".out"))
}

// signal reaches the whole process group, as a terminal's does.
func (p process) signal(signal syscall.Signal) {
	require.NoError(p, syscall.Kill(-p.cmd.Process.Pid, signal))
}

func (p process) prints(pattern string) {
	p.Helper()
	p.await("kk prints "+pattern, func() bool { return regexp.MustCompile(pattern).MatchString(p.read(p.log)) })
}

func (p process) exits(code int) string {
	p.Helper()
	select {
	case <-p.ended:
	case <-time.After(patience):
		p.Fatalf("%s does not end\n%s", p.cmd, p.read(p.log))
	}
	require.Equal(p, code, p.cmd.ProcessState.ExitCode(), "%s\n%s", p.cmd, p.read(p.log))
	return p.read(p.log)
}
