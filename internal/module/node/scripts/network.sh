# Removes the rules, sets, routes and interfaces of kube-proxy, the CNI plugins and kube-router, and no others.
# A host may lack the tools, or have them for the other iptables back end, so the images' own are used too.

# Passes if the file system at $root, which is empty for the host's, has program $1. Sets tool to its path.
find_tool() {
  for tool in /usr/local/sbin /usr/local/bin /usr/sbin /usr/bin /sbin /bin; do
    tool=$tool/$1
    if [ -x "$root$tool" ] || { [ "$root" ] && [ -L "$root$tool" ]; }; then return 0; fi
  done
  return 1
}

run_tool() {
  find_tool "$1" || return
  shift
  if [ "$root" ]; then chroot "$root" "$tool" "$@"; else "$tool" "$@"; fi
}

# Turns the output of iptables-save into the deletions for iptables-restore --noflush. The host's rules are never written back.
deletions() {
  awk -v chain='(KUBE-|CNI-HOSTPORT-|CNI-[DS]N-)' '
    /^\*/ { table = $0; flush = drop = rules = "" }
    $0 ~ "^:" chain { name = substr($1, 2); flush = flush "-F " name "\n"; drop = drop "-X " name "\n" }
    /^-A / && $2 !~ "^" chain && ($0 ~ " -[jg] " chain || / --match-set (inet6:)?(kube-router-|KUBE-)/ ||
      / -[io] kube-bridge / || /"allow outbound node port traffic on node interface/ ||
      /rule to explicitly ACCEPT traffic that compl(y|ies) (to|with) network policies/ || /"KUBE-ROUTER /) {
      rules = rules "-D" substr($0, 3) "\n"
    }
    /^COMMIT/ && rules flush != "" { printf "%s\n%s%s%sCOMMIT\n", table, rules, flush, drop }'
}

erase_rules() {
  for family in iptables ip6tables; do
    variants=
    for variant in $family-nft $family-legacy; do
      if find_tool "$variant-save"; then variants="$variants $variant"; fi
    done
    for variant in ${variants:-$family}; do
      script=$(run_tool "$variant-save" 2>/dev/null | deletions)
      [ "$script" ] || continue
      said=$(printf '%s\n' "$script" | run_tool "$variant-restore" --noflush 2>&1) ||
        kk_say warning "$variant could not remove the cluster's rules, which will go at the next boot: $said"
    done
  done
  for table in 'ip kube-proxy' 'ip6 kube-proxy' 'ip cni_hostport' 'ip6 cni_hostport' 'inet cni_plugins_masquerade'; do
    run_tool nft delete table $table 2>/dev/null || true
  done
}

erase_sets() {
  for name in $(run_tool ipset list -n 2>/dev/null); do
    case ${name#inet6:} in kube-router-* | KUBE-*)
      run_tool ipset destroy "$name" 2>/dev/null || kk_say warning "the ipset $name is still in use, and will go at the next boot" ;;
    esac
  done
}

# Adds to roots a mount of each image that has the tools.
mount_images() {
  has ctr && [ -e /etc/systemd/system/containerd.service ] || return 0
  if ! systemctl start containerd || ! names=$(k8s_ctr --timeout 30s images ls -q); then
    kk_say warning "containerd does not start, so only the host's own tools removed the cluster's firewall rules; the rest go at the next boot"
    return
  fi
  for name in $names; do
    case $name in */kube-router[:@]*) root=kube-router ;; */kube-proxy[:@]*) root=kube-proxy ;; *) continue ;; esac
    root=/run/kk/images/$root
    case " $roots " in *" $root "*) continue ;; esac
    mkdir -p "$root"
    if k8s_ctr images mount --rw "$name" "$root" >/dev/null 2>&1; then
      mkdir -p "$root/proc" "$root/run"
      mount -t proc proc "$root/proc"
      roots="$roots $root"
    fi
  done
}

erase_kube_router_routes() {
  for family in -4 -6; do
    ip $family route flush proto 17 2>/dev/null || true
    ip $family route flush table 77 2>/dev/null || true
    while ip $family rule delete lookup 77 2>/dev/null; do :; done
  done
  for link in /sys/class/net/tun-???????????; do
    # 768 and 769 are IP-in-IP tunnels. A VPN's device is of another type.
    case $(cat "$link/type" 2>/dev/null) in 768 | 769) ip link delete "${link##*/}" ;; esac
  done
}

erase_network() {
  roots=
  unmount_from /run/kk/images/
  mount_images
  root=/run/kk/images/kube-proxy
  if [ -e /sys/class/net/kube-ipvs0 ]; then
    run_tool kube-proxy --cleanup >/dev/null 2>&1 || kk_say warning "kube-proxy could not remove its IPVS services, which will go at the next boot"
  fi
  for root in $roots ''; do erase_rules; done
  for root in $roots ''; do erase_sets; done
  unmount_from /run/kk/images/
  if [ -d /run/kk/images/kube-router ] || exists /sys/class/net/kube-bridge /etc/cni/net.d/*kuberouter*; then erase_kube_router_routes; fi
  for link in kube-bridge kube-dummy-if kube-ipvs0 cni0 flannel.1 flannel-v6.1 vxlan.calico cilium_host cilium_vxlan; do
    [ ! -e "/sys/class/net/$link" ] || ip link delete $link
  done
}
