package main

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestASignalStopsCleanlyAndSaysHowToResume(t *testing.T) {
	for signal, phase := range map[syscall.Signal]string{syscall.SIGINT: "Paused", syscall.SIGTERM: "Interrupted", syscall.SIGHUP: "Interrupted"} {
		t.Run(signal.String(), func(t *testing.T) {
			d := newDesk(t)
			run := d.startGated("a")
			run.signal(signal)
			require.Contains(t, run.exits(99), "kk resume a")
			require.Contains(t, d.kk("get", "a"), phase)
			d.finishes("a")
		})
	}
}

func TestASecondCtrlCStopsTheCommand(t *testing.T) {
	d := newDesk(t)
	run := d.startGated("a")
	run.signal(syscall.SIGINT)
	run.prints("Ctrl-C again")
	run.signal(syscall.SIGINT)
	run.exits(99)
	require.False(t, d.commandLives("a"))
	require.Contains(t, d.kk("get", "a"), "Cancelled")
	require.Equal(t, "one\ntwo\n", d.read("a.out"))
}

func TestResumeAfterAKillTakesTheLeaseAndTheCommandInFlight(t *testing.T) {
	d := newDesk(t)
	run := d.startGated("a")
	require.Contains(t, d.start("resume").exits(1), "run a: it is being executed by ")
	require.Contains(t, d.start("delete", "a").exits(1), "kk cancel a")
	logs := d.start("logs", "-f")
	logs.prints(`TASK \[wait\]`)
	run.signal(syscall.SIGKILL)
	run.exits(-1)
	require.Contains(t, d.kk("describe"), "its executor is gone")
	require.Contains(t, logs.exits(1), "kk resume a")
	d.finishes("a")
}

func TestCancelFromAnotherTerminal(t *testing.T) {
	d := newDesk(t)
	run := d.startGated("a")
	require.Contains(t, d.kk("cancel"), "pipeline/a cancelled")
	require.False(t, d.commandLives("a"))
	run.exits(99)

	d.write("a.open", "")
	for range 2 {
		require.Contains(t, d.start("resume").exits(4), "kk resume a --retry-unknown")
		require.Equal(t, "one\ntwo\n", d.read("a.out"))
	}
	d.kk("resume", "--retry-unknown")
	require.Equal(t, "one\ntwo\ntwo\nthree\n", d.read("a.out"))
}

func TestCancelAndDeleteStopWhatADeadExecutorLeft(t *testing.T) {
	for _, verb := range []string{"cancel", "delete"} {
		t.Run(verb, func(t *testing.T) {
			d := newDesk(t)
			run := d.startGated("a")
			run.signal(syscall.SIGKILL)
			run.exits(-1)
			require.True(t, d.commandLives("a"))
			d.kk(verb, "a")
			require.False(t, d.commandLives("a"))
		})
	}
}

func TestARunOutlivesItsReader(t *testing.T) {
	d := newDesk(t)
	d.write("a.open", "")
	r, w, err := os.Pipe()
	require.NoError(t, err)
	require.NoError(t, r.Close())
	defer w.Close()
	run := d.prepare("run", "gated.yaml", "-e", "name=a")
	run.cmd.Stdout = w
	require.Empty(t, run.launch().exits(0))
	require.Equal(t, "one\ntwo\nthree\n", d.read("a.out"))
	require.Contains(t, d.kk("logs"), "ok=3")
}

func TestProcessesShareTheStoreWhicheverExitsFirst(t *testing.T) {
	for _, watchFirst := range []bool{true, false} {
		t.Run(map[bool]string{true: "the watch holds it", false: "a run holds it"}[watchFirst], func(t *testing.T) {
			d := newDesk(t)
			var holder process
			if watchFirst {
				holder = d.start("get", "-w")
				holder.prints("No pipelines")
			}
			a, b := d.startGated("a"), d.startGated("b")
			watch, logs := d.start("get", "pipelines", "-w"), d.start("logs", "-f", "b")
			watch.prints(`b +Running`)
			require.Contains(t, d.start("cancel").exits(1), "name the one to cancel")
			if watchFirst {
				holder.signal(syscall.SIGKILL)
				holder.exits(-1)
			}
			for i, run := range []process{a, b} {
				name := "ab"[i : i+1]
				d.write(name+".open", "")
				require.Equal(t, 3, strings.Count(run.exits(0), "changed: [localhost]"))
				require.Equal(t, "one\ntwo\nthree\n", d.read(name+".out"))
				watch.prints(name + ` +Succeeded`)
			}
			require.Equal(t, 3, strings.Count(logs.exits(0), "changed: [localhost]"))
			watch.signal(syscall.SIGINT)
			require.Equal(t, 2, strings.Count(watch.exits(0), "Succeeded"))
		})
	}
}

func TestPromptsTakeTheirDefaultsWithoutATerminal(t *testing.T) {
	d := newDesk(t)
	d.write("ask.yaml", `- hosts: localhost
  gather_facts: false
  vars_prompt: [{name: colour, default: "bl{{ 'ue' }}"}, {name: size, default: small}]
  tasks: [{debug: {msg: "{{ colour }} {{ size }}"}}]
`)
	output := d.kk("run", "ask.yaml", "-e", "size=large")
	require.Contains(t, output, "blue large")
	require.Equal(t, 1, strings.Count(output, "no terminal"))
	require.Contains(t, d.start("run", "ask.yaml", "-K").exits(1), "no terminal to ask for the BECOME password")
}
