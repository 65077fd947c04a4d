// Package moduletest runs modules on a real shell without the engine.
package moduletest

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"kk.dev/kk/internal/host"
	"kk.dev/kk/internal/module"
	"kk.dev/kk/internal/value"
)

// Rig is a host, and an operator's folder, to run modules with.
type Rig struct {
	t       testing.TB
	modules []*module.Module
	// Shell is the host. New makes it this machine, with Dir as its working folder.
	Shell host.Shell
	// Dir is the playbook's folder.
	Dir string
	// Env is the task's environment.
	Env map[string]string
	// Vars are the task's variables.
	Vars        *value.Map
	Check, Diff bool
	// Calls counts the calls of the last invocation.
	Calls int
	// Lost, if set, picks the calls, counted from 1, whose receipts the host has lost after running them.
	Lost func(call int) bool

	invocations int
}

// New returns a Rig on the local connection, in a temporary folder.
func New(t testing.TB, modules ...*module.Module) *Rig {
	t.Helper()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	pool := host.NewPool(host.Options{RunID: "test", Epoch: 1, Dir: dir, LocalState: t.TempDir()})
	t.Cleanup(pool.Close)
	return &Rig{t: t, modules: modules, Shell: pool.Shell(host.Target{Name: "localhost", Local: true}, nil), Dir: dir, Env: map[string]string{}, Vars: value.NewMap()}
}

// EachToolset runs test with this machine's programs and, where BusyBox is installed, with nothing but its shell and applets.
func EachToolset(t *testing.T, modules []*module.Module, test func(*testing.T, *Rig)) {
	t.Run("native", func(t *testing.T) { test(t, New(t, modules...)) })
	t.Run("busybox", func(t *testing.T) {
		busybox, err := exec.LookPath("busybox")
		if err != nil {
			t.Skip("BusyBox is not installed")
		}
		applets, err := exec.Command(busybox, "--list").Output()
		if err != nil {
			t.Fatal(err)
		}
		bin := t.TempDir()
		for applet := range strings.FieldsSeq(string(applets)) {
			if err := os.Symlink(busybox, filepath.Join(bin, applet)); err != nil {
				t.Fatal(err)
			}
		}
		rig := New(t, modules...)
		rig.Env["PATH"], rig.Shell = bin, innerShell{rig.Shell, filepath.Join(bin, "sh")}
		test(t, rig)
	})
}

// innerShell has another shell read each script.
type innerShell struct {
	host.Shell
	path string
}

func (s innerShell) Run(ctx context.Context, call host.Call) (host.Result, error) {
	const end = "end-of-the-script-under-test"
	call.Script = fmt.Sprintf("export kk_input kk_dir; exec %s -c '. /dev/fd/7' 7<<'%s'\n%s\n%[2]s\n", host.Quote(s.path), end, call.Script)
	return s.Shell.Run(ctx, call)
}

// Path returns the absolute path of a name in Dir.
func (r *Rig) Path(name string) string { return filepath.Join(r.Dir, name) }

// Write makes a file in Dir, with its folders.
func (r *Rig) Write(name, content string) {
	r.t.Helper()
	if err := os.MkdirAll(filepath.Dir(r.Path(name)), 0o755); err != nil {
		r.t.Fatal(err)
	}
	if err := os.WriteFile(r.Path(name), []byte(content), 0o644); err != nil {
		r.t.Fatal(err)
	}
}

// Read returns the content of a file in Dir.
func (r *Rig) Read(name string) string {
	r.t.Helper()
	data, err := os.ReadFile(r.Path(name))
	if err != nil {
		r.t.Fatal(err)
	}
	return string(data)
}

// Sh runs a script in Dir with this machine's programs, and returns its output. It must succeed.
func (r *Rig) Sh(script string) string {
	r.t.Helper()
	cmd := exec.Command("/bin/sh", "-ec", script)
	cmd.Dir = r.Dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		r.t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

// Task returns the task of a new invocation, to call a module's parts with.
func (r *Rig) Task() *module.Task { return r.newInvocation().task(0) }

func (r *Rig) module(name string) *module.Module {
	r.t.Helper()
	for _, m := range r.modules {
		if m.Name == name {
			return m
		}
	}
	r.t.Fatalf("the rig has no module %q", name)
	return nil
}

// Try runs a module with alternating names and values. As in the engine, an error is a failed result.
func (r *Rig) Try(name string, args ...value.Value) module.Result {
	r.t.Helper()
	return r.invoke(r.Task(), name, args)
}

func (r *Rig) invoke(task *module.Task, name string, args []value.Value) module.Result {
	r.t.Helper()
	result, err := r.module(name).Run(r.t.Context(), task, value.NewMap(args...))
	if err != nil {
		result.Failed, result.Msg = true, err.Error()
	}
	return result
}

// Run is Try for a module that must succeed.
func (r *Rig) Run(name string, args ...value.Value) module.Result {
	r.t.Helper()
	result := r.Try(name, args...)
	if result.Failed {
		r.t.Fatalf("%s %.200q failed: %s", name, args, result.Msg)
	}
	return result
}

// Refuse runs a module that must fail with a message that holds want.
func (r *Rig) Refuse(want, name string, args ...value.Value) module.Result {
	r.t.Helper()
	result := r.Try(name, args...)
	if !result.Failed || !strings.Contains(result.Msg, want) {
		r.t.Fatalf("%s %.200q: failed = %t with %q, want a failure with %q", name, args, result.Failed, result.Msg, want)
	}
	return result
}

// Converge holds a module to what an idempotent one promises: check mode foresees
// a change and makes none in Dir, the first run changes, and the second does not.
// It returns the first run's result.
func (r *Rig) Converge(name string, args ...value.Value) module.Result {
	r.t.Helper()
	before := r.Snapshot(".")
	r.Check = true
	foreseen := r.Run(name, args...)
	r.Check = false
	if after := r.Snapshot("."); after != before || !foreseen.Changed && !foreseen.Skipped {
		r.t.Fatalf("%s %.200q in check mode: changed = %t; files before:\n%s\nand after:\n%s", name, args, foreseen.Changed, before, after)
	}
	first, second := r.Run(name, args...), r.Run(name, args...)
	if !first.Changed || second.Changed {
		r.t.Fatalf("%s %.200q: changed = %t, then %t", name, args, first.Changed, second.Changed)
	}
	return first
}
