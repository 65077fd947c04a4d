# The tasks that prepare.yaml and update.yaml share. Each sends and changes only what differs.

# If this run is cut off and the spec is then changed back, the host must not pass for up to date.
- name: Record which parts are changing
  kk.record:
    changing: "{{ kk.parts or {} }}"

- name: Install packages
  kk.packages:
    blobs: "{{ kk_blobs }}"
    packages: "{{ kk.packages }}"

- name: Unpack haproxy
  kk.haproxy:
    blobs: "{{ kk_blobs }}"
    image: "{{ kk.haproxy }}"
  when: kk.haproxy is not none

- name: Write settings and start services
  kk.services:
    files: "{{ kk.files }}"
    haproxy: "{{ kk.haproxy.digest | default(none) }}"

- name: Load images
  kk.images:
    blobs: "{{ kk_blobs }}"
    images: "{{ kk.images }}"
