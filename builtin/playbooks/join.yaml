# Makes a prepared host a node. Another attempt starts afresh, so a control plane must have left etcd.
- name: Join
  hosts: all
  gather_facts: false
  tasks:
    - name: Claim the host
      kk.claim:
        cluster: "{{ kk.cluster }}"
        holder: "{{ kk.holder }}"
        purpose: join
        node: "{{ kk.node }}"
        role: "{{ kk.role }}"
        stages: [prepared, joining, joined]
      register: claim

    - when: claim.stage != 'joined'
      block:
        - name: Clear away the last attempt
          kk.clear:
            keep_etcd: false
          when: claim.stage == 'joining'

        # Before the stage, so that a host with etcd data can always give the authorities back.
        - name: Install the cluster's authorities
          kk.authorities:
            files: "{{ kk.authorities }}"

        - name: Record that kubeadm is starting
          kk.record:
            stage: joining

        - name: Run kubeadm join
          kk.kubeadm:
            command: join
            config: "{{ kk.kubeadm }}"
            endpoint: "{{ kk.endpoint }}"
            detour: "{{ kk.detour }}"

    - name: Record that the host is a node
      kk.record:
        stage: joined
        hooks_done: "{{ kk.hooks_done }}"
        release: true
