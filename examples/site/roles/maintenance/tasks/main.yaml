- name: Add the account that owns the scratch space
  user:
    name: scratch
    system: true
    create_home: false

- name: Make the scratch folder
  file:
    path: "{{ scratch_dir }}"
    state: directory
    owner: scratch
    mode: "0755"

- name: Write the units
  template:
    src: "{{ item }}.j2"
    dest: "/etc/systemd/system/{{ item }}"
    mode: "0644"
  loop: [tidy-scratch.service, tidy-scratch.timer]
  notify: Restart the timer

- name: Tell those who log in
  lineinfile:
    path: /etc/motd
    create: true
    regexp: "^Files in {{ scratch_dir }}"
    line: "Files in {{ scratch_dir }} on {{ ansible_hostname }} go after {{ keep_days }} days."
