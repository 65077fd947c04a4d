package engine

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"kk.dev/kk/internal/event"
	"kk.dev/kk/internal/value"
)

func (r *rig) wantHidden(secrets ...string) {
	r.t.Helper()
	for _, secret := range secrets {
		if strings.Contains(r.output(), secret) {
			r.t.Errorf("%q is in an event:\n%s", secret, r.output())
		}
	}
}

func TestNoLogHidesAllThatATaskHandles(t *testing.T) {
	r := newRig(t, `
- hosts: a
  gather_facts: false
  vars: {word: hunter2}
  tasks:
    - no_log: true
      ignore_errors: true
      block:
        - debug: {msg: "{{ word }}"}
        - {debug: {var: item}, loop: ["{{ word }}"]}
        - copy: {dest: copied, content: "{{ word }}"}
        - shell: echo {{ word }}; echo {{ word }} >&2; sleep 1; false
        - {assert: {that: false, msg: "{{ item }}"}, loop: ["{{ word }}"]}
        - file: {path: x, state: "{{ word }}"}
        - {debug: {}, loop: "{{ word }}"}
        - {debug: {}, when: "{{ {}[word] }}"}
        - include_tasks: more.yaml
    - {fail: {msg: "{{ word }}"}, no_log: "{{ word is defined }}"}
-- more.yaml --
- debug: {msg: "{{ word }}"}
`)
	config := r.config()
	config.Options.Verbosity, config.Options.Diff = 3, true
	if outcome := r.turn(config, ExitFailed); outcome.Failures[0].Text != hiddenByNoLog {
		t.Errorf("got %+v", outcome.Failures)
	}
	r.turn(r.config(), ExitFailed)
	r.wantHidden("hunter2")
}

func TestKnownSecretsAreMaskedEvenAfterAResume(t *testing.T) {
	r := newRig(t, `
- hosts: a
  gather_facts: false
  tasks:
    - name: Use {{ token }}
      shell: printf %s {{ token[:5] | quote }}; sleep 1; printf '%s\n' {{ token[5:] | quote }}
      register: echoed
    - debug: {var: "hostvars.b"}
    - shell: "[ -e mended ]"
    - debug: {msg: "{{ [echoed.stdout | to_json, echoed.stdout | quote, {echoed.stdout: 1}] }}"}
    - command: false {{ echoed.stdout | quote }}
-- host_vars/b --
ansible_become_password: sudo-phrase
`)
	const token = `xyzzy"it's"plugh`
	config := r.config()
	config.ExtraVars.Update(value.NewMap("token", token))
	config.Secrets = []string{token}
	r.turn(config, ExitFailed)
	r.write("mended", "")
	r.retry(Retry{}, ExitFailed)
	r.wantHidden("xyzzy", "plugh", "sudo-phrase")
	if !strings.Contains(r.output(), `"type":"`+string(event.Output)+`"`) {
		t.Errorf("no live output was seen:\n%s", r.output())
	}
}

func TestSecretsStayOutOfTheProcessList(t *testing.T) {
	r := newRig(t, `
- hosts: a
  gather_facts: false
  vars:
    look: "; ps -o args= -p $$ >>seen; env >>seen; echo ran >>{{ log }}"
  tasks:
    - {shell: ": hunter2 {{ look }}", no_log: true}
    - {raw: ": hunter2 {{ look }}", no_log: true}
    - shell: ": xyzzy {{ look }}"
    - shell: ": public {{ look }}"
`)
	config := r.config()
	config.Secrets = []string{"xyzzy"}
	r.turn(config, ExitOK)
	r.wantLog("a", "ran ran ran ran")
	seen, _ := os.ReadFile(filepath.Join(r.dir, "seen"))
	if text := string(seen); strings.Contains(text, "hunter2") || strings.Contains(text, "xyzzy") || !strings.Contains(text, "public") {
		t.Errorf("the host could see:\n%s", seen)
	}
}

func TestPasswordsThatTasksIntroduceAreMasked(t *testing.T) {
	r := newRig(t, `
- hosts: a
  gather_facts: false
  tasks:
    - add_host: {name: new, ansible_password: xyzzy}
    - set_fact: {ansible_become_password: plugh}
    - {get_url: {url: "none://ida:hunter2@host/", dest: x}, ignore_errors: true}
    - debug: {var: hostvars}
`)
	config := r.config()
	config.Options.Verbosity = 1
	r.turn(config, ExitOK)
	r.wantHidden("xyzzy", "plugh", "hunter2")
	if !strings.Contains(r.output(), `"ansible_password":"`+masked) {
		t.Errorf("the variables were not shown:\n%s", r.output())
	}
}
