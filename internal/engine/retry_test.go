package engine

import (
	"strings"
	"testing"

	"kk.dev/kk/internal/event"
)

const failsOnB = `
- hosts: all
  gather_facts: false
  tasks:
    - shell: echo before | tee -a {{ log }}
      register: before
      notify: handler
    - shell: echo try >> {{ log }}; [ {{ inventory_hostname }} != b ] || [ -e mended ]
      register: tried
    - shell: echo after-{{ before.stdout }}-{{ tried is skipped }} >> {{ log }}
  handlers:
    - name: handler
      shell: echo handler >> {{ log }}
- hosts: all
  gather_facts: false
  tasks:
    - shell: echo later >> {{ log }}
`

func TestRetryRunsOnlyWhatFailedAndWhatFollows(t *testing.T) {
	r := newRig(t, failsOnB)
	failed := r.turn(r.config(), ExitFailed)
	if len(failed.Failures) != 1 || failed.Failures[0].Host != "b" || !strings.HasSuffix(failed.Failures[0].Source, "pipeline.yaml:8") {
		t.Errorf("failures: %+v", failed.Failures)
	}
	r.turn(r.config(), ExitFailed)
	r.wantLog("b", "before try")
	r.retry(Retry{}, ExitFailed)
	r.write("mended", "")
	outcome := r.retry(Retry{}, ExitOK)
	r.wantLog("a", "before try after-before-False handler later")
	r.wantLog("b", "before try try try after-before-False handler later")
	if want := (event.Stats{Host: "b", OK: 5, Changed: 5}); outcome.Stats[1] != want {
		t.Errorf("got %+v, want %+v", outcome.Stats[1], want)
	}
}

func TestSkipFailedPassesOverTheTask(t *testing.T) {
	r := newRig(t, failsOnB)
	r.turn(r.config(), ExitFailed)
	r.retry(Retry{SkipFailed: true}, ExitOK)
	r.wantLog("b", "before try after-before-True handler later")
}

func TestRetryOfALoopRepeatsOnlyTheFailedItems(t *testing.T) {
	const loop = `
- hosts: a
  gather_facts: false
  tasks:
    - shell: echo {{ item }} >> {{ log }}; [ {{ item }} != 2 ] || [ -e mended ]
      loop: [1, 2, 3]
      register: r
    - shell: echo {{ r.results | map(attribute='rc', default='-') | join }} >> {{ log }}
`
	for answer, want := range map[Retry]string{{}: "1 2 3 2 000", {SkipFailed: true}: "1 2 3 0-0"} {
		t.Run(want, func(t *testing.T) {
			r := newRig(t, loop)
			r.turn(r.config(), ExitFailed)
			r.write("mended", "")
			r.retry(answer, ExitOK)
			r.wantLog("a", want)
		})
	}
}

func TestRetryDoesNotRepeatWhatAnotherHostDidInstead(t *testing.T) {
	r := newRig(t, `
- hosts: all
  gather_facts: false
  tasks:
    - shell: "[ {{ inventory_hostname }} != a ] || [ -e mended ]"
    - shell: echo once-{{ inventory_hostname }} | tee -a log-shared
      run_once: true
      register: once
    - shell: echo {{ once.stdout }} >> {{ log }}
    - shell: echo with-a >> {{ log }}
      when: "'a' in ansible_play_hosts"
`)
	r.turn(r.config(), ExitFailed)
	r.write("mended", "")
	r.retry(Retry{}, ExitOK)
	r.wantLog("shared", "once-b")
	r.wantLog("a", "once-b with-a")
	r.wantLog("b", "once-b")
}

func TestAlwaysAndForcedHandlersFollowTheRetryToo(t *testing.T) {
	r := newRig(t, `
- hosts: a
  gather_facts: false
  force_handlers: true
  tasks:
    - block:
        - shell: echo rescued-failure >> {{ log }}; false
      rescue:
        - {shell: "echo rescue >> {{ log }}", notify: handler}
    - block:
        - shell: "[ -e mended ]"
        - shell: echo rest >> {{ log }}
      always:
        - shell: echo always >> {{ log }}
  handlers:
    - name: handler
      shell: echo handler >> {{ log }}
`)
	r.turn(r.config(), ExitFailed)
	r.turn(r.config(), ExitFailed)
	r.write("mended", "")
	r.retry(Retry{}, ExitOK)
	r.wantLog("a", "rescued-failure rescue always handler rest always handler")
}

func TestRetryCarriesOnARollThatAFailureStopped(t *testing.T) {
	for _, keyword := range []string{"serial: 1", "any_errors_fatal: true", "max_fail_percentage: 0"} {
		t.Run(keyword, func(t *testing.T) {
			r := newRig(t, `
- hosts: all
  gather_facts: false
  `+keyword+`
  tasks:
    - shell: echo one >> {{ log }}; [ {{ inventory_hostname }} != b ] || [ -e mended ]
    - shell: echo two >> {{ log }}
`)
			r.turn(r.config(), ExitFailed)
			if strings.Contains(r.log("c"), "two") {
				t.Error("the roll went on")
			}
			r.write("mended", "")
			r.retry(Retry{}, ExitOK)
			r.wantLog("a", "one two")
			r.wantLog("b", "one one two")
			r.wantLog("c", "one two")
		})
	}
}

func TestRetryLooksAgainAtWhatTheFailedTaskLookedUp(t *testing.T) {
	r := newRig(t, `
- hosts: a
  gather_facts: false
  tasks:
    - shell: echo {{ lookup('file', 'late') }} >> {{ log }}
`)
	r.turn(r.config(), ExitFailed)
	r.write("late", "here")
	r.retry(Retry{}, ExitOK)
	r.wantLog("a", "here")
}

func TestAResumeSeesTheTaskFilesThatTheRunFirstRead(t *testing.T) {
	r := newRig(t, `
- hosts: a
  gather_facts: false
  tasks:
    - copy: {dest: made.yaml, content: "- shell: echo made >> log-a"}
    - include_tasks: made.yaml
    - file: {path: made.yaml, state: absent}
    - shell: "[ -e mended ]"
`)
	r.turn(r.config(), ExitFailed)
	r.write("pipeline.yaml", "- {hosts: a, tasks: [shell: echo edited >> log-a]}")
	r.write("mended", "")
	r.retry(Retry{}, ExitOK)
	r.wantLog("a", "made")
}

func TestARetryKeepsTheChangeOfTheTryThatFailed(t *testing.T) {
	r := newRig(t, `
- hosts: a
  gather_facts: false
  tasks:
    - {copy: {content: x, dest: one}, notify: one, failed_when: "(playbook_dir + '/first') is not exists"}
    - {copy: {content: x, dest: "{{ item }}"}, loop: [two], notify: two, failed_when: "(playbook_dir + '/second') is not exists"}
  handlers:
    - {name: one, shell: "echo one >> {{ log }}"}
    - {name: two, shell: "echo two >> {{ log }}"}
`)
	r.turn(r.config(), ExitFailed)
	r.retry(Retry{}, ExitFailed)
	r.write("first", "")
	r.retry(Retry{}, ExitFailed)
	r.write("second", "")
	r.retry(Retry{}, ExitOK)
	r.wantLog("a", "one two")
}
