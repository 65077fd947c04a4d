# Writes settings, and brings the services into line with them. The caller sets paths, a line for each file.
manifest=$state/files

# Notes the files for a reset, and removes those that are no longer wanted.
begin_files() {
  holds "$manifest" "$paths" && return
  if [ -e "$manifest" ]; then
    while IFS= read -r file; do
      case "
$paths" in *"
$file
"*) continue ;; esac
      if [ "$file" = /etc/systemd/system/kk-haproxy.service ]; then systemctl -q disable --now kk-haproxy || true; fi
      case $file in /etc/systemd/*) owe daemon-reload ;; esac
      rm -f "$file"
      # containerd takes even an empty folder for a registry's settings, in place of the default ones.
      case $file in /etc/containerd/certs.d/*/*) rmdir "${file%/*}" 2>/dev/null || true ;; esac
      kk_say changed "$file"
    done <"$manifest"
  fi
  put "$manifest" 644 "$paths"
}

# Makes sure of file $1, with mode $2 and text $3. The further arguments are what a change calls for.
want() {
  if holds "$1" "$3" && [ "$(stat -c %a "$1")" = "$2" ]; then return; fi
  path=$1 mode=$2 text=$3
  shift 3
  for debt; do owe "$debt"; done
  put "$path" "$mode" "$text"
  kk_say changed "$path"
}

# Refuses text $2 as the settings of the haproxy in folder $1, before they replace ones that work.
check_haproxy() {
  holds /etc/kk/haproxy/haproxy.cfg "$2" && return
  printf %s "$2" >"$1/.kk-check"
  said=$(chroot "$1" /haproxy -c -f /.kk-check 2>&1) || kk_fail "haproxy refuses its settings: $said"
  rm -f "$1/.kk-check"
}

# Keeps swap out of fstab, so that nothing waits for it at boot or turns it on with swapon -a.
forget_swap() {
  grep -Eqs '^[[:space:]]*[^#[:space:]]+[[:space:]]+[^[:space:]]+[[:space:]]+swap([[:space:]]|$)' /etc/fstab || return 0
  text=$(awk '$1 !~ /^#/ && $3 == "swap" { printf "#kk-no-swap# " } { print }' /etc/fstab)
  owe daemon-reload
  put "$(readlink -f /etc/fstab)" "$(stat -Lc %a /etc/fstab)" "$text
"
  kk_say changed /etc/fstab
}

enable_units() {
  wants=/etc/systemd/system/multi-user.target.wants
  for unit; do
    [ ! -e "$wants/$unit.service" ] || continue
    owe daemon-reload
    systemctl -q --no-reload enable "$unit"
    sync "$wants"
  done
  if owed daemon-reload; then
    systemctl daemon-reload
    settle daemon-reload
  fi
}

run_unit() {
  if owed "restart-$1" || ! systemctl -q is-active "$1"; then
    verb=restart
  elif owed "reload-$1"; then
    verb=reload
  else
    return 0
  fi
  # Until kubeadm has run, there is no kubelet to start.
  if [ "$1" != kubelet ] || [ -e /var/lib/kubelet/config.yaml ]; then
    systemctl $verb "$1" || { explain_failure "$1"; fail_with_log "$1" "cannot $verb $1:"; }
    [ "$1" != kk-haproxy ] || await_haproxy
    kk_say changed "$1"
  fi
  settle "restart-$1"
  settle "reload-$1"
}

explain_failure() {
  [ "$1" != containerd ] || said=$(containerd --version 2>&1) || kk_fail "containerd does not run on this host: $said
If its C library is too old, add -static to the version in spec.components.containerd."
}

# Passes if a child of process $1 listens on a TCP port.
child_listens() {
  listeners=$(awk '$4 == "0A" { print "socket:[" $10 "]" }' /proc/net/tcp)
  [ "$listeners" ] || return
  for child in $(grep -ls "^PPid:[[:space:]]*$1\$" /proc/[0-9]*/status); do
    if readlink "${child%/status}"/fd/* | grep -qFx "$listeners"; then return 0; fi
  done
  return 1
}

# Not every build of haproxy can tell systemd that it is ready. Since 3.1 its worker starts before the port is bound.
await_haproxy() {
  tries=0
  until master=$(systemctl show -p MainPID --value kk-haproxy) && [ "$master" != 0 ] && child_listens "$master"; do
    [ $((tries += 1)) -lt 200 ] || fail_with_log kk-haproxy "haproxy does not start:"
    sleep 0.05
  done
}

# Removes the files of every haproxy but the one in folder $1.
prune_haproxy() {
  for folder in /opt/kk-haproxy/haproxy-*; do
    [ "$folder" = "$1" ] || rm -rf "$folder"
  done
}
