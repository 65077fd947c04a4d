- name: Restart the timer
  systemd_service:
    name: tidy-scratch.timer
    state: restarted
    enabled: true
    daemon_reload: true
  when: not ansible_check_mode
