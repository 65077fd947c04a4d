# Brings a node's packages, settings and images up to date, and starts what has stopped.
- name: Update
  hosts: all
  gather_facts: false
  tasks:
    - name: Claim the host
      kk.claim:
        cluster: "{{ kk.cluster }}"
        holder: "{{ kk.holder }}"
        purpose: update
        node: "{{ kk.node }}"
        role: "{{ kk.role }}"
        stages: [initializing, joining, joined]

    - import_tasks: software.yaml

    - name: Record what was applied
      kk.record:
        parts: "{{ kk.parts or {} }}"
        release: true
