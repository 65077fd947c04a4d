package engine

import (
	"context"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

const leavesAJob = `
- hosts: a
  gather_facts: false
  environment: {TMPDIR: "{{ playbook_dir }}"}
  tasks:
    - shell: mkfifo alive; exec 3<>alive; echo $$ >pid; exec sleep 300
      async: 300
      poll: 0
      register: job
    - shell: until [ -s pid ]; do sleep 0.01; done; echo waiting >> {{ log }}; until [ -e go ]; do sleep 0.01; done
    - async_status: {jid: "{{ job.ansible_job_id }}"}
`

// awaitJobsEnd relies on a FIFO's refusing a writer once nothing has it open; a dead orphan may keep its process id.
func (r *rig) awaitJobsEnd() {
	r.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(5 * time.Millisecond) {
		fifo, err := os.OpenFile(filepath.Join(r.dir, "alive"), os.O_WRONLY|syscall.O_NONBLOCK, 0)
		if err != nil {
			return
		}
		_ = fifo.Close()
		if time.Now().After(deadline) {
			text, _ := os.ReadFile(filepath.Join(r.dir, "pid"))
			if pid, err := strconv.Atoi(strings.TrimSpace(string(text))); err == nil {
				_ = syscall.Kill(pid, syscall.SIGKILL)
			}
			r.t.Fatal("the job is still running")
		}
	}
}

func (r *rig) crashBesideAJob() {
	ctx, crash := context.WithCancel(r.t.Context())
	done := r.start(ctx, r.config())
	r.await("a", "waiting")
	crash()
	<-done
}

func TestCancellingKillsJobsAndTheirStatusSaysSo(t *testing.T) {
	for name, cancel := range map[string]func(*rig){
		"live executor": func(r *rig) {
			config, kill := r.config(), make(chan struct{})
			config.Kill = kill
			done := r.start(r.t.Context(), config)
			r.await("a", "waiting")
			close(kill)
			<-done
		},
		"dead executor": func(r *rig) {
			r.crashBesideAJob()
			if err := Interrupt(r.t.Context(), r.config()); err != nil {
				r.t.Fatal(err)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, leavesAJob)
			cancel(r)
			r.awaitJobsEnd()
			r.write("go", "")
			r.turn(r.config(), ExitUnreachable)
			if outcome := r.retry(Retry{RetryUnknown: true}, ExitFailed); !strings.Contains(outcome.Failures[0].Text, "cancelled") {
				t.Errorf("got %+v", outcome.Failures)
			}
		})
	}
}

func TestCleanKillsJobsAndRemovesTheirFiles(t *testing.T) {
	r := newRig(t, leavesAJob)
	r.crashBesideAJob()
	if left, _ := filepath.Glob(r.dir + "/kk-job.*"); len(left) != 1 {
		t.Fatalf("the job's folders are %v", left)
	}
	if err := Clean(t.Context(), r.config()); err != nil {
		t.Fatal(err)
	}
	r.awaitJobsEnd()
	if left, _ := filepath.Glob(r.dir + "/kk-job.*"); len(left) > 0 {
		t.Errorf("left %v", left)
	}
}
