# Gives a host all that it needs to become a node.
- name: Prepare
  hosts: all
  gather_facts: false
  tasks:
    - name: Claim the host
      kk.claim:
        cluster: "{{ kk.cluster }}"
        holder: "{{ kk.holder }}"
        purpose: prepare
        node: "{{ kk.node }}"
        role: "{{ kk.role }}"
        stages: [none, claimed, prepared, initializing, joining, joined]
      register: claim

    # Until it is whole again, a host that was prepared for other settings must not pass for prepared.
    - name: Record that the work has begun
      kk.record:
        stage: claimed
      when: claim.stage == 'prepared'

    - name: Install programs
      kk.programs:
        blobs: "{{ kk_blobs }}"
        programs: "{{ kk.programs }}"

    - import_tasks: software.yaml

    - name: Record what was applied
      kk.record:
        stage: "{{ 'prepared' if claim.stage == 'claimed' else claim.stage }}"
        fixed: "{{ kk.fixed or {} }}"
        parts: "{{ kk.parts or {} }}"
        release: true
