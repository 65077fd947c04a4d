# Written by kk, and run before each start of the kubelet: a host may lack the services
# that do this at boot, or have others that undo it.
set -e
PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin

if [ "$(sed 1d /proc/swaps 2>/dev/null)" ]; then swapoff -a; fi

while read -r module; do
  case $module in '#'*) continue ;; esac
  # A module that is built in may show only by what it provides.
  [ -d "/sys/module/$module" ] || grep -qs "[[:space:]]$module\$" /proc/filesystems ||
    { [ "$module" = br_netfilter ] && [ -d /proc/sys/net/bridge ]; } || modprobe "$module"
done </etc/modules-load.d/kk.conf

while read -r name _ value; do
  case $name in '#'*) continue ;; -*) optional=yes ;; *) optional= ;; esac
  file=/proc/sys/$(echo "${name#-}" | tr . /)
  [ -e "$file" ] || [ -z "$optional" ] || continue
  [ "$(cat "$file")" = "$value" ] || echo "$value" >"$file"
done </etc/sysctl.d/99-zz-kk.conf
