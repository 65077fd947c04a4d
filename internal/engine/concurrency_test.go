package engine

import (
	"strings"
	"testing"
)

func TestUnderFreeAHostDoesNotWaitForTheOthers(t *testing.T) {
	r := newRig(t, `
- hosts: a,b
  gather_facts: false
  strategy: free
  tasks:
    - shell: "[ {{ inventory_hostname }} = b ] || until [ -e log-b ]; do sleep 0.01; done"
      timeout: 60
    - shell: echo {{ inventory_hostname }} >> log-shared; echo done >> {{ log }}
`)
	r.turn(r.config(), ExitOK)
	r.wantLog("shared", "b a")
}

func TestThrottleAndForksBoundHowManyHostsWorkAtOnce(t *testing.T) {
	for name, c := range map[string]struct {
		keywords string
		forks    int
	}{
		"throttle": {"throttle: 1", 0}, "forks": {"", 1}, "free throttle": {"throttle: 1\n  strategy: free", 0}, "free forks": {"strategy: free", 1},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, `
- hosts: all
  gather_facts: false
  `+c.keywords+`
  tasks:
    - shell: echo in >> log-shared; sleep 0.1; echo out >> log-shared
`)
			config := r.config()
			config.Options.Forks = c.forks
			r.turn(config, ExitOK)
			r.wantLog("shared", "in out in out in out")
		})
	}
}

func TestADetachedJobOutlivesItsExecutorAndItsTimeLimitKillsIt(t *testing.T) {
	r := newRig(t, `
- hosts: a
  gather_facts: false
  tasks:
    - shell: echo started >> {{ log }}; until [ -e mended ]; do sleep 0.01; done; echo finished
      async: 120
      poll: 0
      register: job
    - {shell: "sleep 60; echo survived >> {{ log }}", async: 1, poll: 0, register: slow}
    - shell: "[ -e mended ]"
    - async_status: {jid: "{{ item.ansible_job_id }}"}
      loop: ["{{ job }}", "{{ slow }}"]
      register: state
      until: state is finished
      retries: 300
      delay: 0.2
      ignore_errors: true
    - shell: echo {{ state.results[0].stdout }} {{ state.results[1] is failed }} >> {{ log }}
`)
	r.turn(r.config(), ExitFailed)
	r.write("mended", "")
	r.retry(Retry{}, ExitOK)
	r.wantLog("a", "started finished True")
	if !strings.Contains(r.output(), "did not finish within its async time") {
		t.Error(r.output())
	}
}
