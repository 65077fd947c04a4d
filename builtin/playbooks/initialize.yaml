# Starts a cluster on its first control plane. Another attempt keeps etcd's data.
- name: Initialize
  hosts: all
  gather_facts: false
  tasks:
    - name: Claim the host
      kk.claim:
        cluster: "{{ kk.cluster }}"
        holder: "{{ kk.holder }}"
        purpose: initialize
        node: "{{ kk.node }}"
        role: "{{ kk.role }}"
        stages: [prepared, initializing, joined]
      register: claim

    - when: claim.stage != 'joined'
      block:
        - name: Clear away the last attempt
          kk.clear:
            keep_etcd: true
          when: claim.stage == 'initializing'

        # Before the stage, so that a host with etcd data can always give the authorities back.
        - name: Install the cluster's authorities
          kk.authorities:
            files: "{{ kk.authorities }}"

        - name: Record that kubeadm is starting
          kk.record:
            stage: initializing

        - name: Run kubeadm init
          kk.kubeadm:
            command: init
            config: "{{ kk.kubeadm }}"
            endpoint: "{{ kk.endpoint }}"

    - name: Record that the host is a node
      kk.record:
        stage: joined
        hooks_done: "{{ kk.hooks_done }}"
        release: true
