# The tasks that prepare.yaml and update.yaml share. Each sends and changes only what differs.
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
    ipv6: "{{ kk.ipv6 }}"
    haproxy: "{{ kk.haproxy.digest | default(none) }}"

- name: Load images
  kk.images:
    blobs: "{{ kk_blobs }}"
    images: "{{ kk.images }}"
