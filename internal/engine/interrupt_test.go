package engine

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"kk.dev/kk/internal/event"
	"kk.dev/kk/internal/host"
)

const waitsForGo = `
- hosts: a
  gather_facts: false
  tasks:
    - set_fact: {drawn: "{{ 1000000000 | random }}"}
    - shell: echo {{ drawn }} > drawn; echo waiting >> {{ log }}; until [ -e go ]; do sleep 0.01; done; echo answer
      register: waited
      ignore_errors: true
    - shell: echo {{ waited.stdout | default('none') }}-{{ lookup('file', 'drawn') == drawn | string }} >> {{ log }}
`

func TestACommandInFlightIsCollectedByTheNextExecutor(t *testing.T) {
	r := newRig(t, waitsForGo)
	ctx, crash := context.WithCancel(t.Context())
	done := r.start(ctx, r.config())
	r.await("a", "waiting")
	r.store.breakWith(errors.New("crashed"))
	crash()
	if end := <-done; end.err == nil {
		t.Fatalf("got %+v", end)
	}
	r.store.breakWith(nil)
	r.write("go", "")
	r.turn(r.config(), ExitOK)
	r.wantLog("a", "waiting answer-True")
	if left, _ := filepath.Glob(r.state + "/*/*"); len(left) > 0 {
		t.Errorf("a successful run left %v", left)
	}
}

func TestStopStartsNothingNew(t *testing.T) {
	r := newRig(t, waitsForGo)
	config, stop := r.config(), make(chan struct{})
	config.Stop = stop
	done := r.start(t.Context(), config)
	r.await("a", "waiting")
	close(stop)
	r.write("go", "")
	if end := <-done; end.err != nil || !end.Stopped || end.ExitCode != ExitStopped {
		t.Fatalf("got %+v", end)
	}
	r.wantLog("a", "waiting")
	r.turn(r.config(), ExitOK)
	r.wantLog("a", "waiting answer-True")
}

func TestAKilledCommandRunsAgainOnlyIfTheOperatorSaysSo(t *testing.T) {
	for _, c := range []struct {
		answer     Retry
		plainFirst int
		want       string
	}{
		{Retry{RetryUnknown: true}, 2, "waiting waiting answer-True"}, {Retry{RetryUnknown: true}, 0, "waiting waiting answer-True"},
		{Retry{SkipFailed: true}, 2, "waiting none-True"}, {Retry{SkipFailed: true}, 0, "waiting none-True"},
	} {
		t.Run(c.want, func(t *testing.T) {
			r := newRig(t, waitsForGo)
			config, kill := r.config(), make(chan struct{})
			config.Kill = kill
			done := r.start(t.Context(), config)
			r.await("a", "waiting")
			close(kill)
			if end := <-done; end.err != nil || !end.Stopped {
				t.Fatalf("got %+v", end)
			}
			r.write("go", "")
			for range c.plainFirst {
				if outcome := r.retry(Retry{}, ExitUnreachable); outcome.Failures[0].Status != event.Unknown {
					t.Fatalf("got %+v", outcome.Failures)
				}
			}
			r.retry(c.answer, ExitOK)
			r.wantLog("a", c.want)
		})
	}
}

func TestAnExecutorThatWakesAfterATakeOverDoesNothing(t *testing.T) {
	r := newRig(t, waitsForGo)
	stale := r.start(t.Context(), r.config())
	r.await("a", "waiting")
	before, _ := r.store.Load(t.Context())
	fresh := r.start(t.Context(), r.config())
	for !strings.Contains(r.output()[strings.Index(r.output(), `"type":"play"`)+1:], `"type":"play"`) {
		r.await("a", "waiting")
	}
	r.write("go", "")
	if end := <-stale; !errors.Is(end.err, host.ErrSuperseded) {
		t.Errorf("the stale executor, after %d pieces, got %+v", len(before), end)
	}
	if end := <-fresh; end.err != nil || end.ExitCode != ExitOK {
		t.Errorf("the new executor got %+v", end)
	}
	r.wantLog("a", "waiting answer-True")
}

func TestAJournalThatCannotBeWrittenEndsTheTurnWithItsError(t *testing.T) {
	r := newRig(t, waitsForGo)
	done := r.start(t.Context(), r.config())
	r.await("a", "waiting")
	r.store.breakWith(syscall.ENOSPC)
	r.write("go", "")
	if end := <-done; !errors.Is(end.err, syscall.ENOSPC) {
		t.Fatalf("got %+v", end)
	}
	r.store.breakWith(nil)
	r.turn(r.config(), ExitOK)
	r.wantLog("a", "waiting answer-True")
}

func TestReceiptsCoverWhateverTheJournalLost(t *testing.T) {
	for _, strategy := range []string{"linear", "free"} {
		t.Run(strategy, func(t *testing.T) {
			r := newRig(t, `
- hosts: all
  gather_facts: false
  strategy: `+strategy+`
  tasks:
    - stat: {path: "marker-{{ inventory_hostname }}"}
      register: marker
    - shell: touch marker-{{ inventory_hostname }}; echo {{ item }} >> {{ log }}; sleep 0.1
      loop: [1, 2, 2]
    - copy: {dest: "copy-{{ inventory_hostname }}", content: x}
      when: not marker.stat.exists
      notify: handler
    - meta: flush_handlers
    - fail: {msg: so that the receipts stay}
  handlers:
    - name: handler
      shell: echo handler >> {{ log }}
`)
			whole := r.turn(r.config(), ExitFailed)
			for pieces := r.store.pieces; len(pieces) > 0; pieces = pieces[:len(pieces)-1] {
				r.store = &memoryStore{pieces: slices.Clone(pieces)}
				if again := r.turn(r.config(), ExitFailed); !slices.Equal(again.Stats, whole.Stats) {
					t.Fatalf("from %d pieces: got %+v, want %+v", len(pieces), again.Stats, whole.Stats)
				}
				r.wantLog("a", "1 2 2 handler")
				r.wantLog("c", "1 2 2 handler")
			}
		})
	}
}

func TestCleanStopsCommandsAndLeavesNothing(t *testing.T) {
	r := newRig(t, waitsForGo)
	ctx, crash := context.WithCancel(t.Context())
	done := r.start(ctx, r.config())
	r.await("a", "waiting")
	crash()
	<-done
	if err := Clean(t.Context(), r.config()); err != nil {
		t.Fatal(err)
	}
	if left, _ := os.ReadDir(r.state); len(left) > 0 {
		t.Errorf("left %v", left)
	}
}

func TestBreakingOffAPromptStopsTheRun(t *testing.T) {
	r := newRig(t, `
- hosts: a
  gather_facts: false
  tasks:
    - {pause: {prompt: Name}, register: asked}
    - shell: echo {{ asked.user_input }} >> {{ log }}
`)
	for _, reply := range []struct {
		err      error
		exitCode int
	}{{errors.New("interrupted"), ExitStopped}, {nil, ExitOK}} {
		config := r.config()
		config.Hosts.Ask = func(context.Context, string, bool) (string, bool, error) { return "ida", true, reply.err }
		r.turn(config, reply.exitCode)
	}
	r.wantLog("a", "ida")
}
