- hosts: all
  gather_facts: false
  vars:
    dir: "{{ out }}/{{ inventory_hostname }}"
    log: "{{ dir }}/log"
  tasks:
    - file: {path: "{{ dir }}", state: directory}
    - include_tasks: round.yaml
      loop: [1, 2, 3]
      loop_control: {loop_var: round}
    - shell: echo sum {{ sum }} >> {{ log }}
    - set_fact: {drawn: "{{ 1000000000 | random }} {{ now() }} {{ lookup('pipe', 'echo $$') }}"}
    - shell: echo drawn {{ drawn }} >> {{ log }}
    - shell: echo drawn {{ drawn }} >> {{ log }}
  handlers:
    - name: copied
      shell: echo {{ current }} copied >> {{ log }}
    - name: edited
      shell: echo {{ current }} edited >> {{ log }}
