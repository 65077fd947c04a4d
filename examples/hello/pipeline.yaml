# A first pipeline. It runs on this machine, and writes only into a temporary folder.
#
#   kk run examples/hello/pipeline.yaml
- name: Hello from kk
  hosts: localhost
  gather_subset: [min]
  vars:
    services: {web: 8080, api: 9090}
  tasks:
    - name: Say where we are
      debug:
        msg: "Running as {{ ansible_user_id }} on {{ ansible_system }} ({{ ansible_architecture }})"

    - name: Make a scratch folder
      tempfile:
        state: directory
      register: scratch

    - name: Write a file for each service
      copy:
        dest: "{{ scratch.path }}/{{ item.key }}.conf"
        content: "listen {{ item.value }}\n"
      loop: "{{ services | dict2items }}"
      loop_control:
        label: "{{ item.key }}"
      notify: Reload

    - name: Take a moment (press Ctrl-C, then try `kk resume`)
      shell: for step in 1 2 3; do echo "step $step of 3"; sleep 1; done

    - name: Read the files back
      command: cat web.conf api.conf
      args:
        chdir: "{{ scratch.path }}"
      register: written
      changed_when: false

    - name: Check them
      assert:
        that: written.stdout_lines == ['listen 8080', 'listen 9090']
        quiet: true

    - name: Tidy up
      file:
        path: "{{ scratch.path }}"
        state: absent
  handlers:
    - name: Reload
      debug:
        msg: The files changed, so this handler runs, once.
