# An ordinary Ansible project, for Linux hosts with systemd. Put your hosts in hosts.ini, then:
#
#   kk run -i hosts.ini site.yaml --check --diff
#   kk run -i hosts.ini site.yaml
- name: Keep scratch space tidy
  hosts: servers
  become: true
  serial: [1, "100%"]
  roles: [maintenance]
