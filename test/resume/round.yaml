- set_fact: {current: "{{ round }}", sum: "{{ sum | default(0) + round }}"}
- shell: echo {{ round }} item-{{ item }} >> {{ log }}; sleep 0.01
  loop: [a, b, b, c]

# Asked again after a crash, stat would see the marker, and the second command would be lost.
- stat: {path: "{{ dir }}/marker-{{ round }}"}
  register: marker
- command: touch {{ dir }}/marker-{{ round }}
  when: not marker.stat.exists
- shell: echo {{ round }} guarded >> {{ log }}
  when: not marker.stat.exists

- shell: echo {{ round }} try >> {{ log }}; grep -c '{{ round }} try' {{ log }}
  register: tries
  until: tries.stdout | int >= 3
  delay: 0
- block:
    - shell: echo {{ round }} before-failure >> {{ log }}; exit 7
  rescue:
    - shell: echo {{ round }} rescued:{{ ansible_failed_result.rc }} >> {{ log }}
  always:
    - shell: echo {{ round }} always >> {{ log }}

# Run again after a crash, these would find nothing to change, and their handlers would be lost.
- copy: {dest: "{{ dir }}/copy", content: "{{ round }}\n"}
  notify: copied
- lineinfile: {path: "{{ dir }}/lines", line: "{{ round }}", create: true}
  notify: edited
- meta: flush_handlers
