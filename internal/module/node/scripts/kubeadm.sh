# Runs kubeadm with the configuration in $config. kk's own preflight stands in for kubeadm's, which
# would pull images, refuse to carry on from an earlier attempt, and look up the host's name.

# kubeadm would copy these into the control plane's pods, and send its own requests through them.
unset http_proxy https_proxy no_proxy all_proxy HTTP_PROXY HTTPS_PROXY NO_PROXY ALL_PROXY KUBECONFIG
file=$kk_dir/kubeadm.yaml errors=$kk_dir/kubeadm.errors
(umask 077 && printf %s "$config" >"$file")
mkdir -p /etc/kk/patches /etc/kubernetes/manifests

try_kubeadm() { kubeadm "$@" --config "$file" 2>"$errors"; }

fail_kubeadm() {
  rm -f "$file"
  said="kubeadm $1 failed: $(grep -v '^To see the stack trace' "$errors" | tail -n 15)"
  [ -e /var/lib/kubelet/config.yaml ] || kk_fail "$said"
  fail_with_log kubelet "$said
The kubelet's log ends:"
}

# kubeadm embeds the first kubelet's certificate, which then expires in a year. Its remedy restarts the
# kubelet, and is skipped if the kubelet has not yet been given another. This puts it where it is rotated.
seed_kubelet() {
  conf=/etc/kubernetes/kubelet.conf pki=/var/lib/kubelet/pki
  pem=$(awk '$1 ~ /^client-(certificate|key)-data:$/ { print $2 }' $conf | while read -r part; do
    printf %s "$part" | base64 -d
  done)
  case $pem in *CERTIFICATE*'PRIVATE KEY'*) ;; *) kk_fail "kubeadm put no certificate and key in $conf" ;; esac
  put $pki/kubelet-client-first.pem 600 "$pem
"
  ln -sf $pki/kubelet-client-first.pem $pki/kubelet-client-current.pem
  text=$(sed -E "s#(client-(certificate|key))-data: .*#\\1: $pki/kubelet-client-current.pem#" $conf)
  put $conf 600 "$text
"
}

kubeadm_init() {
  try_kubeadm init phase kubeconfig kubelet || fail_kubeadm init
  seed_kubelet
  try_kubeadm init --skip-token-print --skip-phases preflight,upload-certs,kubelet-finalize,show-join-command ||
    fail_kubeadm init
}

# When every control plane is being replaced, none of haproxy's backends answers yet, so it is lent server $1.
# Its settings end with the servers. If this script fails, the next run of kk.services takes the line out.
begin_detour() {
  settings=$(grep -v ' server kk-detour ' /etc/kk/haproxy/haproxy.cfg)
  reload_haproxy "$settings
  server kk-detour $1 check"
  # The new worker takes every backend for up until it has checked it.
  sleep 2
}

end_detour() { reload_haproxy "$settings"; }

reload_haproxy() {
  owe reload-kk-haproxy
  put /etc/kk/haproxy/haproxy.cfg 644 "$1
"
  systemctl reload kk-haproxy
  settle reload-kk-haproxy
}

# $1 is the kubeconfig to discover the cluster by.
kubeadm_join() {
  put /etc/kk/discovery.conf 644 "$1"
  tries=0
  until try_kubeadm join --skip-phases preflight; do
    # An earlier attempt's Node stays Ready for up to a minute after its kubelet has stopped.
    if ! grep -q 'already exists in the cluster' "$errors" || [ $((tries += 1)) -gt 24 ]; then fail_kubeadm join; fi
    sleep 5
  done
}

# Neither kubeadm nor the kubelet syncs what it writes.
finish_kubeadm() {
  rm -f "$file"
  find /etc/kubernetes/ /var/lib/kubelet/pki/ ! -type l -exec sync {} +
  sync /etc /var/lib /var/lib/kubelet /var/lib/kubelet/*.yaml /var/lib/kubelet/kubeadm-flags.env
}
