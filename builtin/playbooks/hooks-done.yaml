# Notes that the afterSetup hooks have run, so that they do not run again.
- name: Record hooks
  hosts: all
  gather_facts: false
  tasks:
    - name: Claim the host
      kk.claim:
        cluster: "{{ kk.cluster }}"
        holder: "{{ kk.holder }}"
        purpose: record the hooks
        stages: [joined]

    - name: Record that the hooks have run
      kk.record:
        hooks_done: true
        release: true
